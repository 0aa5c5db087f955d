/* Turns a policy into a struct config, and keeps what it can of the one that is in force. */
#pragma once

#include "datapath/compile/limit.h"
#include "datapath/compile/overrides.h"
#include "datapath/maps/range_maps.h"
#include "datapath/maps/tables.h"
#include "datapath/names.h"
#include "datapath/runtime.h"

/*
 * From so many on, a rule's overrides, or the bans and allows, have a range map of their own, which
 * other changes keep. Smaller trees are built again each time, in the map that all share.
 */
#define OWN_MAP_PREFIXES 256

struct compilation {
	/* Set by the caller. */
	const struct policy *policy;
	const struct runtime_entries *runtime;
	const struct config *previous;	      /* or NULL; its maintenance is finished */
	const struct policy *previous_policy; /* empty unless this process put it in force */
	const struct runtime_entries *previous_runtime; /* likewise */
	struct maps *maps;
	struct config *config; /* zeroed */
	uint64_t now_ns;
	bool replay;
	bool realigns; /* windows, after the wall clock has stepped */

	/*
	 * What must be in the outer maps before the config is. compilation_free() drops what is
	 * left.
	 */
	struct new_tables tables;
	struct range_map range_map;
	range_map_list own_range_maps; /* of overrides, and of bans and allows */

	/* For each rule of the policy. */
	const struct rule_config *kept[MAX_RULES]; /* whose buckets it goes on with */
	struct override_plan overrides[MAX_RULES];
};

int compile(struct compilation *work, struct error *err);

/* Starts the token clocks. It comes last, since an old rate holds until the config is in force. */
void compile_limits(struct compilation *work, struct moment now);

void compilation_free(struct compilation *work);

/* The parts of compile() that have files of their own. */
int compile_runtime(struct compilation *work, struct error *err);
int compile_rules(struct compilation *work, struct error *err);
int compile_overrides(struct compilation *work, size_t position, struct error *err);

/* The rule of `previous` whose keys `rule` goes on with, or NULL. Takes a NULL config too. */
const struct rule_config *compile_kept_rule(const struct config *previous, const struct rule *rule);

/* Whether the keys can stay where they are. Else they must migrate. */
bool compile_tables_fit(const struct rule_config *kept, const struct rule *rule);

/* A rule's keys mean the same for as long as this stays. */
uint32_t compile_rule_shape(const struct rule *rule);

/* When the pause of a rule, or with "" of everything, ends; 0 if there is none. */
uint64_t compile_pause_ns(const struct compilation *work, const char *rule);
