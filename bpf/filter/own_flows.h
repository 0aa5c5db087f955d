/* The controller's own flows, to Redis, the webhook and name servers, skip every list and rule. */
#pragma once

#include "lib/parser.h"

#define LOOPBACK_IFINDEX 1

/* A cheap test, which most packets fail. */
INLINE bool may_be_own(const struct tuple *tuple)
{
	return HAS(FEATURE_OWN_FLOWS) && unlikely(port_is_in(global.own_ports, tuple->port) ||
						  port_is_in(global.own_ports, tuple->source_port));
}

/* Takes the packet as coming from the server, or with OUTBOUND as going to it. */
GLOBAL int own_flows_have(const struct cpu_state *cpu, __u32 direction)
{
	const struct tuple *tuple;
	bool inbound = direction == INBOUND;

	if (!cpu)
		return false;
	tuple = &cpu->packet.tuple;
	if (!(cpu->packet.flags & PACKET_HAS_PORTS) || (inbound && cpu->packet.flags & PACKET_SYN))
		return false;
	for (int i = 0; i < MAX_OWN_FLOWS; i++) {
		const struct own_flow *flow = &global.own_flows[i];

		if (flow->local_port == (inbound ? tuple->port : tuple->source_port) &&
		    flow->remote_port == (inbound ? tuple->source_port : tuple->port) &&
		    flow->proto == tuple->proto && flow->until_ns > cpu->clock.now_ns &&
		    address_equal(&flow->remote, inbound ? &tuple->source : &tuple->destination))
			return true;
	}
	return false;
}

/* On the loopback device both ends come in and go out. */
INLINE bool is_own(struct cpu_state *cpu, enum direction direction)
{
	cpu->packet.is_uncacheable = true;
	return own_flows_have(cpu, direction) ||
	       (cpu->packet.ifindex == LOOPBACK_IFINDEX && own_flows_have(cpu, !direction));
}
