/* Bans that were earned here under fleet rules, on their way to the other hosts. */
#pragma once

#include "datapath/maps/bans.h"
#include "state/change.h"

/* Does nothing if the queue has as many as a host can hold. */
void earned_queue_add(earned_ban_list *queue, const struct prefix *prefix, const char *rule,
		      uint64_t until_ns);

/*
 * Takes the oldest, and the next that are of its rule and end with it, as one change. False if
 * there is none.
 */
bool earned_queue_take(earned_ban_list *queue, uint64_t now_ns, struct change *change);
