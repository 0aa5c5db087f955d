/* The TCP connections that are open already, which the packet path cannot know while they idle. */
#pragma once

#include "datapath/private.h"

/* Adds flow entries for at most `most` of this host's sockets and, from conntrack, of what it
 * forwards. */
void connections_find(const struct global_state *global, const struct config *config, size_t most,
		      flow_list *flows);
