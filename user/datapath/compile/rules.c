/* Each rule of a policy as a struct rule_config, with the tables that it keeps or gets. */
#include <string.h>
#include <sys/param.h>

#include "datapath/compile/compile.h"
#include "datapath/compile/method.h"

#define SAME_BIT(a, b) ((int)(a) == (int)(b))

_Static_assert(SAME_BIT(PER_SOURCE, KEY_SOURCE) && SAME_BIT(PER_DESTINATION, KEY_DESTINATION) &&
		       SAME_BIT(PER_PORT, KEY_PORT) && SAME_BIT(PER_SOURCE_PORT, KEY_SOURCE_PORT) &&
		       SAME_BIT(PER_INTERFACE, KEY_INTERFACE),
	       "rule.per is copied as it is");
_Static_assert(SAME_BIT(EXEMPT_REPLIES, EXEMPTION_REPLY) &&
		       SAME_BIT(EXEMPT_ESTABLISHED, EXEMPTION_ESTABLISHED) &&
		       SAME_BIT(EXEMPT_KNOWN, EXEMPTION_KNOWN) &&
		       SAME_BIT(EXEMPT_ONGOING, EXEMPTION_ONGOING),
	       "and so is rule.exempt");

static const struct rule_label *find_label(const struct config *config, const char *name)
{
	for (uint32_t i = 0; config && i < config->rule_count; i++)
		if (!strcmp(config->labels[i].name, name))
			return &config->labels[i];
	return NULL;
}

static uint16_t fresh_counters(const struct compilation *work, bool *taken)
{
	uint16_t id = 0;

	while (taken[id])
		id++;
	taken[id] = true;
	for (unsigned int cpu = 0; cpu < work->maps->cpu_count; cpu++)
		work->maps->cpus[cpu].rules[id] = (struct rule_counters){0};
	work->maps->global->sample_due_ns[id] = 0;
	return id;
}

static int compile_ledgers(struct compilation *work, const struct rule_config *kept,
			   struct rule_config *target, struct error *err)
{
	struct rule_tables *tables = &target->tables;
	uint64_t words =
		(uint64_t)TABLE_LINES(tables->table.sets) * SET_WAYS * tables->extension_words;
	int fd;

	if (!words || (kept && !target->former.table.sets)) {
		tables->extensions = kept ? kept->tables.extensions : tables->extensions;
		return 0;
	}
	fd = tables_make_array(
		work->maps, &work->tables,
		(uint32_t)howmany(words, sizeof(struct table_set) / sizeof(uint64_t)),
		&tables->extensions, err);
	return MIN(fd, 0);
}

static int compile_tables(struct compilation *work, size_t position, struct rule_config *target,
			  struct error *err)
{
	const struct rule *rule = &work->policy->rules.items[position];
	const struct rule_config *kept = work->kept[position];
	struct rule_tables *tables = &target->tables;
	bool fits;
	int code;

	tables->extension_words =
		MAX(method_ledger_words(rule), kept ? kept->tables.extension_words : 0);
	fits = kept && kept->tables.extension_words == tables->extension_words;
	if ((code = tables_keep_or_make(work->maps, &work->tables,
					fits ? &kept->tables.table : NULL,
					rule->per ? rule->max_sources : 0, &tables->table, err)))
		return code;
	if (kept && (!fits || kept->tables.table.sets != tables->table.sets)) {
		target->former = kept->tables;
		target->flags |= RULE_RESIZING;
		work->config->features |= FEATURE_RESIZE;
	}
	if (target->method == METHOD_CONNECTIONS &&
	    (code = tables_keep_or_make(work->maps, &work->tables, kept ? &kept->connections : NULL,
					work->policy->max_flows, &target->connections, err)))
		return code;
	code = compile_ledgers(work, kept, target, err);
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
		.lengths = {(uint8_t)rule->prefix_length[FAMILY_IPV4],
			    (uint8_t)rule->prefix_length[FAMILY_IPV6]},
	};
	target->flags |= RULE_BANS;
	work->config->features |= FEATURE_BANS | (target->ban.wide ? FEATURE_WIDE_BANS : 0);
	if (target->ban.wide)
		rule_set_add(&work->config->with_wide_bans, index);
	return tables_keep_or_make(work->maps, &work->tables, kept ? &kept->ban.strikes : NULL,
				   rule->max_sources, &target->ban.strikes, err);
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
	target->flags |= RULE_METERED;
	work->config->features |= FEATURE_HEAVY_KEYS;
	return tables_keep_or_make(work->maps, &work->tables,
				   kept ? &kept->share.usage_counts : NULL, rule->max_sources,
				   &target->share.usage_counts, err);
}

static void compile_action(const struct compilation *work, const struct rule *rule,
			   struct rule_config *target)
{
	static const struct {
		enum excess excess;
		uint64_t feature;
	} actions[] = {
		[ACTION_DROP] = {EXCESS_DROP, 0},
		[ACTION_COUNT] = {EXCESS_COUNT, 0},
		[ACTION_REJECT] = {EXCESS_REJECT, FEATURE_REJECT},
		[ACTION_MARK] = {EXCESS_MARK, FEATURE_MARK},
	};
	struct config *config = work->config;
	unsigned int index = (unsigned int)(target - config->rules);
	bool needs_skb = actions[rule->action].feature ||
			 (target->method == METHOD_LEAKY && rule->action != ACTION_COUNT);

	target->excess = (uint8_t)actions[rule->action].excess;
	target->mark = rule->mark;
	target->mark_mask = rule->mark_mask;
	config->features |= actions[rule->action].feature;
	if (needs_skb && rule->direction == RULE_IN && !work->replay) {
		rule_set_add(&config->handed_over, index);
		config->features |= FEATURE_HANDOVER;
	}
	/* The answers to an outbound rule come in; see may_be_own_answer(). */
	if (rule->action == ACTION_REJECT && !work->replay)
		config->features |= FEATURE_HANDOVER;
	if (target->method == METHOD_CONNECTIONS)
		rule_set_add(&config->of_connections, index);
	target->paused_until_ns = compile_pause_ns(work, rule->name);
	if (target->paused_until_ns) {
		target->flags |= EXTRA_PAUSED;
		config->features |= FEATURE_PAUSES;
	}
}

static void compile_rule(const struct compilation *work, const struct rule *rule,
			 struct rule_config *target)
{
	__u64 *features = &work->config->features;

	target->identity = (uint32_t)name_hash(rule->name);
	target->direction = rule->direction == RULE_IN ? INBOUND : OUTBOUND;
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		target->key_masks[family] = prefix_mask(rule->prefix_length[family]);
	target->key_parts = (uint8_t)rule->per;
	*features |= (rule->per & (PER_PORT | PER_SOURCE_PORT) ? FEATURE_PORT_KEYS : 0) |
		     (rule->per & PER_INTERFACE ? FEATURE_INTERFACES : 0);
	target->counts_bytes = rule->rate.unit == UNIT_BYTES;
	*features |= method_compile(rule, target);
	compile_action(work, rule, target);
	target->exemptions = (uint8_t)rule->exempt;
	*features |=
		(rule->exempt & EXEMPT_REPLIES ? FEATURE_REPLIES : 0) |
		(rule->exempt & (EXEMPT_ESTABLISHED | EXEMPT_KNOWN) ? FEATURE_ESTABLISHED : 0) |
		(rule->exempt & EXEMPT_KNOWN ? FEATURE_KNOWN : 0) |
		(rule->exempt & EXEMPT_ONGOING ? FEATURE_ONGOING : 0);
	if (rule->direction == RULE_OUT)
		*features |= FEATURE_OUTBOUND;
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
		if (old && old->shape == config->labels[i].shape)
			work->kept[i] = &previous->rules[old->index];
		if (!(code = compile_tables(work, i, target, err)) &&
		    !(code = compile_share(work, i, target, err)))
			code = compile_ban(work, i, target, err);
	}
	config->features |= (config->rule_count > 1 ? FEATURE_SEVERAL_RULES : 0) |
			    (config->rule_count > 16 ? FEATURE_OVER_16_RULES : 0) |
			    (config->rule_count > 64 ? FEATURE_OVER_64_RULES : 0);
	return code;
}
