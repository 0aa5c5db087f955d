/* Which local ports are clients', so that a datagram from one opens a flow. */
#pragma once

#include "policy/policy.h"
#include "weir/state.h"

/*
 * Sets client_ports to the ephemeral ports and query_ports to all but the well-known ones, each
 * less those that an inbound rule names.
 */
void ports_of_clients(const struct policy *policy, bool of_this_host, struct config *config);

/*
 * The packet path knows a UDP server by the requests that come before its answers, and has missed
 * those from before it watched an interface. So the unconnected sockets that are there at that time
 * count as servers until they are gone, and so for a moment does all that is forwarded from a port
 * that is not ephemeral.
 */
void ports_start_watching(struct shared *shared);
void ports_release_held(struct shared *shared, const struct config *config);
