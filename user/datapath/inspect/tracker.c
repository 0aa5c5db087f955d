#include "datapath/inspect/tracker.h"

#include <sys/param.h>

#include "datapath/private.h"

/* Enough to read the tables of the default size whole. */
#define SAMPLE_SETS TABLE_SETS_FOR(KNOWN_KEYS_EACH *POLICY_DEFAULT_FLOWS)

/* How long `status` stays degraded after the last event that caused it. */
#define DEGRADED_FOR_NS (300 * NS_PER_SECOND)

static uint64_t count_live(const struct config *config, const struct table_set *sets, size_t count,
			   uint64_t now_ns)
{
	uint64_t live = 0;

	for (const struct table_set *set = sets; set < sets + count; set++)
		for (size_t way = 0; way < SET_WAYS; way++)
			if (set->values[way])
				live += flow_tier(entry_unless_expired(config, set->values[way],
								       now_ns),
						  now_ns) >= TIER_ONGOING;
	return live;
}

struct tracker_usage tracker_usage(const struct datapath *datapath, enum tracker_table table)
{
	const struct config *config = datapath->config;
	const struct table_ref *ref = tracker_table_of(config, table);
	uint32_t sample = MIN(ref->sets, SAMPLE_SETS);
	uint64_t now_ns = datapath_now_ns(datapath), live;
	CLEANUP(view_close) struct view view = {0};
	const struct table_set *sets;
	struct error ignored;

	if (!ref->sets || view_table(&datapath->maps, ref, TABLE_LINES(ref->sets), &view, &ignored))
		return (struct tracker_usage){0};
	sets = view.data;
	live = count_live(config, sets, sample, now_ns) +
	       count_live(config, sets + ref->sets, sample / 2, now_ns);
	return (struct tracker_usage){
		.capacity = (uint64_t)config->max_flows *
			    (table == TRACKER_KNOWN ? KNOWN_CLIENTS_EACH : 1),
		.used = live * ref->sets / sample,
		.evictions = datapath->maps.global->evictions[table].count,
	};
}

static bool is_recent(const struct datapath *datapath, uint64_t then_ns)
{
	return then_ns && then_ns + DEGRADED_FOR_NS > datapath_now_ns(datapath);
}

/*
 * Whether a table has lately evicted live entries because it is too small. The table of known
 * clients also evicts by rare chance below its capacity, which does not count.
 */
static bool lacks_room(const struct datapath *datapath, enum tracker_table table)
{
	struct tracker_usage usage;

	if (!is_recent(datapath, datapath->maps.global->evictions[table].last_ns))
		return false;
	if (table == TRACKER_FLOWS)
		return datapath->config->flows.sets;
	usage = tracker_usage(datapath, table);
	return usage.used > usage.capacity;
}

void tracker_degraded(const struct datapath *datapath, string_list *lines)
{
	static const char *const table_names[] = {
		[TRACKER_FLOWS] = "open flows", [TRACKER_KNOWN] = "known clients"};
	const struct global_state *global = datapath->maps.global;

	for (enum tracker_table table = 0; table < TRACKER_TABLES; table++)
		if (lacks_room(datapath, table))
			lines_add(lines,
				  "%s have lost their exemptions for want of room; raise max-flows "
				  "from %u",
				  table_names[table], datapath->config->max_flows);
	for (size_t i = 0; i < datapath_rule_count(datapath); i++)
		if (datapath_rule_at(datapath, i)->algorithm == ALGORITHM_CONNECTIONS &&
		    is_recent(datapath,
			      global->one_sided_ns[datapath_rule_at(datapath, i)->counters]))
			lines_add(
				lines,
				"rule %s cannot count connections whose answers weir does not see; "
				"list "
				"the interface by which they leave, or limit SYNs by a rate",
				datapath_rule_name(datapath, i));
}
