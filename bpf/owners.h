/*
 * Overrides in a rule's table. Each has its own meter, and each slot names the one that its level
 * is by. When a key comes under another, its debt is carried over at its next packet.
 */
#pragma once

#include "methods.h"

static __always_inline const struct limit *limit_of(const struct rule_config *rule, __u32 id)
{
	const struct limit *limit = NULL;

	if (HAS(FEATURE_OVERRIDES) && id)
		limit = (const struct limit *)table_line(&rule->limits, id);
	return limit ? limit : &rule->limit;
}

/* NULL without overrides, where every slot is the rule's own. */
static __always_inline __u16 *owner_at(const struct rule_tables *tables, __u32 line, __u64 way)
{
	__u32 slot = line * SET_WAYS + (__u32)way;
	__u16 *override_ids;

	if (!HAS(FEATURE_OVERRIDES) || !tables->override_ids.sets)
		return NULL;
	override_ids = (__u16 *)table_line(&tables->override_ids, slot / OWNERS_PER_LINE);
	return override_ids ? override_ids + bounded(slot, OWNERS_PER_LINE) : NULL;
}

/* One slot as it was seen: first its level, then its owner. */
struct sighting {
	__u64 tat;
	__u32 line;
	__u32 way;
	__u32 tag;
	__u32 owner;
};

static __always_inline struct sighting slot_sight(const struct rule_tables *tables,
						  struct place place)
{
	const __u16 *owner = owner_at(tables, place.line, place.way);
	__u64 way = bounded(place.way, SET_WAYS);
	struct sighting slot = {READ_ONCE(place.set->values[way]), place.line, (__u32)way, 0, 0};

	keep_order();
	slot.owner = owner ? READ_ONCE(*owner) : 0;
	keep_order();
	slot.tag = READ_ONCE(place.set->tags[way]);
	return slot;
}

/* A level with the flags and fields of `old`, and another reading. */
static __always_inline __u64 level_moved(const struct rule_config *rule, __u64 old, __u64 reading)
{
	__u64 low_bits = method_low_bits(rule->method);

	return (reading & ~low_bits & ~TAT_FLAGS) | (old & low_bits);
}

/* The level of a key that has nothing left. */
GLOBAL __u64 level_spent(const struct rule_config *rule, const struct limit *limit, __u64 now_ns)
{
	if (!rule || !limit)
		return 0;
	if (limit->flags & LIMIT_COUNTS_SLOTS)
		return method_first_level(rule, limit, token_clock(limit, now_ns), limit->burst);
	return level_moved(rule, 0, token_clock(limit, now_ns) + method_most_debt(rule, limit));
}

GLOBAL __u64 owned_rank(const struct rule_config *rule, __u64 tat, __u32 id, __u64 now_ns,
			__u64 turn)
{
	const struct limit *limit;

	if (!rule)
		return 0;
	limit = limit_of(rule, id);
	return method_rank(rule, limit, tat, token_clock(limit, now_ns), turn);
}

/* Puts a slot under the override `id`. The key keeps what it has used, up to the new burst. */
GLOBAL int slot_convert(const struct rule_config *rule, const struct sighting *slot, __u32 id)
{
	const struct limit *from, *to;
	__u64 now_ns, debt, tat, way;
	struct table_set *set;
	__u16 *owner;
	__u32 header;
	bool done;

	if (!rule || !slot || level_is_locked(rule, slot->tat))
		return false;
	now_ns = clock_exact_ns();
	from = limit_of(rule, slot->owner);
	debt = tat_debt(from, slot->tat, token_clock(from, now_ns));
	to = limit_of(rule, id);
	if (debt > method_most_debt(rule, to) && !(to->flags & LIMIT_COUNTS_SLOTS))
		debt = method_most_debt(rule, to);
	tat = level_moved(rule, debt ? slot->tat : 0, token_clock(to, now_ns) + debt);

	way = bounded(slot->way, SET_WAYS);
	set = table_line(&rule->tables.table, slot->line);
	owner = owner_at(&rule->tables, slot->line, way);
	if (!set || !owner)
		return false;
	header = READ_ONCE(set->header);
	if (!door_lock(set, header))
		return false;
	done = set->tags[way] == slot->tag && *owner == slot->owner;
	if (done) {
		WRITE_ONCE(*owner, OVERRIDE_ID_CHANGING);
		done = __sync_val_compare_and_swap(&set->values[way], slot->tat, tat) == slot->tat;
		WRITE_ONCE(*owner, (__u16)(done ? id : slot->owner));
	}
	door_unlock(set, header);
	return done;
}
