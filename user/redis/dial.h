/*
 * Connects to one Redis server: resolves its name, tries each address, and does the TLS handshake.
 */
#pragma once

#include "redis/lookup.h"
#include "redis/redis.h"
#include "redis/tls.h"

/* What all connections of one struct redis share. */
struct redis_dialer {
	struct event_base *base;
	struct redis_settings *settings;
	struct redis_hooks hooks;
	struct redis_tls tls;
};

struct redis_dial;

/* `stream` belongs to the dial. It is NULL if every address failed. */
typedef void redis_dial_callback(void *context, struct bufferevent *stream, const char *failure);

/* Calls `callback` exactly once, and never before this function has returned. */
struct redis_dial *redis_dial_start(struct redis_dialer *dialer,
				    const struct redis_address *address,
				    redis_dial_callback *callback, void *context);

/* Closes the stream too. */
void redis_dial_free(struct redis_dial *dial);

/* Why a stream has had the event `what`. Call it first, since it reads errno. */
struct error redis_stream_failure(struct bufferevent *stream, short what);
