/*
 * Overrides in a rule's table. Each has its own token clock, so a slot records which override its
 * TAT belongs to. When a key comes under another one, its next packet carries its debt over.
 */
#pragma once

#include "lib/clock.h"
#include "lib/range_tree.h"
#include "lib/table.h"

/* The value of the rule's override tree. It goes by the key's address, else by the remote one. */
INLINE __u32 override_find(const struct config *config, const struct rule_config *rule,
			   const struct tuple *tuple)
{
	if (!HAS(FEATURE_OVERRIDES) || !(rule->flags & RULE_OVERRIDES))
		return 0;
	return tree_lookup(config, rule->overrides, tuple->family,
			   overrides_go_by_source(rule) ? &tuple->source : &tuple->destination);
}

INLINE const struct limit *override_limit(const struct rule_config *rule, __u32 id)
{
	const struct limit *limit = NULL;

	if (HAS(FEATURE_OVERRIDES) && id)
		limit = (const struct limit *)table_line(&rule->limits, CLASS_SMALL, id);
	return limit ? limit : &rule->limit;
}

/* NULL without overrides, where every slot is the rule's own. */
INLINE __u16 *override_id_at(const struct rule_tables *tables, __u32 slot)
{
	__u16 *ids = NULL;

	if (HAS(FEATURE_OVERRIDES) && tables->override_ids.sets)
		ids = (__u16 *)table_line(&tables->override_ids, CLASS_SMALL,
					  slot / OVERRIDE_IDS_A_LINE);
	return ids ? ids + bounded(slot, OVERRIDE_IDS_A_LINE) : NULL;
}

INLINE bool set_has_overrides(const struct table_set *set)
{
	return HAS(FEATURE_OVERRIDES) && READ_ONCE(set->header) & SET_HAS_OVERRIDES;
}

/* `way` must be below SET_WAYS. The snapshot holds for a key if it has that key's tag. */
INLINE struct slot_snapshot slot_read(const struct rule_tables *tables, const struct table_set *set,
				      __u32 line, __u64 way)
{
	struct slot_snapshot slot = {.tat = READ_ONCE(set->values[way]),
				     .number = line * SET_WAYS + (__u32)way};

	keep_order();
	if (set_has_overrides(set)) {
		const __u16 *id = override_id_at(tables, slot.number);

		slot.override_id = id ? READ_ONCE(*id) : 0;
		keep_order();
	}
	slot.tag = READ_ONCE(set->tags[way]);
	return slot;
}

/* A line of the table that has the rule's TATs. */
INLINE struct table_set *rule_line(const struct rule_config *rule, __u32 line)
{
	return rule->key_parts ? table_line(&rule->tables.table, CLASS_KEYS, line)
			       : table_line(&rule->tables.table, CLASS_SMALL, line);
}

INLINE bool tat_is_locked(const struct rule_config *rule, __u64 tat)
{
	return HAS(FEATURES_OF_ALGORITHMS) && rule->tables.extension_words && tat & TAT_LOCKED;
}

GLOBAL __u64 tat_converted(const struct rule_config *rule, __u64 tat, __u32 from_id, __u32 to_id)
{
	return rule ? tat_carried_over(rule, tat, override_limit(rule, from_id),
				       override_limit(rule, to_id), clock_exact_ns())
		    : 0;
}

/* Puts a slot under the override `id`. False after a race. */
GLOBAL int slot_convert(const struct rule_config *rule, const struct slot_snapshot *slot, __u32 id)
{
	struct table_set *set;
	__u16 *id_at;
	__u64 tat, way;
	__u32 header;
	bool done;

	if (!rule || !slot || slot->override_id == OVERRIDE_ID_CHANGING ||
	    tat_is_locked(rule, slot->tat))
		return false;
	tat = tat_converted(rule, slot->tat, slot->override_id, id);
	set = rule_line(rule, slot->number / SET_WAYS);
	id_at = override_id_at(&rule->tables, slot->number);
	if (!set || !id_at)
		return false;
	header = READ_ONCE(set->header);
	if (!set_lock(set, header, SET_HAS_OVERRIDES))
		return false;
	way = bounded(slot->number % SET_WAYS, SET_WAYS);
	done = set->tags[way] == slot->tag && *id_at == slot->override_id;
	if (done) {
		WRITE_ONCE(*id_at, OVERRIDE_ID_CHANGING);
		done = compare_and_swap(&set->values[way], slot->tat, tat);
		WRITE_ONCE(*id_at, (__u16)(done ? id : slot->override_id));
	}
	set_unlock(set, header | SET_HAS_OVERRIDES);
	return done;
}
