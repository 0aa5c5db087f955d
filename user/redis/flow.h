/* Gives a socket its port before it sends, so that the limits can let its one flow through. */
#pragma once

#include <sys/socket.h>

#include "redis/redis.h"

/* Binds `fd` to a free port, and describes its flow to `remote`. On failure errno says why. */
bool redis_flow_bind(int fd, int proto, const struct sockaddr *remote, struct own_flow *flow);

/* Each calls the socket hook. The second does nothing to a flow of zeroes, and leaves one. */
void redis_flow_open(const struct redis_hooks *hooks, const struct own_flow *flow);
void redis_flow_close(const struct redis_hooks *hooks, struct own_flow *flow);
