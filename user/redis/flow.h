/*
 * Binds a socket to its port before it sends, so that exactly its flow can be exempted from weir's
 * own limits.
 */
#pragma once

#include <sys/socket.h>

#include "redis/redis.h"

/* Binds `fd` to a free port, and describes its flow to `remote`. On failure errno says why. */
bool redis_flow_bind(int fd, int proto, const struct sockaddr *remote, struct own_flow *flow);

/* The same for a socket that a library will open: finds a port that is free just now. */
bool redis_flow_pick_port(int proto, const struct sockaddr *remote, struct own_flow *flow);

/* Both call hooks->socket. redis_flow_close() zeroes the flow, and ignores one that is zeroes. */
void redis_flow_open(const struct redis_hooks *hooks, const struct own_flow *flow);
void redis_flow_close(const struct redis_hooks *hooks, struct own_flow *flow);
