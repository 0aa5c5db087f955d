/*
 * Notes: facts about a key that run out, in the same kind of table as the buckets.
 *
 * A note is one word. A full set gives up a note that has run out, else the oldest that a stranger
 * could have caused, else the oldest.
 */
#pragma once

#include "table.h"

/* From the top: a spare bit, NOTE_EARNED, when it was written, its life, and 16 bits of facts. */
#define NOTE_EARNED	(1ull << 62)
#define NOTE_TIME_SHIFT 24
#define NOTE_TIME_MASK	((1ull << 38) - 1)
#define NOTE_LIFE_SHIFT 19
#define NOTE_TICK_SHIFT 22 /* 4 ms */

/* A life is a power of two of ticks. */
enum note_life {
	LIFE_17_SECONDS = 12,
	LIFE_2_MINUTES = 15,
	LIFE_3_DAYS = 26,
};

enum key_kind {
	KEY_KIND_FLOW = 1,
	KEY_KIND_FRAGMENT,
};

static __always_inline __u64 note_make(__u64 now_ns, enum note_life life, __u64 facts)
{
	return (now_ns >> NOTE_TICK_SHIFT & NOTE_TIME_MASK) << NOTE_TIME_SHIFT |
	       (__u64)life << NOTE_LIFE_SHIFT | facts;
}

static __always_inline enum note_life note_life(__u64 note)
{
	return note >> NOTE_LIFE_SHIFT & 31;
}

/* Negative if another core, with a newer clock, has just written it. */
static __always_inline __s64 note_age_ticks(__u64 note, __u64 now_ns)
{
	return (__s64)(((now_ns >> NOTE_TICK_SHIFT) - (note >> NOTE_TIME_SHIFT)) << 26) >> 26;
}

/* All ones if the note holds, else 0. */
static __always_inline __u64 note_live_mask(__u64 note, __u64 now_ns)
{
	return sign_mask((__u64)(note_age_ticks(note, now_ns) - (1ll << note_life(note))));
}

/* The slot of a note that holds, or NULL. */
static __always_inline __u64 *note_find(const struct table_ref *table, __u64 hash, __u64 now_ns)
{
	struct set *set = table_set(table, hash);
	__u64 way;

	if (!set)
		return NULL;
	way = set_find(set, hash_tag(hash));
	if (way >= NO_WAY)
		return NULL;
	return set->values[way] & note_live_mask(set->values[way], now_ns) ? &set->values[way]
									   : NULL;
}

/* Writes at most once a second, and never over what another core has just written. */
static __always_inline void note_renew(__u64 *slot, __u64 note, __u64 now_ns)
{
	const __u64 time = NOTE_TIME_MASK << NOTE_TIME_SHIFT;

	if (note_age_ticks(note, now_ns) > 256)
		__sync_val_compare_and_swap(slot, note,
					    (note & ~time) | (note_make(now_ns, 0, 0) & time));
}

GLOBAL int note_try_put(struct set *set, __u32 tag, __u64 note, __u64 now_ns)
{
	__u64 least = VICTIM_NONE, notes[SET_WAYS];

	if (!set)
		return true;
#pragma unroll
	for (__u64 way = 0; way < SET_WAYS; way++) {
		notes[way] = READ_ONCE(set->values[way]);
		victim_consider(&least, notes[way] & note_live_mask(notes[way], now_ns), way);
	}
	return set_put(set, tag, note, notes, victim_of(least));
}

GLOBAL int note_put(const struct table_ref *table, __u64 hash, __u64 note, __u64 now_ns)
{
	struct set *set = table ? table_set(table, hash) : NULL;

	if (!set)
		return false;
	for (int tries = 0; tries < 16; tries++)
		if (note_try_put(set, hash_tag(hash), note, now_ns))
			return true;
	return false;
}

/* The part of a key that two addresses make; add the rest, and hash_finish() it. */
static __always_inline __u64 key_of_pair(const struct config *config, enum key_kind kind,
					 const struct endpoints *ends, const struct address *first,
					 const struct address *second)
{
	const __u64 *seed = config->seed.words;
	enum family family = ends->family;

	return hash_address(seed + SEED_FIRST_ADDRESS, family, first->high, first->low) +
	       hash_address(seed + SEED_SECOND_ADDRESS, family, second->high, second->low) +
	       seed[SEED_KIND] * (kind << 16 | family << 8);
}
