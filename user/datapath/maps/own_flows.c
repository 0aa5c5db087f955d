#include "datapath/maps/own_flows.h"

#include <netinet/in.h>

#include "base/clock.h"
#include "datapath/private.h"

/* A TCP connection that has been closed still has its last packets to exchange. */
#define LAST_PACKETS_NS NS_PER_SECOND

/* The new flow takes the entry that ended first. */
static void add_flow(struct global_state *global, struct own_flow added)
{
	struct own_flow *flows = global->own_flows, *oldest = flows;

	for (size_t i = 1; i < MAX_OWN_FLOWS; i++)
		if (flows[i].until_ns < oldest->until_ns)
			oldest = &flows[i];
	global->own_ports[oldest->local_port / 64] &= ~(1ull << oldest->local_port % 64);
	added.until_ns = UINT64_MAX;
	*oldest = added;
	/* Another flow may have the port of the one that has gone. */
	for (size_t i = 0; i < MAX_OWN_FLOWS; i++)
		if (flows[i].until_ns)
			port_add(global->own_ports, flows[i].local_port);
}

void own_flow_exempt(struct datapath *datapath, const struct own_flow *flow, bool is_exempt)
{
	struct own_flow *flows = datapath->maps.global->own_flows;
	uint64_t now_ns = boot_ns();

	if (!datapath->has_own_flows)
		for (size_t i = 0; i < MAX_OWN_FLOWS; i++)
			flows[i].until_ns = 0; /* those of a controller that was killed */
	datapath->has_own_flows = true;
	if (is_exempt) {
		add_flow(datapath->maps.global, *flow);
		return;
	}
	for (size_t i = 0; i < MAX_OWN_FLOWS; i++)
		if (flows[i].local_port == flow->local_port && flows[i].proto == flow->proto &&
		    flows[i].until_ns == UINT64_MAX)
			flows[i].until_ns =
				flow->proto == IPPROTO_TCP ? now_ns + LAST_PACKETS_NS : 0;
}
