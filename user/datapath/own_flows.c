/* The flows that shares_spare_flow() lets by. */
#include <netinet/in.h>

#include "datapath/private.h"
#include "datapath/shares.h"

/* Places are taken in turn, so a closed connection keeps its own until its last packets are out. */
static size_t take_place(struct datapath *datapath)
{
	size_t place = datapath->own_flow_count++ % MAX_OWN_FLOWS;

	for (size_t i = 0; i < MAX_OWN_FLOWS && datapath->own_flow_is_open[place]; i++)
		place = datapath->own_flow_count++ % MAX_OWN_FLOWS;
	datapath->own_flow_is_open[place] = true;
	return place;
}

static void add_flow(struct datapath *datapath, struct own_flow added)
{
	struct shared *shared = datapath->maps.shared;
	struct own_flow *flow = &shared->own_flows[take_place(datapath)];

	shared->own_ports[flow->local_port / 64] &= ~(1ull << flow->local_port % 64);
	*flow = added;
	/* Another flow may have the port of the one that has gone. */
	for (flow = shared->own_flows; flow < shared->own_flows + MAX_OWN_FLOWS; flow++)
		if (flow->local_port)
			shared->own_ports[flow->local_port / 64] |= 1ull << flow->local_port % 64;
}

void shares_spare_flow(struct datapath *datapath, const struct own_flow *flow, bool spare)
{
	struct own_flow *flows = datapath->maps.shared->own_flows;

	if (spare) {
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
