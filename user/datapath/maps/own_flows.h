/* Exempts the controller's own flows, to Redis, the webhook and name servers, from every limit. */
#pragma once

#include "datapath/datapath.h"
#include "weir/fleet.h"

/* The packets of this flow skip every list and rule. There is room for MAX_OWN_FLOWS. */
void own_flow_exempt(struct datapath *datapath, const struct own_flow *flow, bool is_exempt);
