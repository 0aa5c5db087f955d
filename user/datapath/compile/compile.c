#include "datapath/compile/compile.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>

#include "base/clock.h"
#include "datapath/compile/classify.h"
#include "datapath/compile/features.h"
#include "datapath/maps/ports.h"
#include "datapath/maps/timestamps.h"
#include "policy/challenge.h"

#define FRAGMENT_KEYS 16384
#define SENDER_KEYS   16384

#define CHALLENGE_BURSTS_A_SECOND 10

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
	__u64 *known = work->maps->global->known_secret;
	int code = *known ? 0 : draw_secret(work, known, KNOWN_SECRET_WORDS, err);

	if (work->previous)
		work->config->seed = work->previous->seed;
	else if (!code)
		code = draw_secret(work, work->config->seed.words, SEED_WORDS, err);
	return code;
}

/*
 * Rules whose excess goes on to the others must see every packet, and so are asked first. Then come
 * those that are cheapest to refuse by: totals, and then keys that a flood of forged sources
 * shares. The other algorithms come last, where they can charge as they are asked.
 */
static unsigned int asking_rank(const struct compilation *work, const struct rule *rule)
{
	if (rule->action == ACTION_COUNT || rule->action == ACTION_MARK ||
	    rule->action == ACTION_CHALLENGE || compile_pause_ns(work, rule->name))
		return 0;
	if (!rule->per)
		return 1;
	if (!(rule->per & (rule->direction == INBOUND ? PER_SOURCE : PER_DESTINATION)))
		return 2;
	return algorithm_of(rule) <= ALGORITHM_FIXED_WINDOW ? 3 : 4;
}

#define ASKING_RANKS 5

static void label_rules(const struct compilation *work)
{
	const struct policy *policy = work->policy;
	struct config *config = work->config;

	for (unsigned int rank = 0; rank < ASKING_RANKS; rank++) {
		for (size_t i = 0; i < policy->rules.count; i++) {
			const struct rule *rule = &policy->rules.items[i];
			struct rule_label *label = &config->labels[i];
			AUTO_FREE char *limit = NULL;

			if (asking_rank(work, rule) != rank)
				continue;
			limit = rule_describe_limit(rule);
			snprintf(label->name, sizeof(label->name), "%s", rule->name);
			snprintf(label->limit, sizeof(label->limit), "%s", limit);
			label->shape = compile_rule_shape(rule);
			label->index = config->rule_count++;
		}
	}
}

/* The tables that belong to no rule. */
static int compile_shared_tables(struct compilation *work, struct error *err)
{
	struct config *config = work->config;
	/* The new one has no tables yet. */
	const struct config *old = work->previous ?: config;
	uint32_t flows = config->features & FEATURES_OF_EXEMPTIONS ? work->policy->max_flows : 0;
	const struct {
		const struct table_ref *old;
		struct table_ref *table;
		enum size_class usual;
		uint32_t keys;
	} tables[] = {
		{&old->fragments, &config->fragments, CLASS_KEYS, FRAGMENT_KEYS},
		{&old->senders, &config->senders, CLASS_OTHER, SENDER_KEYS},
		{&old->flows, &config->flows, CLASS_FLOWS, FLOW_KEYS_EACH * flows},
		{&old->syns, &config->syns, CLASS_OTHER,
		 config->features & FEATURE_CHALLENGE ? SYN_MEMORY_KEYS : 0},
		{&old->known, &config->known, CLASS_KNOWN,
		 config->features & FEATURE_KNOWN ? KNOWN_KEYS_EACH * flows : 0},
	};
	int code = 0;

	for (size_t i = 0; i < ARRAY_SIZE(tables) && !code; i++)
		if (tables[i].keys)
			code = tables_keep_or_make(work->maps, &work->tables, tables[i].usual,
						   tables[i].old, tables[i].keys, tables[i].table,
						   err);
	return code;
}

int compile(struct compilation *work, struct error *err)
{
	struct config *config = work->config;
	int code;

	/* Two range maps take turns, so that the one in force is never touched. */
	config->range_map = work->previous && !work->previous->range_map;
	work->range_map = (struct range_map){.id = (uint16_t)config->range_map,
					     .inline_pages = config->pages};
	config->features = features_of(work->policy, work->previous, work->replay);
	label_rules(work);
	ports_of_clients(work->policy, !work->replay, config);

	config->max_flows = work->policy->max_flows;
	config->challenge_rate = challenge_rate_of(work->policy);
	config->challenge_burst = MAX(config->challenge_rate / CHALLENGE_BURSTS_A_SECOND, 1);
	config->known_ticks = work->policy->known_for_ns >> FLOW_TICK_SHIFT;

	if ((code = choose_seed(work, err)) || (code = compile_runtime(work, err)) ||
	    (code = classify(work->policy, config, &work->range_map, err)) ||
	    (code = compile_rules(work, err)))
		return code;
	return compile_shared_tables(work, err);
}

void compile_limits(struct compilation *work, struct moment now)
{
	struct config *config = work->config;

	for (size_t i = 0; i < work->policy->rules.count; i++) {
		const struct rule *rule = &work->policy->rules.items[i];
		struct rule_config *target = &config->rules[config->labels[i].index];

		target->limit = limit_plan(&(struct allowance){rule->rate, rule->burst, rule},
					   work->kept[i] ? &work->kept[i]->limit : NULL, now);
		target->sweep_period_ns = limit_sweep_period_ns(&target->limit);
		if (target->algorithm == ALGORITHM_CONNECTIONS)
			target->sweep_period_ns = CELL_SWEEP_PERIOD_NS;
		if (target->flags & RULE_FLEET && !rule->per)
			target->limit = work->kept[i] ? work->kept[i]->limit
						      : (struct limit){.max_debt = MAX_DEBT_MARGIN,
								       .flags = LIMIT_FLEET_SHARE};
		target->needs_sweep = (uint32_t)limit_needs_trimming(&target->limit);
		overrides_start(&work->overrides[i], target, now);
	}
}

void compilation_free(struct compilation *work)
{
	tables_discard(&work->tables);
	free(work->range_map.pages.items);
	range_maps_free(&work->own_range_maps);
	for (size_t i = 0; i < MAX_RULES; i++)
		override_plan_free(&work->overrides[i]);
}
