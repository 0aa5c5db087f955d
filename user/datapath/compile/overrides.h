/* Gives a rule's overrides their ids and limits, so that those that stay go on where they were. */
#pragma once

#include "datapath/compile/limit.h"
#include "datapath/maps/maps.h"

struct override_plan {
	const struct rule *rule;
	const struct rule_config
		*kept;	    /* if its overrides stay as they are; then the rest is empty */
	struct view limits; /* of the new table */
	struct view old_limits;
	uint32_t old_count;
	uint32_t count;
	const struct override **by_id; /* NULL where an id is unused or retired */
};

/* Starts the token clocks, and notes in `target` if its slots need a sweep. */
void overrides_start(struct override_plan *plan, struct rule_config *target, struct moment now);

void override_plan_free(struct override_plan *plan);

/* The same for one group or prefix on every host, and never 0. */
uint64_t override_name(const struct override *override);
