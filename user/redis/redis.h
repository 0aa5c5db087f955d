/*
 * A connection to the Redis that holds a fleet's keys, which all lie in one Cluster slot. It finds
 * the master, logs in, and comes back by itself. Nothing here blocks.
 */
#pragma once

#include <event2/event.h>
#include <hiredis/hiredis.h>

#include "policy/redis.h"
#include "weir/fleet.h"

/* Requests that have waited this long fail, and the connection is made again. */
#define REDIS_TIMEOUT_MS 750

struct redis;

/* A Lua script. `source` outlives the connection. */
struct redis_script {
	const char *source;
};

struct redis_hooks {
	void *context;
	/* It has become usable, or has stopped being so; also when the first try fails. */
	void (*changed)(void *context, bool up);
	/*
	 * A socket to a server or a name server is about to send its first packet, or has closed.
	 */
	void (*socket)(void *context, const struct own_flow *flow, bool open);
};

/* Fails only for what retrying cannot mend, such as an unreadable file. It copies the settings. */
int redis_open(struct event_base *base, const struct redis_settings *settings,
	       struct redis_hooks hooks, struct redis **opened, struct error *err);

/* Calls no callback, and of the hooks only `socket`. Takes NULL too. */
void redis_close(struct redis *redis);

/*
 * Called exactly once, and never from within redis_run(). `reply` is NULL if it failed, and the
 * script may then have run or not; `failure` says why. A script's own error is a failure too.
 * A request that has to be sent again may be overtaken by later ones.
 */
typedef void redis_callback(void *context, const redisReply *reply, const char *failure);

/* `keys` are names within the fleet: each becomes "{PREFIX}:NAME". */
void redis_run(struct redis *redis, const struct redis_script *script, const string_list *keys,
	       const string_list *arguments, redis_callback *callback, void *context);

struct redis_health {
	bool up;
	const char *server;  /* for people, with no secret in it */
	const char *failure; /* why it is down, or "" */
	uint64_t latency_ns; /* smoothed, of whole requests */
	uint64_t requests;
	uint64_t errors;
};

/* The strings are good until the event loop runs again. */
struct redis_health redis_health(const struct redis *redis);
