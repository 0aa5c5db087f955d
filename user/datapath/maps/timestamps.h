/*
 * Some words keep only the low bits of when they were written, and so would seem new again after a
 * whole turn of those. A sweep moves each that ran out long ago up to a time that has run out too.
 */
#pragma once

#include "base/clock.h"
#include "datapath/private.h"

/* A fragment's time comes round in 4.9 hours, the unsolicited-peer filter's in 52 days, a cell's in
 * 208. */
#define TIMESTAMPS_PERIOD_NS (3 * 3600 * NS_PER_SECOND)
#define CELL_SWEEP_PERIOD_NS (50 * 86400 * NS_PER_SECOND)

/* Those that belong to no rule. */
int timestamps_sweep(struct datapath *datapath, struct error *err);

/* Those of a `connections` rule. */
int timestamps_sweep_cells(struct datapath *datapath, const struct rule_config *rule,
			   struct error *err);
