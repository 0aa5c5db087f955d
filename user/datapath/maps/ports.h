/* Which local ports are clients', so that a datagram from one opens a flow. */
#pragma once

#include "policy/policy.h"
#include "weir/state.h"

/*
 * Sets client_ports to the ephemeral ports, less those that an inbound rule names, and query_ports
 * to all but the well-known ones, less those that such a rule names for UDP.
 */
void ports_of_clients(const struct policy *policy, bool of_this_host, struct config *config);

/*
 * The packet path recognises a UDP server by seeing requests before its answers, but it saw none
 * before `from_ns`. So each unconnected socket that exists now counts as a server until it closes,
 * unless the kernel chose its port, which makes it a client. For a moment after `from_ns`, all that
 * is forwarded from below the client ports counts as an answer too.
 */
void ports_start_watching(struct global_state *global, const struct config *config,
			  uint64_t from_ns);
void ports_release_held(struct global_state *global, const struct config *config);
