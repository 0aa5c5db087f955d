/*
 * Which slot of a rule's table a new key gets.
 *
 * A slot whose key owes nothing is free. With none free, the lightest key goes. A key's weight is
 * about log2 of the packets that it has sent lately, refused ones included and its first left out,
 * and it falls by one every two seconds. So a sender that keeps trying stays, and a forged source
 * that has fallen silent goes, however much it owes.
 *
 * A new key draws a way at random, and takes it at once if its weight is 0. Else it gets the
 * lightest slot only when it has itself sent as much, or its whole burst; until then its packets
 * pass untracked, and misses.h counts them. So sources that send one packet each never push out one
 * that keeps sending, and a set's last light slot changes hands no faster than any other.
 */
#pragma once

#include "filter/overrides.h"

#define WEIGHT_EPOCH_SHIFT 31 /* 2.1 s */
#define MAX_WEIGHT	   7

/* The ways of a primary set and then those of its overflow set, side by side. */
#define OVERFLOW_SHIFT (SET_WAYS * WAY_BITS)
#define BOTH_SETS_WAYS (ALL_WAYS | ALL_WAYS << OVERFLOW_SHIFT)

INLINE __u32 weight_epoch(__u64 now_ns)
{
	return (__u32)(now_ns >> WEIGHT_EPOCH_SHIFT << SET_EPOCH_SHIFT) & SET_EPOCH;
}

/* The weights in a header, as of now. A CPU with a newer clock may be one epoch ahead. */
INLINE __u64 weights_now(__u32 header, __u64 now_ns)
{
	__u64 age = ((weight_epoch(now_ns) - (header & SET_EPOCH)) & SET_EPOCH) >> SET_EPOCH_SHIFT;
	__u64 less, stays;

	if (likely(!age) || age == SET_EPOCH >> SET_EPOCH_SHIFT)
		return header & SET_WEIGHTS;
	/* The bit above each weight shows whether the subtraction borrowed. */
	less = ((header & SET_WEIGHTS) | ALL_WAYS << 3) -
	       (age < MAX_WEIGHT ? age : MAX_WEIGHT) * ALL_WAYS;
	stays = less >> 3 & ALL_WAYS;
	return less & stays * MAX_WEIGHT;
}

INLINE __u64 way_weight(__u64 weights, __u64 way)
{
	return weights >> way * WAY_BITS & MAX_WEIGHT;
}

/* A lost race is no matter: weights are only estimates. */
INLINE void weight_add(struct table_set *set, __u32 header, __u64 way, __u64 more, __u64 now_ns)
{
	__u64 weights = weights_now(header, now_ns);

	if (!(header & SET_LOCKED) && way_weight(weights, way) + more <= MAX_WEIGHT)
		__sync_val_compare_and_swap(&set->header, header,
					    (header & ~(SET_EPOCH | SET_WEIGHTS)) |
						    weight_epoch(now_ns) |
						    (__u32)(weights + (more << way * WAY_BITS)));
}

/* One packet in 2^weight adds to the weight, so a flood seldom writes. */
INLINE void weight_count_packet(struct cpu_state *cpu, struct table_set *set, __u64 way)
{
	__u32 header = READ_ONCE(set->header);
	__u64 weight = way_weight(weights_now(header, cpu->clock.now_ns), way);

	if (weight < MAX_WEIGHT && !((__u64)cpu_random(cpu) << weight >> 32))
		weight_add(set, header, way, 1, cpu->clock.now_ns);
}

INLINE __u64 ways_as_light_as(__u64 weights, __u64 most)
{
	return ((8 + most) * BOTH_SETS_WAYS - weights) >> 3 & BOTH_SETS_WAYS;
}

/* The least weight in both sets. */
GLOBAL __u64 weights_least(__u64 weights)
{
	__u64 least = 0;

	for (__u64 weight = 0; weight < MAX_WEIGHT; weight++)
		least -= sign_mask(ways_as_light_as(weights, weight) - 1);
	return least;
}

/* The first of these ways of one set, going round from `first`. */
INLINE __u64 ways_pick(__u64 ways, __u64 first)
{
	__u64 later = ways & ~0ull << first * WAY_BITS;

	ways &= later | sign_mask(later - 1);
	return bounded(ways_count((ways - 1) & ~ways), SET_WAYS);
}

/* The TATs that keep their slot: from `first` on, halved so that one subtraction compares. */
struct live_range {
	__u64 first;
	__u64 half_span;
};

INLINE struct live_range live_range(const struct rule_config *rule, const struct limit *limit,
				    __u64 now_tokens)
{
	__u64 linger = 0;

	if (HAS(FEATURES_OF_ALGORITHMS) && rule->linger_ns)
		linger = limit_tokens_in(limit, rule->linger_ns);
	/* A slot that was never used holds 0, which is where a new token clock starts. */
	if (HAS(FEATURES_OF_ALGORITHMS) && linger > now_tokens)
		linger = now_tokens;
	return (struct live_range){now_tokens - linger + TAT_FLAGS + 1,
				   (limit->max_debt + linger) / 2};
}

/* All ones, or 0. */
INLINE __u64 tat_is_live(struct live_range range, __u64 tat)
{
	return sign_mask((tat - range.first) / 2 - range.half_span);
}

/* The same for a slot that may belong to an override. */
GLOBAL __u64 override_slot_is_live(const struct rule_config *rule, __u32 slot, __u64 tat,
				   __u64 now_ns)
{
	const struct limit *limit;
	const __u16 *id;

	if (!rule)
		return false;
	id = override_id_at(&rule->tables, slot);
	limit = override_limit(rule, id ? *id : 0);
	return tat_is_live(live_range(rule, limit, token_clock(limit, now_ns)), tat);
}

/* What the choice of a slot goes by. */
struct occupancy {
	const struct rule_config *rule;
	struct live_range range; /* by the rule's own limit */
	__u64 now_ns;
};

INLINE __u64 ways_in_range(const struct table_set *set, struct live_range range)
{
	__u64 ways = 0;

	FOR_EACH_WAY(i, {
		ways |= tat_is_live(range, READ_ONCE(set->values[i])) & 1ull << i * WAY_BITS;
		opaque(ways);
	});
	return ways;
}

INLINE __u64 ways_free(const struct occupancy *of, const struct table_set *set, __u32 line)
{
	__u64 live = 0;

	if (unlikely(set_has_overrides(set))) {
		for (__u64 way = 0; way < SET_WAYS; way++)
			live |= (override_slot_is_live(of->rule, line * SET_WAYS + (__u32)way,
						       READ_ONCE(set->values[way]), of->now_ns) &
				 1ull)
				<< way * WAY_BITS;
		return live ^ ALL_WAYS;
	}
	return ways_in_range(set, of->range) ^ ALL_WAYS;
}

/*
 * The weights of both sets. A key that has completed a handshake cannot be forged, so it counts as
 * heaviest, unless all ten keys have.
 */
INLINE __u64 weights_of_both(const struct occupancy *of, struct lookup at)
{
	__u64 weights = weights_now(at.header, of->now_ns) |
			weights_now(READ_ONCE(at.set->header), of->now_ns) << OVERFLOW_SHIFT;
	struct live_range range = {of->range.first + of->rule->proof_tokens, of->range.half_span};
	__u64 proven;

	if (!HAS(FEATURE_CONNECTIONS) || !of->rule->proof_tokens)
		return weights;
	proven = ways_in_range(at.primary, range) | ways_in_range(at.set, range) << OVERFLOW_SHIFT;
	return weights | (proven * MAX_WEIGHT & sign_mask(proven - BOTH_SETS_WAYS));
}

struct eviction {
	struct victim victim; /* with no `set` after a race */
	__u64 weight;
	bool is_live;
	bool has_heavy_keys; /* so that the new key may have missed before */
	bool must_be_earned;
};

/* For a key that was not found. */
INLINE struct eviction eviction_choose(const struct occupancy *of, struct lookup at, __u32 random)
{
	struct eviction choice = {.victim = {.set = at.primary, .line = at.primary_line}};
	struct victim *victim = &choice.victim;
	__u64 ways = ways_free(of, at.primary, at.primary_line), weights, drawn;

	if (!ways)
		ways = ways_free(of, at.set, at.line) << OVERFLOW_SHIFT;
	if (!ways) {
		choice.is_live = true;
		weights = weights_of_both(of, at);
		ways = ways_as_light_as(weights, 0);
		if (unlikely(!ways)) {
			choice.weight = weights_least(weights);
			ways = ways_as_light_as(weights, choice.weight);
		}
	}
	if (!(ways & ALL_WAYS)) {
		*victim = (struct victim){.set = at.set, .line = at.line};
		ways >>= OVERFLOW_SHIFT;
	}
	drawn = (__u64)random * SET_WAYS >> 32;
	victim->way = ways_pick(ways & ALL_WAYS, drawn);
	choice.has_heavy_keys = choice.is_live && (choice.weight || ~ways & ALL_WAYS);
	choice.must_be_earned = choice.is_live && (choice.weight || victim->way != drawn);
	victim->value = READ_ONCE(victim->set->values[victim->way]);
	/* The key of a free slot may have come back since. */
	if (!choice.is_live &&
	    unlikely(set_has_overrides(victim->set)
			     ? override_slot_is_live(of->rule,
						     victim->line * SET_WAYS + (__u32)victim->way,
						     victim->value, of->now_ns)
			     : tat_is_live(of->range, victim->value)))
		victim->set = NULL;
	return choice;
}

/* Gives the victim's slot to `key`, and sets its number. False after a race. */
INLINE bool eviction_apply(const struct rule_config *rule, struct lookup at, struct victim victim,
			   struct slot_snapshot *key, __u64 now_ns)
{
	struct entry entry = {.value = key->tat, .override_id = (__u16)key->override_id};

	key->number = victim.line * SET_WAYS + (__u32)victim.way;
	if (HAS(FEATURE_OVERRIDES) && (key->override_id || set_has_overrides(victim.set)))
		entry.override_id_at = override_id_at(&rule->tables, key->number);
	if (!table_insert(at, victim, entry))
		return false;
	if (unlikely(key->weight))
		weight_add(victim.set, READ_ONCE(victim.set->header), victim.way, key->weight,
			   now_ns);
	return true;
}
