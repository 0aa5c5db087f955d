/* Reads rules, counters and hooks back from the kernel. */
#include "datapath/private.h"
#include "datapath/tables.h"

static const struct rule_config *rule_at(const struct datapath *datapath, size_t position)
{
	return &datapath->config->rules[datapath->config->labels[position].index];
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

	for (unsigned int core = 0; core < datapath->maps.core_count; core++) {
		const struct rule_counters *part =
			&datapath->maps.cores[core].rules[rule_at(datapath, position)->counters];

		counter_add(&sum.passed, &part->passed);
		counter_add(&sum.limited, &part->limited);
		counter_add(&sum.exempt, &part->exempt);
		sum.evictions += part->evictions;
		sum.untracked += part->untracked;
	}
	return sum;
}

struct table_usage datapath_rule_usage(const struct datapath *datapath, size_t position)
{
	return table_usage(&datapath->maps, rule_at(datapath, position), datapath_now_ns(datapath));
}

struct counter datapath_other_counter(const struct datapath *datapath, enum other_traffic kind)
{
	struct counter sum = {0};

	for (unsigned int core = 0; core < datapath->maps.core_count; core++)
		counter_add(&sum, &datapath->maps.cores[core].other[kind]);
	return sum;
}

const struct hooks *datapath_hooks(const struct datapath *datapath)
{
	return datapath->hooks;
}
