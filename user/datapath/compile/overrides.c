#include "datapath/compile/overrides.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/compile/compile.h"

/* The overrides that go and those that come are all there for a moment. */
_Static_assert(2 * RULE_MAX_OVERRIDES + 1 < OVERRIDE_ID_CHANGING, "an id must fit 16 bits");

/* Ids by the word that names an override, as an open hash. */
struct registry {
	struct registered {
		uint64_t name;
		uint32_t id;
	} * entries;
	uint32_t size;
};

static struct registered *registry_at(const struct registry *registry, uint64_t name)
{
	uint32_t at = hash_set(name, registry->size);

	while (registry->entries[at].name && registry->entries[at].name != name)
		at = (at + 1) % registry->size;
	return &registry->entries[at];
}

uint64_t override_name(const struct override *override)
{
	return name_hash(*override->group ? override->group
					  : prefix_format(&override->prefix).text) |
	       1;
}

static uint64_t *names_in(const struct view *limits, uint32_t count)
{
	return (uint64_t *)((uintptr_t)limits->data + count * sizeof(struct limit));
}

static uint32_t tree_value(const struct rule *rule, const struct override *override, uint32_t id)
{
	const struct prefix *prefix = &override->prefix;
	bool narrow = prefix->length >
		      rule_prefix_length(rule, address_grouping(prefix->family, &prefix->address));

	return id | prefix->length << OVERRIDE_LENGTH_SHIFT |
	       (override->unlimited	     ? OVERRIDE_UNLIMITED
		: narrow || *override->group ? OVERRIDE_OWN_KEY
					     : 0);
}

static valued_prefix_list assign_ids(struct override_plan *plan)
{
	const uint64_t *old_names = names_in(&plan->old_limits, plan->old_count);
	uint32_t most = plan->old_count + (uint32_t)plan->rule->overrides.count + 1, unused = 1;
	struct registry registry = {memory_zeroed(2 * (size_t)most, sizeof(*registry.entries)),
				    2 * most};
	valued_prefix_list prefixes = {0};

	plan->by_id = memory_zeroed(most, sizeof(void *));
	for (uint32_t id = 1; id < plan->old_count; id++) {
		if (old_names[id]) {
			*registry_at(&registry, old_names[id]) =
				(struct registered){old_names[id], id};
			plan->count = id + 1;
		}
	}
	for (size_t i = 0; i < plan->rule->overrides.count; i++) {
		const struct override *override = &plan->rule->overrides.items[i];
		uint64_t name = override_name(override);
		struct registered *entry = registry_at(&registry, name);

		if (!override->unlimited && !entry->name) {
			while (unused < plan->old_count && old_names[unused])
				unused++;
			*entry = (struct registered){name, unused++};
			plan->count = MAX(plan->count, unused);
		}
		if (!override->unlimited)
			plan->by_id[entry->id] = override;
		*vector_add(&prefixes) = (struct valued_prefix){
			override->prefix,
			tree_value(plan->rule, override, override->unlimited ? 0 : entry->id)};
	}
	free(registry.entries);
	return prefixes;
}

/* Whether the ids and the limits that are in force would come out the same. */
static bool can_stay(const struct compilation *work, size_t position,
		     const struct rule_config *target)
{
	const struct rule *rule = &work->policy->rules.items[position];
	const struct rule *old = policy_find_rule(work->previous_policy, rule->name);
	return old && rule->overrides.count && old->overrides.digest == rule->overrides.digest &&
	       old->warm_up_ns == rule->warm_up_ns && old->max_delay_ns == rule->max_delay_ns &&
	       !(target->flags & RULE_RESIZING) && !work->realigns;
}

static int build_trees(struct compilation *work, struct override_plan *plan,
		       const struct rule_config *kept, struct rule_config *target,
		       struct error *err)
{
	struct range_map *range_map = &work->range_map;
	valued_prefix_list prefixes;
	int code;

	if (plan->old_count && (code = view_table(work->maps, &kept->limits, kept->limits.sets,
						  &plan->old_limits, err)))
		return code;
	prefixes = assign_ids(plan);
	if (prefixes.count >= OWN_MAP_PREFIXES &&
	    !(range_map = range_maps_add(work->maps, &work->own_range_maps, err))) {
		free(prefixes.items);
		return -ENOSPC;
	}
	trees_of_prefixes(range_map, &prefixes, LONGEST_WINS, target->overrides);
	return 0;
}

/* Makes no table, since each that is replaced costs the kernel a wait for the packets under way. */
static int keep(struct compilation *work, struct override_plan *plan,
		const struct rule_config *kept, struct rule_config *target, struct error *err)
{
	CLEANUP(override_plan_free) struct override_plan for_trees = *plan;

	plan->kept = kept;
	target->limits = kept->limits;
	target->limit_count = kept->limit_count;
	target->tables.override_ids = kept->tables.override_ids;
	if (plan->rule->overrides.count < OWN_MAP_PREFIXES)
		return build_trees(work, &for_trees, kept, target, err);
	memcpy(target->overrides, kept->overrides, sizeof(target->overrides));
	return 0;
}

int compile_overrides(struct compilation *work, size_t position, struct error *err)
{
	struct rule_config *target = &work->config->rules[work->config->labels[position].index];
	struct override_plan *plan = &work->overrides[position];
	const struct rule_config *kept = work->kept[position];
	uint32_t lines;
	int code;

	plan->rule = &work->policy->rules.items[position];
	plan->old_count = kept ? kept->limit_count : 0;
	if (!plan->rule->overrides.count && !plan->old_count)
		return 0;
	target->flags |= RULE_OVERRIDES;
	if (kept && can_stay(work, position, target))
		return keep(work, plan, kept, target, err);
	if ((code = build_trees(work, plan, kept, target, err)))
		return code;
	if (!plan->count)
		return 0;
	target->limit_count = plan->count;
	lines = plan->count +
		(uint32_t)howmany(plan->count * sizeof(uint64_t), sizeof(struct table_set));
	if ((code = tables_make_array(work->maps, &work->tables, lines, &target->limits, err)) <
		    0 ||
	    (code = view_open(code, lines * sizeof(struct table_set), &plan->limits, err)))
		return code;
	if (kept && kept->tables.override_ids.sets && !target->former.table.sets) {
		target->tables.override_ids = kept->tables.override_ids;
		return 0;
	}
	lines = (uint32_t)howmany((size_t)TABLE_LINES(target->tables.table.sets) * SET_WAYS,
				  OVERRIDE_IDS_A_LINE);
	code = tables_make_array(work->maps, &work->tables, lines, &target->tables.override_ids,
				 err);
	return MIN(code, 0);
}

void overrides_start(struct override_plan *plan, struct rule_config *target, struct moment now)
{
	struct limit *limits = plan->limits.data;

	if (plan->kept)
		target->sweep_period_ns = MIN(target->sweep_period_ns, plan->kept->sweep_period_ns);

	for (uint32_t id = 1; id < plan->count; id++) {
		const struct override *override = plan->by_id[id];
		bool was_there =
			id < plan->old_count && names_in(&plan->old_limits, plan->old_count)[id];
		const struct limit *old =
			was_there ? (const struct limit *)plan->old_limits.data + id : NULL;

		if (override) {
			limits[id] = limit_plan(
				&(struct allowance){override->rate, override->burst, plan->rule},
				old, now);
			names_in(&plan->limits, plan->count)[id] = override_name(override);
			target->needs_sweep |= (uint32_t)limit_needs_trimming(&limits[id]);
			target->sweep_period_ns =
				MIN(target->sweep_period_ns, limit_sweep_period_ns(&limits[id]));
		} else if (old) {
			limits[id] = *old;
			limits[id].flags |= LIMIT_RETIRED;
			target->needs_sweep = true;
		}
	}
}

void override_plan_free(struct override_plan *plan)
{
	view_close(&plan->limits);
	view_close(&plan->old_limits);
	free(plan->by_id);
}
