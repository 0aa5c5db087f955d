/* Resolves a host name without blocking. Each lookup reads /etc/hosts and resolv.conf afresh. */
#pragma once

#include "policy/values/redis_url.h"
#include "redis/redis.h"

struct redis_lookup;

/* Takes `addresses`, for evutil_freeaddrinfo(). They are NULL if it failed. */
typedef void redis_lookup_callback(void *context, struct evutil_addrinfo *addresses,
				   const char *failure);

/* Calls `callback` once, never before this function has returned. The lookup then frees itself. */
struct redis_lookup *redis_lookup_start(struct event_base *base, struct redis_hooks hooks,
					const struct redis_address *address,
					redis_lookup_callback *callback, void *context);

/* Cancels the lookup: it will call neither the callback nor a hook. Takes NULL too. */
void redis_lookup_abandon(struct redis_lookup *lookup);
