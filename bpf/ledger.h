/* The words that some methods keep for each slot, and the lock in the level that guards them. */
#pragma once

#include "bucket.h"
#include "weir/level.h"

#define LINE_WORDS (sizeof(struct table_set) / sizeof(__u64))

/* The line that holds a word, counted from the first slot's first. */
static __always_inline __u64 *ledger_line(const struct rule_tables *tables, __u64 index)
{
	return (__u64 *)table_line(&tables->extensions, (__u32)(index / LINE_WORDS));
}

static __always_inline __u64 *ledger_at(const struct rule_tables *tables, __u32 slot, __u32 word)
{
	__u64 index = (__u64)slot * tables->extension_words + word;
	__u64 *line = word < tables->extension_words ? ledger_line(tables, index) : NULL;

	return line ? line + bounded(index, LINE_WORDS) : NULL;
}

/* Words past the ledger's end read as 0, and are not written. */
GLOBAL __u64 ledger_read(const struct rule_tables *tables, __u32 slot, __u32 word)
{
	const __u64 *at = tables ? ledger_at(tables, slot, word) : NULL;

	return at ? READ_ONCE(*at) : 0;
}

GLOBAL int ledger_write(const struct rule_tables *tables, __u32 slot, __u32 word, __u64 value)
{
	__u64 *at = tables ? ledger_at(tables, slot, word) : NULL;

	if (at)
		WRITE_ONCE(*at, value);
	return 0;
}

static __always_inline bool level_lock(__u64 *tat, __u64 seen)
{
	return __sync_val_compare_and_swap(tat, seen, seen | TAT_LOCKED) == seen;
}

/* False if the slot has gone to another key in the meantime. */
static __always_inline bool level_unlock(__u64 *tat, __u64 seen, __u64 next)
{
	return __sync_val_compare_and_swap(tat, seen | TAT_LOCKED, next) == (seen | TAT_LOCKED);
}

static __always_inline bool level_is_locked(const struct rule_config *rule, __u64 tat)
{
	return HAS(FEATURES_OF_LEDGERS) && rule->method >= METHOD_WINDOW && tat & TAT_LOCKED;
}

/* Copies a ledger from the rule's former table, and unlocks the slot that it has come to. */
GLOBAL int ledger_move(const struct rule_config *rule, __u32 from, __u32 to, __u64 tat)
{
	struct table_set *set;

	if (!HAS(FEATURES_OF_LEDGERS) || !rule)
		return 0;
	for (__u32 word = 0; word < EXTENSION_MAX_WORDS && word < rule->tables.extension_words;
	     word++)
		ledger_write(&rule->tables, to, word, ledger_read(&rule->former, from, word));
	set = table_line(&rule->tables.table, to / SET_WAYS);
	if (set)
		level_unlock(&set->values[bounded(to % SET_WAYS, SET_WAYS)], tat, tat);
	return 0;
}
