/* Each rule of a policy as a struct rule_config, with the tables that it keeps or gets. */
#include <string.h>
#include <sys/param.h>

#include "datapath/compile/compile.h"
#include "datapath/compile/features.h"
#include "policy/match.h"

static const struct rule_label *find_label(const struct config *config, const char *name)
{
	for (uint32_t i = 0; config && i < config->rule_count; i++)
		if (!strcmp(config->labels[i].name, name))
			return &config->labels[i];
	return NULL;
}

uint32_t compile_rule_shape(const struct rule *rule)
{
	bool by_address = rule->per & (PER_SOURCE | PER_DESTINATION);
	enum algorithm algorithm = algorithm_of(rule);
	const uint64_t parts[] = {
		rule->per,
		algorithm,
		rule->rate.unit,
		rule->direction,
		rule->per ? 0 : rule->scope,
		by_address ? rule->prefix_length[FAMILY_IPV4] : 0,
		by_address ? rule->prefix_length[FAMILY_IPV6] : 0,
		algorithm == ALGORITHM_SLIDING_WINDOW ? rule->slots : 0,
		algorithm == ALGORITHM_CONNECTIONS ? rule->idle_timeout_ns : 0,
	};
	uint64_t shape = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		shape = hash_finish(shape + parts[i] + 1);
	return (uint32_t)shape;
}

const struct rule_config *compile_kept_rule(const struct config *previous, const struct rule *rule)
{
	const struct rule_label *old = find_label(previous, rule->name);

	return old && old->shape == compile_rule_shape(rule) ? &previous->rules[old->index] : NULL;
}

static uint32_t keys_of(const struct rule *rule)
{
	return rule->per ? rule->max_sources : 0;
}

bool compile_tables_fit(const struct rule_config *kept, const struct rule *rule)
{
	return kept->tables.table.sets == tables_sets_for(keys_of(rule)) &&
	       kept->tables.extension_words >= algorithm_extension_words(rule);
}

static uint16_t fresh_counters(const struct compilation *work, bool *taken)
{
	uint16_t id = 0;

	while (taken[id])
		id++;
	taken[id] = true;
	for (unsigned int cpu = 0; cpu < work->maps->cpu_count; cpu++)
		work->maps->cpus[cpu].counters[id] = (struct rule_counters){0};
	work->maps->global->rule_signatures[id] = 0;
	work->maps->global->sample_due_ns[id] = work->maps->global->one_sided_ns[id] = 0;
	return id;
}

static int make_tables(struct compilation *work, const struct rule *rule,
		       const struct rule_config *kept, struct rule_tables *tables,
		       struct error *err)
{
	int code =
		tables_keep_or_make(work->maps, &work->tables, rule->per ? CLASS_KEYS : CLASS_SMALL,
				    NULL, keys_of(rule), &tables->table, err);

	/* Extensions never shrink, so that a migration loses nothing. */
	tables->extension_words =
		MAX(algorithm_extension_words(rule), kept ? kept->tables.extension_words : 0);
	if (code || !tables->extension_words)
		return code;
	return tables_make_extensions(work->maps, &work->tables, tables, err);
}

static int compile_tables(struct compilation *work, size_t position, struct rule_config *target,
			  struct error *err)
{
	const struct rule *rule = &work->policy->rules.items[position];
	const struct rule_config *kept = work->kept[position];
	int code = 0;

	if (kept && compile_tables_fit(kept, rule)) {
		target->tables = kept->tables;
		target->tables.override_ids = (struct table_ref){0};
	} else {
		code = make_tables(work, rule, kept, &target->tables, err);
		target->former = kept ? kept->tables : target->former;
		target->flags |= kept ? RULE_RESIZING : 0;
	}
	if (!code && target->algorithm == ALGORITHM_CONNECTIONS)
		code = tables_keep_or_make(work->maps, &work->tables, CLASS_KEYS,
					   kept ? &kept->connections : NULL,
					   work->policy->max_flows, &target->connections, err);
	return code ? code : compile_overrides(work, position, err);
}

static int compile_ban(struct compilation *work, size_t position, struct rule_config *target,
		       struct error *err)
{
	const struct rule *rule = &work->policy->rules.items[position];
	const struct rule_config *kept = work->kept[position];
	uint32_t index = work->config->labels[position].index;

	if (!rule->ban_after.count)
		return 0;
	target->ban = (struct ban_config){
		.period_ns = rule->ban_after.period_ns,
		.for_ns = rule->ban_for_ns,
		.after = (uint32_t)rule->ban_after.count,
		.wide = rule->ban_scope == BAN_ALL,
		.renews = rule->ban_renew,
		.lengths = {(uint8_t)rule_prefix_length(rule, GROUPING_IPV4),
			    (uint8_t)rule_prefix_length(rule, GROUPING_IPV6),
			    (uint8_t)rule_prefix_length(rule, GROUPING_SHARED_IPV6)},
	};
	target->flags |= RULE_BANS;

	if (target->ban.wide && rule->action != ACTION_COUNT)
		rule_set_add(&work->config->with_wide_bans, index);
	return tables_keep_or_make(work->maps, &work->tables, CLASS_KEYS,
				   kept ? &kept->ban.strikes : NULL, rule->max_sources,
				   &target->ban.strikes, err);
}

static int compile_share(struct compilation *work, size_t position, struct rule_config *target,
			 struct error *err)
{
	const struct rule *rule = &work->policy->rules.items[position];
	const struct rule_config *kept = work->kept[position];

	if (rule->scope != SCOPE_FLEET || work->replay)
		return 0;
	if (kept)
		target->share = kept->share;
	target->flags |= RULE_FLEET;
	if (!rule->per)
		return 0;
	target->flags |= RULE_REPORTS_HEAVY_KEYS;
	return tables_keep_or_make(work->maps, &work->tables, CLASS_KEYS,
				   kept ? &kept->share.usage_counts : NULL, rule->max_sources,
				   &target->share.usage_counts, err);
}

static void compile_action(const struct compilation *work, const struct rule *rule,
			   struct rule_config *target)
{
	target->action = (uint8_t)rule->action;
	target->mark = rule->mark;
	target->mark_mask = rule->mark_mask;
	target->paused_until_ns = compile_pause_ns(work, rule->name);
}

/*
 * A connection's packets count as a known client's, whichever end opened it. Its handshake is not.
 */
static uint8_t exemptions_of(const struct rule *rule)
{
	bool counts_handshakes = rule->handshake || rule->algorithm == ALGORITHM_CONNECTIONS;

	return (uint8_t)(rule->exempt |
			 (rule->exempt & EXEMPT_KNOWN && !counts_handshakes ? EXEMPT_ESTABLISHED
									    : 0));
}

/* The ports at which the packet path watches how this host answers. */
static void add_challenged_ports(const struct rule *rule, struct config *config)
{
	bool is_udp = rule_takes_proto(rule, IPPROTO_UDP);

	for (size_t i = 0; i < MAX(rule->ports.count, 1); i++) {
		struct range ports = rule->ports.count ? rule->ports.items[i].ports
						       : (struct range){0, UINT16_MAX};

		for (unsigned int port = ports.first; port <= ports.last; port++)
			config->challenged_ports[is_udp][port / 64] |= 1ull << port % 64;
	}
}

static void compile_rule(const struct compilation *work, const struct rule *rule,
			 struct rule_config *target)
{
	unsigned int index = (unsigned int)(target - work->config->rules);
	const struct algorithm_ops *ops = rule_ops(rule);

	target->identity = (uint32_t)name_hash(rule->name);
	target->direction = (uint8_t)rule->direction;
	for (enum grouping grouping = 0; grouping < GROUPING_COUNT; grouping++)
		target->key_masks[grouping] = prefix_mask(rule_prefix_length(rule, grouping));
	target->key_parts = (uint8_t)rule->per;
	target->exemptions = exemptions_of(rule);
	target->flags = rule->adaptive ? RULE_ADAPTIVE : 0;
	target->basis = (rule->rate.unit == UNIT_BYTES ? BASIS_BYTES : 0) |
			(rule_needs_first_fragment(rule) ? BASIS_NEEDS_FIRST_FRAGMENT : 0);
	target->cost_shift = (uint8_t)algorithm_cost_shift(rule);
	target->algorithm = (uint8_t)algorithm_of(rule);
	target->tat_bits = ops->tat_bits;
	if (ops->compile)
		ops->compile(rule, target);
	compile_action(work, rule, target);
	if (rule->action == ACTION_CHALLENGE)
		add_challenged_ports(rule, work->config);
	if (rule_needs_skb(rule) && rule->direction == INBOUND)
		rule_set_add(&work->config->handed_over, index);
	if (target->algorithm == ALGORITHM_CONNECTIONS)
		rule_set_add(&work->config->of_connections, index);
}

int compile_rules(struct compilation *work, struct error *err)
{
	const struct config *previous = work->previous;
	struct config *config = work->config;
	bool taken[COUNTER_IDS] = {0};
	int code = 0;

	for (uint32_t i = 0; previous && i < previous->rule_count; i++)
		taken[previous->rules[i].counters] = true;
	for (size_t i = 0; i < work->policy->rules.count && !code; i++) {
		const struct rule *rule = &work->policy->rules.items[i];
		const struct rule_label *old = find_label(previous, rule->name);
		struct rule_config *target = &config->rules[config->labels[i].index];

		compile_rule(work, rule, target);
		target->counters =
			old ? previous->rules[old->index].counters : fresh_counters(work, taken);
		work->kept[i] = compile_kept_rule(previous, rule);
		if (!(code = compile_tables(work, i, target, err)) &&
		    !(code = compile_share(work, i, target, err)))
			code = compile_ban(work, i, target, err);
	}
	return code;
}
