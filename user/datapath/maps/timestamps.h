/*
 * Keeps short timestamps from wrapping. Some entries store only the low bits of a time, and would
 * look recent again once those bits wrap around. A sweep moves each long-expired timestamp forward,
 * to a time that has expired too.
 */
#pragma once

#include "base/clock.h"
#include "datapath/private.h"

/*
 * A fragment's timestamp wraps in 4.9 hours, the unsolicited-peer filter's in 52 days, and a
 * connlimit cell's in 208 days.
 */
#define TIMESTAMPS_PERIOD_NS (3 * 3600 * NS_PER_SECOND)
#define CELL_SWEEP_PERIOD_NS (50 * 86400 * NS_PER_SECOND)

/* Sweeps the fragment table and the unsolicited-peer filter. */
int timestamps_sweep(struct datapath *datapath, struct error *err);

/* Sweeps the cells and the connections of a `connections` rule. */
int timestamps_sweep_cells(struct datapath *datapath, const struct rule_config *rule,
			   struct error *err);
