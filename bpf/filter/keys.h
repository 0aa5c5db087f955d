/*
 * One packet before one rule's limit, in two steps. key_ask() finds the key's TAT, or a slot for a
 * new key, and writes into the check what charging would store. key_charge() stores that, once all
 * rules have been asked. If it fails, mostly since another CPU has come between them, both are done
 * again.
 */
#pragma once

#include "filter/adaptive.h"
#include "filter/algorithms.h"
#include "filter/misses.h"

/* Flips a bit of a key's tag, and gives a total the second slot of its line. */
#define SECOND_ALLOWANCE (1ull << TAG_SHIFT | 1)

INLINE struct lookup key_find(const struct rule_config *rule, __u64 hash)
{
	if (!rule->key_parts)
		return (struct lookup){.set = table_line(&rule->tables.table, CLASS_SMALL, 0),
				       .way = HAS(FEATURE_CHALLENGE) ? hash & 1 : 0};
	return table_find(&rule->tables.table, CLASS_KEYS, hash);
}

INLINE const struct limit *check_limit(const struct rule_config *rule, const struct check *check)
{
	if (HAS(FEATURE_FLEET) && check->override & OVERRIDE_ROLLED)
		return &rule->share.next;
	return HAS(FEATURE_OVERRIDES) ? override_limit(rule, OVERRIDE_ID(check->override))
				      : &rule->limit;
}

INLINE __u32 packet_amount(const struct rule_config *rule, const struct packet *pkt)
{
	return pkt->charges[bounded(rule->basis, BASIS_COUNT)];
}

INLINE bool has_other_algorithm(const struct rule_config *rule)
{
	return HAS(FEATURES_OF_ALGORITHMS) && !rule_is_bucket(rule);
}

/*
 * Adds a packet to its key's weight. `tat` is what it has stored, or 0. An estimate means that the
 * bucket was full, so that the key would lose nothing with its slot. A total cannot lose it.
 */
INLINE void key_count_packet(struct cpu_state *cpu, const struct rule_config *rule,
			     struct table_set *set, __u64 way, __u64 tat)
{
	if (!(tat & TAT_ESTIMATED) && rule->key_parts)
		weight_count_packet(cpu, set, way);
}

INLINE enum check_state key_ask_other_algorithm(struct cpu_state *cpu, struct request *req,
						struct slot_snapshot slot, struct lookup at)
{
	int outcome;

	slot.cost = req->cost;
	slot.charging = req->charging;
	cpu->slot = slot;
	req->check->kind = CHARGE_ASK_AGAIN;
	outcome = other_algorithm_take(cpu, req->rule, req->limit, req->tat, req->check);
	if (outcome == OUTCOME_RETRY || (outcome == OUTCOME_ADMITTED && !req->charging))
		return outcome == OUTCOME_RETRY ? CHECK_PENDING : CHECK_ASKED;
	if (!req->check->is_charged_later)
		key_count_packet(cpu, req->rule, at.set, at.way, 0);
	return outcome == OUTCOME_ADMITTED ? CHECK_CHARGED : CHECK_REFUSED;
}

INLINE enum check_state key_ask_slot(struct cpu_state *cpu, struct request *req, struct lookup at)
{
	struct slot_snapshot slot = slot_read(&req->rule->tables, at.set, at.line, at.way);
	struct check *check = req->check;

	if (unlikely(slot.tag != at.tag))
		return CHECK_PENDING;
	if (HAS(FEATURE_OVERRIDES) && unlikely(slot.override_id != OVERRIDE_ID(check->override))) {
		cpu->slot = slot;
		slot_convert(req->rule, &cpu->slot, OVERRIDE_ID(check->override));
		return CHECK_PENDING;
	}
	req->tat = &at.set->values[at.way];
	check->before = req->seen = slot.tat;
	if (has_other_algorithm(req->rule))
		return key_ask_other_algorithm(cpu, req, slot, at);
	check->line = at.line;
	check->way = (__u8)at.way;
	if (signatures_of_rule(cpu, req->rule))
		req->reserve = req->limit->burst / 2;
	if (bucket_decide(req, &cpu->clock) == OUTCOME_REFUSED) {
		tat_mark_refused(req);
		key_count_packet(cpu, req->rule, at.set, at.way, 0);
		return CHECK_REFUSED;
	}
	check->after = req->next;
	check->most = req->now_tokens + req->limit->burst;
	check->kind = token_bucket_may_add(req) ? CHARGE_ADD : CHARGE_SWAP;
	return CHECK_ASKED;
}

/* Sets check->after to the TAT of a key that has used nothing but the request's cost. */
INLINE void key_start(struct cpu_state *cpu, struct request *req)
{
	struct check *check = req->check;

	check->before = req->seen = tat_moved(req->rule, 0, req->now_tokens);
	check->is_charged_later = false;
	if (!has_other_algorithm(req->rule)) {
		bucket_decide(req, &cpu->clock);
		check->after = req->next;
		return;
	}
	cpu->slot = (struct slot_snapshot){
		.tat = req->seen, .number = NO_SLOT, .cost = req->cost, .charging = true};
	check->is_charged_later = other_algorithm_take(cpu, req->rule, req->limit, &cpu->slot.tat,
						       check) == OUTCOME_RETRY;
	check->after = cpu->slot.tat;
}

/* The cost of a key's untracked packets, if they have earned it the victim's slot; else 0. */
GLOBAL __u64 key_earns_slot(struct cpu_state *cpu, const struct rule_config *rule,
			    const struct limit *limit, const struct check *check)
{
	struct misses misses;
	__u64 missed, cost;

	if (!cpu || !rule || !limit || !check)
		return 0;
	misses = misses_find(cpu, rule, check->hash);
	missed = (__u64)(__u32)misses.word << rule->cost_shift;
	cost = (__u64)packet_amount(rule, &cpu->packet) << rule->cost_shift;
	return misses_packets(misses) >> check->weight || !limit_admits(limit, missed, cost)
		       ? missed
		       : 0;
}

/* Moves a new key's TAT back, as if its untracked packets had all come when the epoch began. */
GLOBAL int key_backdate(const struct rule_config *rule, const struct limit *limit,
			struct check *check, __u64 now_ns)
{
	__u64 epoch_ns = now_ns >> WEIGHT_EPOCH_SHIFT << WEIGHT_EPOCH_SHIFT;

	if (!rule || !limit || !check)
		return 0;
	check->after -= (token_clock(limit, now_ns) - token_clock(limit, epoch_ns)) &
			~(rule->tat_bits | TAT_FLAGS);
	check->is_charged_later = true;
	return 0;
}

INLINE enum check_state key_ask_new(struct cpu_state *cpu, struct request *req, struct lookup at,
				    struct table_set **set)
{
	const struct rule_config *rule = req->rule;
	struct occupancy of = {.rule = rule, .now_ns = req->now_ns};
	struct check *check = req->check;
	struct eviction choice;
	__u64 missed;

	if (!req->limit->burst)
		return CHECK_REFUSED;
	check->header = at.header;
	of.range = live_range(rule, &rule->limit,
			      HAS(FEATURE_OVERRIDES) && OVERRIDE_ID(check->override)
				      ? token_clock(&rule->limit, req->now_ns)
				      : req->now_tokens);
	choice = eviction_choose(&of, at, cpu_random(cpu));
	if (unlikely(!choice.victim.set))
		return CHECK_PENDING;
	*set = choice.victim.set;
	check->line = choice.victim.line;
	check->way = (__u8)choice.victim.way;
	check->victim = choice.victim.value;
	check->weight = (__u8)choice.weight;
	check->kind = CHARGE_INSERT + choice.is_live;
	missed = unlikely(choice.has_heavy_keys) ? key_earns_slot(cpu, rule, req->limit, check) : 0;
	if (unlikely(missed))
		req->cost = missed;
	else if (unlikely(choice.must_be_earned))
		check->kind = CHARGE_MISS;
	key_start(cpu, req);
	if (unlikely(missed))
		key_backdate(rule, req->limit, check, cpu->clock.now_ns);

	return CHECK_ASKED;
}

/* A copy, where it may lie in several maps: the verifier would walk all that follows for each. */
INLINE const struct limit *limit_at_hand(struct cpu_state *cpu, const struct rule_config *rule,
					 const struct check *check)
{
	if (!HAS(FEATURE_OVERRIDES | FEATURE_FLEET))
		return &rule->limit;
	cpu->limit = *check_limit(rule, check);
	return &cpu->limit;
}

/*
 * `charging` says that no rule is left to ask, so an algorithm may charge at once. After
 * CHECK_ASKED, `*set` is the line that the check names.
 */
INLINE enum check_state key_ask(struct cpu_state *cpu, const struct rule_config *rule,
				struct check *check, __u64 hash, bool charging,
				struct table_set **set)
{
	const struct limit *limit = limit_at_hand(cpu, rule, check);
	struct lookup at = key_find(rule, hash);
	struct request req = {.rule = rule,
			      .limit = limit,
			      .check = check,
			      .cost = (__u64)packet_amount(rule, &cpu->packet) << rule->cost_shift,
			      .charging = charging};

	if (unlikely(!at.set))
		return CHECK_UNCHARGED;
	request_set_time(&req, cpu->clock.now_ns);
	if (at.way >= SET_WAYS)
		return key_ask_new(cpu, &req, at, set);
	*set = at.set;
	at.way = bounded(at.way, SET_WAYS);
	return key_ask_slot(cpu, &req, at);
}

/* The packet passes untracked. */
GLOBAL int key_charge_miss(struct cpu_state *cpu, const struct rule_config *rule,
			   struct check *check)
{
	if (!cpu || !rule || !check)
		return true;
	misses_add(misses_find(cpu, rule, check->hash), packet_amount(rule, &cpu->packet));
	counters_at(cpu, rule->counters)->untracked++;
	check->before = check->after;
	return true;
}

INLINE bool key_charge_new(struct cpu_state *cpu, const struct rule_config *rule,
			   struct check *check, struct victim victim)
{
	struct lookup at = {.primary = victim.set,
			    .primary_line = hash_set(check->hash, rule->tables.table.sets),
			    .tag = hash_tag(check->hash),
			    .header = check->header};
	struct slot_snapshot key = {.tat = check->after, .weight = check->weight};

	if (HAS(FEATURE_OVERRIDES))
		key.override_id = OVERRIDE_ID(check->override);
	if (victim.line != at.primary_line)
		at.primary = table_line(&rule->tables.table, CLASS_KEYS, at.primary_line);
	if (unlikely(!at.primary || !eviction_apply(rule, at, victim, &key, cpu->clock.now_ns)))
		return false;
	counters_at(cpu, check->counters)->evictions += check->kind == CHARGE_EVICT;
	return !check->is_charged_later;
}

/* Such an insert charges nothing for this packet, which the key may yet refuse. */
INLINE bool key_is_inserted_at_ask(const struct check *check)
{
	return unlikely(check->is_charged_later) &&
	       (check->kind == CHARGE_INSERT || check->kind == CHARGE_EVICT);
}

/* For a check that is CHECK_ASKED. False if it must be asked again. */
INLINE bool key_charge(struct cpu_state *cpu, const struct rule_config *rule, struct check *check,
		       struct table_set *set)
{
	__u64 way;

	if (unlikely(check->kind >= CHARGE_MISS))
		return check->kind == CHARGE_MISS && key_charge_miss(cpu, rule, check);

	way = bounded(check->way, SET_WAYS);
	if (unlikely(!set))
		return true;
	if (check->kind >= CHARGE_INSERT)
		return key_charge_new(cpu, rule, check,
				      (struct victim){set, way, check->victim, check->line});
	if (check->kind == CHARGE_ADD
		    ? unlikely(!token_bucket_add(&set->values[way], check))
		    : unlikely(!compare_and_swap(&set->values[way], check->before, check->after)))
		return false;
	key_count_packet(cpu, rule, set, way, check->after);
	return true;
}

/* If another packet has been charged since, the charge stays: too few is safe, too many is not. */
GLOBAL int key_refund(const struct rule_config *rule, const struct check *check)
{
	__u64 *tat = rule && check ? lookup_value(key_find(rule, check->hash)) : NULL;

	if (tat && check)
		compare_and_swap(tat, check->after, check->before);
	return 0;
}
