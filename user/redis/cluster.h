/*
 * The list of Redis servers to try, and parsers for a Cluster's redirects and slot map. It opens no
 * socket.
 */
#pragma once

#include <hiredis/hiredis.h>

#include "policy/redis.h"
#include "policy/values/redis_url.h"

#define REDIS_MAX_NODES 64

/* The policy's URLs, then the nodes that were learnt. */
struct redis_nodes {
	struct redis_address items[REDIS_MAX_NODES];
	size_t count;
	size_t seeds;
	size_t turn;
};

void redis_nodes_seed(struct redis_nodes *nodes, const struct redis_settings *settings);

/* Replaces those learnt before with the nodes in the reply of `from` to CLUSTER SLOTS. */
void redis_nodes_learn(struct redis_nodes *nodes, const redisReply *slots,
		       const struct redis_address *from);

/* The next server to try, round robin. */
struct redis_address redis_nodes_next(struct redis_nodes *nodes);

/* Where the error "MOVED 12 HOST:PORT" or "ASK 12 HOST:PORT" of `from` points, if anywhere. */
bool redis_redirect_parse(const char *text, const struct redis_address *from,
			  struct redis_address *to);
