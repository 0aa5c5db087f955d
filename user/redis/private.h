/* What redis.c, which keeps a master, shares with script.c, which runs requests on it. */
#pragma once

#include <sys/queue.h>

#include "redis/cluster.h"
#include "redis/sentinel.h"

enum redis_state {
	REDIS_UNTRIED,
	REDIS_UP,
	REDIS_DOWN,
};

/* What the requests need of the code that finds and keeps the master. */
struct master_ops {
	struct redis_link *(*connect)(struct redis *redis, const struct redis_address *address,
				      redis_link_broken *broken);
	/* Acts on a reply that says that this is not the master. Returns whether it was one. */
	bool (*handle_error)(struct redis *redis, const redisReply *reply);
	/* The master has run a request. */
	void (*served)(struct redis *redis);
};

struct redis {
	const struct master_ops *master;
	struct redis_dialer dialer;
	struct redis_nodes nodes;
	struct redis_sentinel *sentinel; /* NULL without one */

	/* The master, or the server being tried; no host until known. */
	struct redis_address address;
	struct redis_address_text server;
	struct redis_link *link;
	bool ready;	    /* the link has proved to be to the master */
	size_t failures;    /* since a request last got through */
	size_t redirects;   /* since a request last got through, or a failure */
	uint64_t learnt_ns; /* when the Cluster's nodes were last listed; 0 if not a Cluster */
	struct event *retry;

	enum redis_state state, announced;
	struct error failure;
	string_list logged;

	TAILQ_HEAD(, redis_request) requests;
	size_t request_count, request_bytes;
	struct redis_link *detour; /* to the node that an ASK redirect named */
	struct redis_address detour_address;
	struct event *pump;

	uint64_t latency_ns, total_requests, total_errors;
};

void redis_requests_init(struct redis *redis, const struct master_ops *master);
void redis_requests_free(struct redis *redis);

/* Schedules a turn of the loop that sends or fails waiting requests, and announces a new state. */
void redis_requests_wake(struct redis *redis);

/*
 * Closes a link and fails its requests. With `resend` they are known not to have run, and are
 * queued again.
 */
void redis_requests_drop(struct redis *redis, struct redis_link **link, const char *failure,
			 bool resend);
