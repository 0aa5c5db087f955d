/* The TCP connections that are open already, which the packet path cannot know while they idle. */
#pragma once

#include "datapath/private.h"

/* Adds notes for at most `most` of this host's sockets and, from conntrack, of what it forwards. */
void connections_find(const struct shared *shared, const struct config *config, size_t most,
		      note_list *notes);
