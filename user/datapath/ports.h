/* Which local ports are clients', so that a datagram from one opens a flow. */
#pragma once

#include "policy/policy.h"
#include "weir/state.h"

/* The ephemeral ports, less those that an inbound rule names. */
void ports_of_clients(const struct policy *policy, bool of_this_host, __u64 *bitmap);

/*
 * The packet path knows a UDP server by the requests that come before its answers, and has missed
 * those from before weir started. So the unconnected sockets that are there at the start count as
 * servers for as long as they stay.
 */
void ports_find_held(__u64 *bitmap);
void ports_release_held(__u64 *bitmap);
