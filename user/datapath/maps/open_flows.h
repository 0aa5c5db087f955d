/* Finds the flows that were open before weir watched, in the socket tables and in conntrack. */
#pragma once

#include "datapath/private.h"

/* The caller frees both `items`. */
struct open_flows {
	flow_list flows;
	flow_list clients; /* that have a connection to a listener of this host */
};

/* Flows that this end opened have their ports added to `global`. */
struct open_flows open_flows_find(struct global_state *global, const struct config *config);
