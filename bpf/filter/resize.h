/*
 * After a change of max-sources, a rule's keys migrate to its new table. A packet brings its own
 * key over, while the maintenance program goes through all the others.
 */
#pragma once

#include "filter/keys.h"

/*
 * Gives a slot to a key that comes with its TAT, unless it has one or all are heavier. With
 * OUTCOME_ADMITTED it sets key->number.
 */
INLINE enum take_outcome key_adopt(const struct rule_config *rule, __u64 hash,
				   struct slot_snapshot *key)
{
	struct occupancy of = {.rule = rule, .now_ns = clock_exact_ns()};
	struct eviction choice;
	struct lookup at;

	at = table_find(&rule->tables.table, CLASS_KEYS, hash);
	if (!at.set || !at.primary || at.way < SET_WAYS)
		return OUTCOME_REFUSED;
	of.range = live_range(rule, &rule->limit, token_clock(&rule->limit, of.now_ns));
	choice = eviction_choose(&of, at, (__u32)hash_finish(of.now_ns + hash));
	if (choice.weight > key->weight)
		return OUTCOME_REFUSED;
	return choice.victim.set && eviction_apply(rule, at, choice.victim, key, of.now_ns)
		       ? OUTCOME_ADMITTED
		       : OUTCOME_RETRY;
}

/* Reads a key that is only in the former table, and still owes. Returns an enum take_outcome. */
GLOBAL int former_key_read(const struct rule_config *rule, __u64 hash, struct slot_snapshot *key)
{
	__u64 now_ns = clock_exact_ns();
	const struct limit *limit;
	struct lookup at;

	if (!rule || !key || lookup_value(table_find(&rule->tables.table, CLASS_KEYS, hash)))
		return OUTCOME_REFUSED;
	at = table_find(&rule->former.table, CLASS_KEYS, hash);
	if (!at.set || at.way >= SET_WAYS)
		return OUTCOME_REFUSED;
	at.way = bounded(at.way, SET_WAYS);
	*key = slot_read(&rule->former, at.set, at.line, at.way);
	key->weight = (__u32)way_weight(weights_now(READ_ONCE(at.set->header), now_ns), at.way);
	limit = override_limit(rule, key->override_id);
	if (!tat_is_live(live_range(rule, limit, token_clock(limit, now_ns)), key->tat))
		return OUTCOME_REFUSED;
	return tat_is_locked(rule, key->tat) ? OUTCOME_RETRY : OUTCOME_ADMITTED;
}

/* Copies an extension to the key's new slot, which is locked until then. */
GLOBAL int extension_migrate(const struct rule_config *rule, __u32 former_slot,
			     const struct slot_snapshot *key)
{
	struct request from = {0}, to = {0};
	struct table_set *set;

	if (!rule || !key)
		return 0;
	from.extension = extension_find(&rule->former, former_slot);
	to.extension = extension_find(&rule->tables, key->number);
	if (from.extension.page && to.extension.page) {
		for (__u64 i = 0; i < EXTENSION_MAX_WORDS && is_below(i, to.extension.words); i++)
			WRITE_ONCE(*extension_word(&to, i), extension_read(&from, i));
	}
	set = rule_line(rule, key->number / SET_WAYS);
	if (set)
		compare_and_swap(&set->values[bounded(key->number % SET_WAYS, SET_WAYS)], key->tat,
				 key->tat & ~TAT_LOCKED);
	return 0;
}

/* Brings a key over, if it is to be. `key` is room to work in. False after a race. */
INLINE bool key_migrate(const struct rule_config *rule, __u64 hash, struct slot_snapshot *key)
{
	bool has_extension = HAS(FEATURES_OF_ALGORITHMS) && rule->tables.extension_words;
	int outcome = former_key_read(rule, hash, key);
	__u32 former_slot = key->number;

	if (outcome == OUTCOME_ADMITTED) {
		key->tat |= has_extension ? TAT_LOCKED : 0;
		outcome = (int)key_adopt(rule, hash, key);
	}
	if (outcome == OUTCOME_ADMITTED && has_extension)
		extension_migrate(rule, former_slot, key);
	return outcome != OUTCOME_RETRY;
}
