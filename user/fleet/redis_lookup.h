/* The addresses of a host, from /etc/hosts and DNS as they are now, without blocking. */
#pragma once

#include <event2/event.h>

#include "policy/redis_url.h"

struct redis_lookup;

/* Takes `addresses`, for evutil_freeaddrinfo(). They are NULL if it failed. */
typedef void redis_lookup_callback(void *context, struct evutil_addrinfo *addresses,
				   const char *failure);

/* Calls back once, and not from within. The lookup is gone by then. */
struct redis_lookup *redis_lookup_start(struct event_base *base,
					const struct redis_address *address,
					redis_lookup_callback *callback, void *context);

/* It will not call back. Takes NULL too. */
void redis_lookup_abandon(struct redis_lookup *lookup);
