/*
 * Applies the rules that match. A packet passes if all admit it, and a refused packet is charged
 * to none: so all are asked first, then charged, and a charge is taken back if a later one fails.
 */
#pragma once

#include "bucket.h"
#include "match.h"

/* Enough to outlast another core's stay at a door. After that the packet is refused. */
#define MAX_TRIES 64

enum verdict {
	VERDICT_DROP,
	VERDICT_PASS,
	VERDICT_UNDECIDED,
};

static __always_inline __u64 rule_key(const struct config *config, const struct rule_config *rule,
				      const struct endpoints *ends)
{
	enum family family = ends->family & 1;
	const struct address *mask = &rule->key_masks[family];
	const __u64 *seed = config->seed.words;
	__u64 sum = seed[SEED_FAMILY + family];

	if (rule->key_parts & KEY_SOURCE)
		sum += hash_address(seed + SEED_FIRST_ADDRESS, family,
				    ends->source.high & mask->high, ends->source.low & mask->low);
	if (rule->key_parts & KEY_DESTINATION)
		sum += hash_address(seed + SEED_SECOND_ADDRESS, family,
				    ends->destination.high & mask->high,
				    ends->destination.low & mask->low);
	return hash_finish(sum);
}

/* Where a rule keeps the level of this packet's key. `way` is NO_WAY or more if it has no slot. */
struct place {
	struct set *set;
	__u64 way;
	__u32 tag;
};

static __always_inline struct place rule_place(const struct config *config,
					       const struct rule_config *rule,
					       const struct endpoints *ends)
{
	struct place place = {0};
	__u64 hash = 0;

	if (rule->key_parts) {
		hash = rule_key(config, rule, ends);
		place.tag = hash_tag(hash);
	}
	place.set = table_set(&rule->table, hash);
	if (place.set && place.tag)
		place.way = set_find(place.set, place.tag);
	return place;
}

static __always_inline struct rule_counters *rule_counters(struct core *core,
							   const struct rule_config *rule)
{
	return &core->rules[bounded(rule->counters, COUNTER_IDS)];
}

static __always_inline enum outcome rule_try_inline(struct core *core, const struct config *config,
						    const struct rule_config *rule,
						    const struct packet *pkt,
						    struct core_clock *clock, struct charge *charge)
{
	struct place place = rule_place(config, rule, &pkt->ends);
	struct request req = {
		.limit = &rule->limit,
		.cost = rule->counts_bytes ? (__u64)pkt->bytes << BYTE_SHIFT
					   : (__u64)pkt->segments << PACKET_SHIFT,
		.clock = clock,
		.charge = charge,
	};
	enum outcome outcome;

	if (unlikely(!place.set))
		return OUTCOME_RACED;
	if (place.way >= NO_WAY)
		return bucket_open(&req, place.set, place.tag, rule_counters(core, rule));
	outcome = bucket_take(&req, &place.set->values[place.way]);
	if (outcome == OUTCOME_ADMITTED &&
	    unlikely(READ_ONCE(place.set->tags[place.way]) != place.tag))
		return OUTCOME_RACED;
	return outcome;
}

GLOBAL int rule_try(struct core *core, const struct config *config, const struct rule_config *rule,
		    struct charge *charge)
{
	if (!core || !config || !rule)
		return OUTCOME_REFUSED;
	return (int)rule_try_inline(core, config, rule, &core->packet, &core->clock, charge);
}

GLOBAL int rule_retry(struct core *core, const struct config *config,
		      const struct rule_config *rule, struct charge *charge)
{
	for (int i = 0; i < MAX_TRIES; i++) {
		int outcome = rule_try(core, config, rule, charge);

		if (outcome != OUTCOME_RACED)
			return outcome;
	}
	return OUTCOME_REFUSED;
}

/* With no `charge`, only asks. */
static __always_inline bool rule_admits(struct core *core, const struct config *config,
					const struct rule_config *rule, struct charge *charge)
{
	int outcome = rule_try(core, config, rule, charge);

	if (unlikely(outcome == OUTCOME_RACED))
		outcome = rule_retry(core, config, rule, charge);
	return outcome == OUTCOME_ADMITTED;
}

/* If another packet has been charged since, the charge stays: too few is safe, too many is not. */
GLOBAL int rule_refund(struct core *core, const struct config *config, const struct charge *charge)
{
	struct place place;

	if (!core || !config || !charge || charge->outcome != OUTCOME_ADMITTED)
		return 0;
	place = rule_place(config, &config->rules[charge->rule % MAX_RULES], &core->packet.ends);
	if (place.set && place.way < NO_WAY)
		__sync_val_compare_and_swap(&place.set->values[place.way], charge->after,
					    charge->before);
	return 0;
}

static __always_inline bool rule_spares(const struct rule_config *rule, const struct packet *pkt)
{
	return rule->exemptions & pkt->exemptions;
}

/* Counts the refusal, and says what becomes of the packet. */
static __always_inline enum verdict rule_limit(struct core *core, const struct rule_config *rule)
{
	count_packet(&rule_counters(core, rule)->limited, &core->packet);
	return rule->excess == EXCESS_DROP ? VERDICT_DROP : VERDICT_PASS;
}

static __always_inline void rule_pass(struct core *core, const struct rule_config *rule)
{
	struct rule_counters *counters = rule_counters(core, rule);

	count_packet(&counters->passed, &core->packet);
	if (unlikely(rule_spares(rule, &core->packet)))
		count_packet(&counters->exempt, &core->packet);
}

static __always_inline enum verdict rules_admit_one(struct core *core, const struct config *config,
						    const struct rule_config *rule)
{
	if (likely(!rule_spares(rule, &core->packet))) {
		int outcome = (int)rule_try_inline(core, config, rule, &core->packet, &core->clock,
						   &core->charges[0]);

		if (unlikely(outcome == OUTCOME_RACED))
			outcome = rule_retry(core, config, rule, &core->charges[0]);
		if (outcome != OUTCOME_ADMITTED)
			return rule_limit(core, rule);
	}
	rule_pass(core, rule);
	return VERDICT_PASS;
}

/* Asks each rule of core->matching but the last, whose charge comes first. -1 drops the packet. */
GLOBAL int rules_ask(struct core *core, const struct config *config)
{
	if (!core || !config)
		return -1;
	for (int count = 0; count < rules_at_most(); count++) {
		struct charge *charge = &core->charges[count];
		__u32 index = rule_set_pop(&core->matching);
		const struct rule_config *rule = &config->rules[index];
		bool last = rule_set_is_empty(&core->matching);

		charge->rule = (__u16)index;
		charge->outcome = OUTCOME_ADMITTED;
		if (rule_spares(rule, &core->packet)) {
			charge->outcome = OUTCOME_SPARED;
		} else if (!last && !rule_admits(core, config, rule, NULL)) {
			if (rule_limit(core, rule) == VERDICT_DROP)
				return -1;
			charge->outcome = OUTCOME_REFUSED;
		}
		if (last)
			return count + 1;
	}
	return -1;
}

GLOBAL int rules_refund(struct core *core, const struct config *config, int first, int count)
{
	if (!core)
		return 0;
	for (int i = 0; i < rules_at_most() && i < count; i++)
		if (i >= first)
			rule_refund(core, config, &core->charges[i]);
	return 0;
}

/* Backwards, so that totals, where races are likeliest and refunds fail, are charged last. */
GLOBAL int rules_charge(struct core *core, const struct config *config, int count)
{
	if (!core || !config)
		return VERDICT_DROP;
	for (int done = 0; done < rules_at_most() && done < count; done++) {
		struct charge *charge =
			&core->charges[bounded((__u32)(count - 1 - done), MAX_RULES)];
		const struct rule_config *rule = &config->rules[charge->rule % MAX_RULES];

		if (charge->outcome != OUTCOME_ADMITTED || rule_admits(core, config, rule, charge))
			continue;
		charge->outcome = OUTCOME_REFUSED;
		if (rule_limit(core, rule) == VERDICT_DROP) {
			if (done)
				rules_refund(core, config, count - done, count);
			return VERDICT_DROP;
		}
	}
	for (int i = 0; i < rules_at_most() && i < count; i++)
		if (core->charges[i].outcome != OUTCOME_REFUSED)
			rule_pass(core, &config->rules[core->charges[i].rule % MAX_RULES]);
	return VERDICT_PASS;
}

static __always_inline enum verdict rules_admit(struct core *core, const struct config *config,
						enum direction direction)
{
	struct rule_set matching = rules_matching(config, &core->packet, direction);
	int count;

	if (rule_set_is_empty(&matching))
		return VERDICT_PASS;
	if (!HAS(FEATURE_SEVERAL_RULES))
		return rules_admit_one(core, config, &config->rules[0]);
	if (rule_set_is_single(&matching))
		return rules_admit_one(core, config, &config->rules[rule_set_pop(&matching)]);

	core->matching = matching;
	count = rules_ask(core, config);
	if (count < 0)
		return VERDICT_DROP;
	return rules_charge(core, config, count) == VERDICT_PASS ? VERDICT_PASS : VERDICT_DROP;
}
