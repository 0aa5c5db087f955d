/*
 * The commonest case of all: a per-source token bucket, and a packet that the cached clock settles.
 * A core keeps what that needs of the rule in one place, with the meter already read, so the table
 * is the only thing that a packet has to look up.
 */
#pragma once

#include "slots.h"

#define LANE_LIMIT_FLAGS (LIMIT_ADMITS_ON_CACHED_CLOCK | LIMIT_REFUSES_ON_CACHED_CLOCK)

static __always_inline bool lane_suits(const struct rule_config *rule)
{
	return rule->key_parts == KEY_SOURCE && rule->limit.flags == LANE_LIMIT_FLAGS &&
	       rule->limit.burst;
}

/* For core->packet and the rule of core->route. */
static __always_inline void lane_open(struct cpu_state *cpu, const struct config *config,
				      const struct rule_config *rule, __u64 stamp)
{
	enum family family = cpu->packet.tuple.family & 1;
	struct lane *lane = &cpu->lane;

	if (lane->stamp == stamp && lane->counters == rule->counters && lane->family == family)
		return;
	lane->stamp = stamp;
	lane->counters = rule->counters;
	lane->family = family;
	lane->table = rule->tables.table;
	lane->mask = rule->key_masks[family];
	lane->family_word = config->seed.words[SEED_FAMILY + family];
	__builtin_memcpy(lane->address_words, &config->seed.words[SEED_FIRST_ADDRESS],
			 sizeof(lane->address_words));
	lane->now_tokens = token_clock(&rule->limit, cpu->clock.now_ns);
	lane->burst = rule->limit.burst;
	lane->max_debt = rule->limit.max_debt;
}

/* The hash must be that of rule_key(). OUTCOME_UNSURE leaves the packet to rule_try_plain(). */
static __always_inline enum outcome lane_take(const struct lane *lane, const struct tuple *tuple)
{
	struct place place = table_find(
		&lane->table,
		hash_finish(lane->family_word + hash_address(lane->address_words, tuple->family,
							     tuple->source.high & lane->mask.high,
							     tuple->source.low & lane->mask.low)));
	struct limit limit = {
		.burst = lane->burst, .max_debt = lane->max_debt, .flags = LANE_LIMIT_FLAGS};
	struct request req = {&limit, ONE_PACKET, &BUSY_CLOCK(0), &(struct charge){0}};
	__u64 *tat;

	if (unlikely(!place.set))
		return OUTCOME_UNSURE;
	if (place.way >= NO_WAY)
		return home_may_unspill(place)
			       ? OUTCOME_UNSURE
			       : home_claim(place, &limit, lane->now_tokens,
					    rough_level(lane->now_tokens, ONE_PACKET));
	barrier_var(place.way);
	tat = &place.set->values[place.way];
	return slot_confirm(place, bucket_glance(&req, tat, READ_ONCE(*tat), lane->now_tokens));
}
