/* What is enforced beside a policy: its lists, and the bans, allows and pauses of operators. */
#pragma once

#include "base/clock.h"
#include "policy/lists/list.h"

#define MAX_ALLOWS 100000
#define MAX_BANS   2000000 /* manual ones, of all names together */

struct timed_prefix {
	struct prefix prefix;
	uint64_t until_ns;
};

typedef VECTOR(struct timed_prefix) timed_prefix_list;

/* Counts without dropping. */
struct pause {
	char rule[RULE_NAME_MAX + 1]; /* "" for every rule, list and ban */
	uint64_t until_ns;
};

/* All zeroes is none. Prefixes may overlap, and come in any order. */
struct runtime_entries {
	timed_prefix_list bans; /* not for the datapath; see state/tracked_bans.h */
	timed_prefix_list allows;
	VECTOR(struct pause) pauses;
	/* All that the policy names. One need not be loaded if datapath_has_list() knows it. */
	list_set lists;
};

/* The copy's lists are not loaded. */
struct runtime_entries runtime_entries_copy(const struct runtime_entries *runtime);
void runtime_entries_free(struct runtime_entries *runtime);
