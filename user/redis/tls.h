/* TLS towards Redis: whom to trust, and which certificate to show. */
#pragma once

#include <event2/bufferevent.h>

#include "policy/redis.h"

/* All zeroes is one that has loaded nothing yet. */
struct redis_tls {
	struct ssl_ctx_st *context;
	uint64_t changed_ns; /* the sum of the change times of its files */
};

/* Loads the files, unless they are as they were. */
int redis_tls_load(struct redis_tls *tls, const struct redis_settings *settings, struct error *err);
void redis_tls_free(struct redis_tls *tls);

/* Starts a handshake with `host` on a connected socket, which the result owns. NULL on failure. */
struct bufferevent *redis_tls_start(const struct redis_tls *tls, struct event_base *base, int fd,
				    const char *host, string_list *urls);

/* Whether TLS is why the stream has failed; `err` then says how. Takes a plain stream too. */
bool redis_tls_explain(struct bufferevent *stream, struct error *err);
