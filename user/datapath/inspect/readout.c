/* Reads rules, counters and hooks back from the kernel. */
#include <bpf/bpf.h>

#include "datapath/maps/tables.h"
#include "datapath/private.h"

const struct rule_config *datapath_rule_at(const struct datapath *datapath, size_t position)
{
	return &datapath->config->rules[datapath->config->labels[position].index];
}

int datapath_rule_position(const struct datapath *datapath, uint32_t identity)
{
	for (size_t i = 0; i < datapath_rule_count(datapath); i++)
		if (datapath_rule_at(datapath, i)->identity == identity)
			return (int)i;
	return -1;
}

static void counter_add(struct counter *sum, const struct counter *part)
{
	sum->packets += part->packets;
	sum->bytes += part->bytes;
}

size_t datapath_rule_count(const struct datapath *datapath)
{
	return datapath->config ? datapath->config->rule_count : 0;
}

const char *datapath_rule_name(const struct datapath *datapath, size_t position)
{
	return datapath->config->labels[position].name;
}

const char *datapath_rule_limit(const struct datapath *datapath, size_t position)
{
	return datapath->config->labels[position].limit;
}

struct rule_counters datapath_rule_counters(const struct datapath *datapath, size_t position)
{
	struct rule_counters sum = {0};

	for (unsigned int cpu = 0; cpu < datapath->maps.cpu_count; cpu++) {
		const struct rule_counters *part =
			&datapath->maps.cpus[cpu]
				 .counters[datapath_rule_at(datapath, position)->counters];

		counter_add(&sum.passed, &part->passed);
		counter_add(&sum.limited, &part->limited);
		counter_add(&sum.exempt, &part->exempt);
		sum.evictions += part->evictions;
		sum.untracked += part->untracked;
		sum.challenged += part->challenged;
		sum.proven += part->proven;
		sum.by_signature += part->by_signature;
	}
	return sum;
}

struct table_usage datapath_rule_usage(const struct datapath *datapath, size_t position)
{
	return table_usage(&datapath->maps, datapath_rule_at(datapath, position),
			   datapath_rule_count(datapath), datapath_now_ns(datapath));
}

struct counter datapath_other_counter(const struct datapath *datapath, enum other_traffic kind)
{
	struct counter sum = {0};

	for (unsigned int cpu = 0; cpu < datapath->maps.cpu_count; cpu++) {
		const struct rule_counters *part =
			&datapath->maps.cpus[cpu].counters[COUNTERS_OF_OTHER + kind];

		counter_add(&sum, &part->passed);
		counter_add(&sum, &part->limited);
	}
	return sum;
}

const struct hooks *datapath_hooks(const struct datapath *datapath)
{
	return datapath->hooks;
}

uint32_t datapath_tree_lookup(const struct datapath *datapath,
			      const struct range_tree trees[FAMILY_COUNT], enum family family,
			      const struct address *address)
{
	const struct range_tree *tree = &trees[family];
	uint32_t value = tree->root, step = tree->first_step;
	union range_page page;

	if (!tree_may_hold(tree, address))
		return 0;
	if (tree->range_map == RANGE_MAP_INLINE)
		return page_search(&datapath->config->pages[value], family, address, step);
	for (unsigned int level = 0; level < tree->depth; level++) {
		if (bpf_map_lookup_elem(
			    datapath->maps.outers[OUTER_RANGES].inner_fds[tree->range_map], &value,
			    &page))
			return 0;
		value = page_search(&page, family, address, step);
		step = page_entries(family) / 2;
	}
	return value;
}

const struct override *datapath_override(const struct datapath *datapath, size_t position,
					 uint32_t id)
{
	uint32_t after = id < datapath->override_positions[position].count
				 ? datapath->override_positions[position].items[id]
				 : 0;

	return after ? &datapath->policy.rules.items[position].overrides.items[after - 1] : NULL;
}

const struct policy *datapath_policy(const struct datapath *datapath)
{
	return &datapath->policy;
}
