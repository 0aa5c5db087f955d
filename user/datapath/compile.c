#include "datapath/compile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/clock.h"
#include "datapath/classify.h"
#include "datapath/method.h"
#include "datapath/ports.h"
#include "datapath/stamps.h"
#include "weir/note.h"

#define FRAGMENT_KEYS 8192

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

static const struct rule token_bucket;
static const struct allowance essential_allowance = {
	{UNIT_PACKETS, 100, NS_PER_SECOND, 1, false}, 200, &token_bucket};
static const struct allowance rejections_allowance = {
	{UNIT_PACKETS, 200, NS_PER_SECOND, 1, false}, 50, &token_bucket};

static int draw_secret(const struct compilation *work, __u64 *words, size_t count,
		       struct error *err)
{
	for (uint64_t i = 0; work->replay && i < count; i++)
		words[i] = hash_finish(hash_finish(i + count));
	if (!work->replay && getrandom(words, count * sizeof(*words), 0) < 0)
		return error_system(err, -errno, "cannot draw a hash seed");
	return 0;
}

static int choose_seed(const struct compilation *work, struct error *err)
{
	__u64 *known = work->maps->shared->known_secret;
	int code = *known ? 0 : draw_secret(work, known, KNOWN_SECRET_WORDS, err);

	if (work->previous)
		work->config->seed = work->previous->seed;
	else if (!code)
		code = draw_secret(work, work->config->seed.words, SEED_WORDS, err);
	return code;
}

/* The packet path names the first rule that refuses, and those that only count must see all. */
static unsigned int judging_rank(const struct compilation *work, const struct rule *rule)
{
	if (rule->action == ACTION_COUNT || rule->action == ACTION_MARK ||
	    compile_pause_ns(work, rule->name))
		return 0;
	return rule->per ? 2 : 1;
}

#define JUDGING_RANKS 3

static uint32_t rule_shape(const struct rule *rule)
{
	bool by_address = rule->per & (PER_SOURCE | PER_DESTINATION);
	enum method method = method_of(rule);
	const uint64_t parts[] = {
		rule->per,
		rule->algorithm,
		method,
		rule->rate.unit,
		rule->direction,
		rule->per ? 0 : rule->scope,
		by_address ? rule->prefix_length[FAMILY_IPV4] : 0,
		by_address ? rule->prefix_length[FAMILY_IPV6] : 0,
		method == METHOD_WINDOW ? rule->slots : 0,
		method == METHOD_CONNECTIONS ? rule->idle_timeout_ns : 0,
	};
	uint64_t shape = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		shape = hash_finish(shape + parts[i] + 1);
	return (uint32_t)shape;
}

static void label_rules(const struct compilation *work)
{
	const struct policy *policy = work->policy;
	struct config *config = work->config;
	for (unsigned int rank = 0; rank < JUDGING_RANKS; rank++) {
		for (size_t i = 0; i < policy->rules.count; i++) {
			const struct rule *rule = &policy->rules.items[i];
			struct rule_label *label = &config->labels[i];
			AUTO_FREE char *limit = NULL;

			if (judging_rank(work, rule) != rank)
				continue;
			limit = rule_describe_limit(rule);
			snprintf(label->name, sizeof(label->name), "%s", rule->name);
			snprintf(label->limit, sizeof(label->limit), "%s", limit);
			label->shape = rule_shape(rule);
			label->index = config->rule_count++;
		}
	}
}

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
	for (unsigned int core = 0; core < work->maps->core_count; core++)
		work->maps->cores[core].rules[id] = (struct rule_counters){0};
	work->maps->shared->sample_due_ns[id] = 0;
	return id;
}

static int compile_ledgers(struct compilation *work, const struct rule_config *kept,
			   struct rule_config *target, struct error *err)
{
	struct store *store = &target->store;
	uint64_t words = (uint64_t)TABLE_LINES(store->table.sets) * SET_WAYS * store->ledger_words;
	int fd;

	if (!words || (kept && !target->former.table.sets)) {
		store->ledgers = kept ? kept->store.ledgers : store->ledgers;
		return 0;
	}
	fd = tables_make_array(work->maps, &work->tables,
			       (uint32_t)howmany(words, sizeof(struct set) / sizeof(uint64_t)),
			       &store->ledgers, err);
	return MIN(fd, 0);
}

static int compile_store(struct compilation *work, size_t position, struct rule_config *target,
			 struct error *err)
{
	const struct rule *rule = &work->policy->rules.items[position];
	const struct rule_config *kept = work->kept[position];
	struct store *store = &target->store;
	bool fits;
	int code;

	store->ledger_words = MAX(method_ledger_words(rule), kept ? kept->store.ledger_words : 0);
	fits = kept && kept->store.ledger_words == store->ledger_words;
	if ((code = tables_keep_or_make(work->maps, &work->tables, fits ? &kept->store.table : NULL,
					rule->per ? rule->max_sources : 0, &store->table, err)))
		return code;
	if (kept && (!fits || kept->store.table.sets != store->table.sets)) {
		target->former = kept->store;
		target->extras |= EXTRA_MOVING;
		work->config->features |= FEATURE_MOVING;
	}
	if (target->method == METHOD_CONNECTIONS &&
	    (code = tables_keep_or_make(work->maps, &work->tables, kept ? &kept->places : NULL,
					work->policy->max_flows, &target->places, err)))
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
	target->extras |= EXTRA_BANS;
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
	target->extras |= EXTRA_SHARE;
	if (!rule->per)
		return 0;
	target->extras |= EXTRA_TALLIES;
	work->config->features |= FEATURE_TALLIES;
	return tables_keep_or_make(work->maps, &work->tables, kept ? &kept->share.tallies : NULL,
				   rule->max_sources, &target->share.tallies, err);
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
		target->extras |= EXTRA_PAUSED;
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

static int compile_rules(struct compilation *work, struct error *err)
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
		if (!(code = compile_store(work, i, target, err)) &&
		    !(code = compile_share(work, i, target, err)))
			code = compile_ban(work, i, target, err);
	}
	config->features |= (config->rule_count > 1 ? FEATURE_SEVERAL_RULES : 0) |
			    (config->rule_count > 16 ? FEATURE_OVER_16_RULES : 0) |
			    (config->rule_count > 64 ? FEATURE_OVER_64_RULES : 0);
	return code;
}

/* The three share one table, in which their keys differ. */
static int compile_built_in_rules(struct compilation *work, struct error *err)
{
	struct rule_config *rules = work->config->rules, *first = &rules[RULE_ESSENTIAL_IN];
	int code = tables_keep_or_make(
		work->maps, &work->tables,
		work->previous ? &work->previous->rules[RULE_ESSENTIAL_IN].store.table : NULL, 1,
		&first->store.table, err);

	first->counters = COUNTER_IDS - 1;
	first->key_parts = KEY_SOURCE;
	first->cost_shift = PACKET_SHIFT;
	rules[RULE_UNASKED_DHCP] = *first;
	first->key_masks[FAMILY_IPV4] = first->key_masks[FAMILY_IPV6] = prefix_mask(128);
	rules[RULE_ESSENTIAL_OUT] = *first;
	rules[RULE_ESSENTIAL_OUT].key_parts = KEY_DESTINATION;
	return code;
}

static int compile_notes(struct compilation *work, struct error *err)
{
	/* A connection has a note of its own, beside that of its flow or its source. */
	uint64_t features = work->config->features;
	uint32_t notes_a_flow = features & (FEATURE_ESTABLISHED | FEATURE_ONGOING) ? 2
				: features & FEATURE_REPLIES			   ? 1
										   : 0;
	const uint32_t keys[NOTE_TABLES] = {
		[NOTES_FLOWS] = notes_a_flow * work->policy->max_flows,
		[NOTES_FRAGMENTS] = FRAGMENT_KEYS,
	};
	int code = 0;

	for (size_t i = 0; i < NOTE_TABLES && !code; i++)
		if (keys[i])
			code = tables_keep_or_make(work->maps, &work->tables,
						   work->previous ? &work->previous->notes[i]
								  : NULL,
						   keys[i], &work->config->notes[i], err);
	return code;
}

int compile(struct compilation *work, struct error *err)
{
	struct config *config = work->config;
	int code;

	/* Two books take turns, so that the one in force is never touched. */
	config->book = work->previous && !work->previous->book;
	work->book = (struct book){.id = (uint16_t)config->book, .inline_pages = config->pages};
	config->features = work->replay ? FEATURE_REPLAY : work->policy->redis ? FEATURE_FLEET : 0;
	label_rules(work);
	ports_of_clients(work->policy, !work->replay, config->client_ports);

	config->known_ticks = work->policy->known_for_ns >> NOTE_TICK_SHIFT;

	if ((code = choose_seed(work, err)) || (code = compile_orders(work, err)) ||
	    (code = classify(work->policy, config, &work->book, err)) ||
	    (code = compile_rules(work, err)) || (code = compile_built_in_rules(work, err)))
		return code;
	return compile_notes(work, err);
}

void compile_limits(struct compilation *work, struct moment now)
{
	struct config *config = work->config;

	for (size_t i = 0; i < work->policy->rules.count; i++) {
		const struct rule *rule = &work->policy->rules.items[i];
		struct rule_config *target = &config->rules[config->labels[i].index];

		target->limit = meter_plan(&(struct allowance){rule->rate, rule->burst, rule},
					   work->kept[i] ? &work->kept[i]->limit : NULL, now);
		target->sweep_period_ns = meter_sweep_period_ns(&target->limit);
		if (target->method == METHOD_CONNECTIONS)
			target->sweep_period_ns = STAMPS_OF_CELLS_PERIOD_NS;
		if (target->extras & EXTRA_SHARE && !rule->per)
			target->limit = work->kept[i] ? work->kept[i]->limit
						      : (struct limit){.horizon = HORIZON_MARGIN,
								       .flags = LIMIT_SHARED};
		target->untidy = (uint32_t)limit_needs_trimming(&target->limit);
		overrides_start(&work->overrides[i], target, now);
	}
	for (size_t i = MAX_RULES; i < RULE_CONFIGS; i++)
		config->rules[i].limit = meter_plan(
			i == RULE_REJECTIONS ? &rejections_allowance : &essential_allowance,
			work->previous ? &work->previous->rules[i].limit : NULL, now);
}

void compilation_free(struct compilation *work)
{
	tables_discard(&work->tables);
	free(work->book.pages.items);
	for (size_t i = 0; i < MAX_RULES; i++)
		override_plan_free(&work->overrides[i]);
}
