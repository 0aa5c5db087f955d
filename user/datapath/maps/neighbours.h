/* Finds the IPv6 neighbours that the kernel had before weir watched; see weir/control.h. */
#pragma once

#include "datapath/private.h"

/* Their keys in config->senders. The caller frees `items`. */
flow_list neighbours_find(const struct config *config);
