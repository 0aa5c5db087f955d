#include "datapath/compile.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "base/clock.h"
#include "datapath/classify.h"
#include "datapath/ports.h"

#define FRAGMENT_KEYS 8192

static const struct allowance essential_allowance = {
	.rate = {UNIT_PACKETS, 100, NS_PER_SECOND},
	.burst = 200,
};

static int choose_seed(const struct compilation *work, struct error *err)
{
	struct seed *seed = &work->config->seed;

	if (work->previous)
		*seed = work->previous->seed;
	else if (work->replay)
		for (uint64_t i = 0; i < SEED_WORDS; i++)
			seed->words[i] = hash_finish(hash_finish(i + 1));
	else if (getrandom(seed, sizeof(*seed), 0) != sizeof(*seed))
		return error_system(err, -errno, "cannot draw a hash seed");
	return 0;
}

/* The packet path names the first rule that refuses, and those that only count must see all. */
static unsigned int judging_rank(const struct rule *rule)
{
	if (rule->action != ACTION_DROP)
		return 0;
	return rule->per ? 2 : 1;
}

#define JUDGING_RANKS 3

static uint32_t rule_shape(const struct rule *rule)
{
	uint32_t shape =
		rule->per << 8 | rule->algorithm << 2 | rule->rate.unit << 1 | rule->direction;

	if (rule->per & (PER_SOURCE | PER_DESTINATION))
		shape |= rule->prefix_length[FAMILY_IPV4] << 24 | rule->prefix_length[FAMILY_IPV6]
									  << 16;
	return shape;
}

static void label_rules(const struct policy *policy, struct config *config)
{
	for (unsigned int rank = 0; rank < JUDGING_RANKS; rank++) {
		for (size_t i = 0; i < policy->rules.count; i++) {
			const struct rule *rule = &policy->rules.items[i];
			struct rule_label *label = &config->labels[i];
			AUTO_FREE char *limit = NULL;

			if (judging_rank(rule) != rank)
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
	return id;
}

static int keep_or_make_table(struct compilation *work, const struct table_ref *old, uint32_t keys,
			      struct table_ref *table, struct error *err)
{
	uint32_t sets = table_sets_for(keys);

	if (old && old->sets == sets) {
		*table = *old;
		return 0;
	}
	return tables_make(work->maps, &work->tables, sets, table, err);
}

static void compile_rule(const struct rule *rule, struct rule_config *target, uint32_t *features)
{
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		target->key_masks[family] = prefix_mask(rule->prefix_length[family]);
	target->key_parts = (rule->per & PER_SOURCE ? KEY_SOURCE : 0) |
			    (rule->per & PER_DESTINATION ? KEY_DESTINATION : 0);
	target->counts_bytes = rule->rate.unit == UNIT_BYTES;
	target->excess = rule->action == ACTION_DROP ? EXCESS_DROP : EXCESS_COUNT;
	if (rule->exempt & EXEMPT_REPLIES) {
		target->exemptions |= EXEMPTION_REPLY;
		*features |= FEATURE_REPLIES;
	}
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

		compile_rule(rule, target, &config->features);
		target->counters =
			old ? previous->rules[old->index].counters : fresh_counters(work, taken);
		if (old && old->shape == config->labels[i].shape)
			work->kept[i] = &previous->rules[old->index];
		code = keep_or_make_table(work, work->kept[i] ? &work->kept[i]->table : NULL,
					  rule->per ? rule->max_sources : 0, &target->table, err);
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
	int code = keep_or_make_table(
		work, work->previous ? &work->previous->rules[RULE_ESSENTIAL_IN].table : NULL, 1,
		&first->table, err);

	first->counters = COUNTER_IDS - 1;
	first->key_parts = KEY_SOURCE;
	rules[RULE_UNASKED_DHCP] = *first;
	first->key_masks[FAMILY_IPV4] = first->key_masks[FAMILY_IPV6] = prefix_mask(128);
	rules[RULE_ESSENTIAL_OUT] = *first;
	rules[RULE_ESSENTIAL_OUT].key_parts = KEY_DESTINATION;
	return code;
}

static int compile_notes(struct compilation *work, struct error *err)
{
	const uint32_t keys[NOTE_TABLES] = {
		[NOTES_FLOWS] =
			work->config->features & FEATURE_REPLIES ? work->policy->max_flows : 0,
		[NOTES_FRAGMENTS] = FRAGMENT_KEYS,
	};
	int code = 0;

	for (size_t i = 0; i < NOTE_TABLES && !code; i++)
		if (keys[i])
			code = keep_or_make_table(work,
						  work->previous ? &work->previous->notes[i] : NULL,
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
	config->features = work->replay ? FEATURE_REPLAY : 0;
	label_rules(work->policy, config);
	ports_of_clients(work->policy, !work->replay, config->client_ports);

	if ((code = choose_seed(work, err)) ||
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
		struct allowance allowance = {rule->rate, rule->burst,
					      rule->algorithm == ALGORITHM_FIXED_WINDOW};

		config->rules[config->labels[i].index].limit =
			meter_plan(&allowance, work->kept[i] ? &work->kept[i]->limit : NULL, now);
	}
	for (size_t i = MAX_RULES; i < RULE_CONFIGS; i++)
		config->rules[i].limit =
			meter_plan(&essential_allowance,
				   work->previous ? &work->previous->rules[i].limit : NULL, now);
}

void compilation_free(struct compilation *work)
{
	tables_discard(&work->tables);
	free(work->book.pages.items);
}
