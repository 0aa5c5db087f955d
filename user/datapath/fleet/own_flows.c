/* The flows that shares_exempt_flow() lets by. */
#include <netinet/in.h>

#include "datapath/fleet/shares.h"
#include "datapath/private.h"

/* Entries are taken in turn, so a closed connection keeps its own until its last packets are out.
 */
static size_t take_entry(struct datapath *datapath)
{
	size_t index = datapath->own_flow_count++ % MAX_OWN_FLOWS;

	for (size_t i = 0; i < MAX_OWN_FLOWS && datapath->own_flow_is_open[index]; i++)
		index = datapath->own_flow_count++ % MAX_OWN_FLOWS;
	datapath->own_flow_is_open[index] = true;
	return index;
}

static void add_flow(struct datapath *datapath, struct own_flow added)
{
	struct global_state *global = datapath->maps.global;
	struct own_flow *flow = &global->own_flows[take_entry(datapath)];

	global->own_ports[flow->local_port / 64] &= ~(1ull << flow->local_port % 64);
	*flow = added;
	/* Another flow may have the port of the one that has gone. */
	for (flow = global->own_flows; flow < global->own_flows + MAX_OWN_FLOWS; flow++)
		if (flow->local_port)
			global->own_ports[flow->local_port / 64] |= 1ull << flow->local_port % 64;
}

void shares_exempt_flow(struct datapath *datapath, const struct own_flow *flow, bool is_exempt)
{
	struct own_flow *flows = datapath->maps.global->own_flows;

	if (is_exempt) {
		add_flow(datapath, *flow);
		return;
	}
	for (size_t i = 0; i < MAX_OWN_FLOWS; i++) {
		if (flows[i].local_port != flow->local_port || flows[i].proto != flow->proto)
			continue;
		datapath->own_flow_is_open[i] = false;
		/* Only TCP has last packets. */
		if (flow->proto != IPPROTO_TCP)
			flows[i].proto = 0;
	}
}
