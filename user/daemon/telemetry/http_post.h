/*
 * One try at posting JSON over HTTP or HTTPS, without blocking: it resolves the name, and asks each
 * address in turn until one answers. The name look-up and TLS are those of the Redis client.
 */
#pragma once

#include <event2/event.h>

#include "policy/values/webhook_url.h"
#include "redis/redis.h"

/* For the look-up, and then for each address, up to the end of the answer's headers. */
#define HTTP_POST_TIMEOUT_S 10

struct http_post;

/* `status` is 0 if no address answered, and `failure` then says why. It may free the post. */
typedef void http_post_callback(void *context, int status, const char *failure);

/*
 * Calls `callback` once, never before it has returned. `url` and `body` must last until then.
 * `hooks.socket` is told of each flow, to the server and to name servers.
 */
struct http_post *http_post_start(struct event_base *base, struct redis_hooks hooks,
				  const struct webhook_url *url, const char *body,
				  http_post_callback *callback, void *context);

/* Cancels a post that is under way. Takes NULL too. */
void http_post_free(struct http_post *post);
