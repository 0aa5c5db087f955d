/*
 * Finds a key's slot, and gives slots to new keys.
 *
 * Only a change of owner takes a lock, the set's door, so that two cores cannot give one key two
 * slots. Nobody waits at it: the caller starts again.
 */
#pragma once

#include "base.h"

#define DOOR_LOCKED (1u << 31)
#define NO_WAY	    SET_WAYS

/*
 * Left alone, clang merges the three look-ups into one call, which the verifier cannot inline. The
 * jumps to nowhere, which the verifier removes, keep them apart.
 */
static __always_inline struct set *table_line(const struct table_ref *table, __u32 line)
{
	struct set *set;

	if (table->shelf == SHELF_DEFAULT) {
		set = inner_at(&weir_default, table->id, line);
		asm volatile("goto +0 /* default */" : "+r"(set));
	} else if (table->shelf == SHELF_PAGE) {
		set = inner_at(&weir_page, table->id, line);
		asm volatile("goto +0 /* page */" : "+r"(set));
	} else {
		set = inner_at(&weir_other, table->id, line);
		asm volatile("goto +0 /* other */" : "+r"(set));
	}
	return set;
}

static __always_inline struct set *table_set(const struct table_ref *table, __u64 hash)
{
	return table_line(table, hash_set(hash, table->sets));
}

/* With many keys nothing can predict which way holds one, so this does not branch on it. */
static __always_inline __u64 set_find(const struct set *set, __u32 tag)
{
	__u64 found = 0;

#pragma unroll
	for (__u64 way = 0; way < SET_WAYS; way++)
		found += sign_mask((__u64)(READ_ONCE(set->tags[way]) ^ tag) - 1) & (SET_WAYS - way);
	found = SET_WAYS - found;
	barrier_var(found);
	return found;
}

/*
 * Gives `way` to `tag`, with the value `value`, if it still holds `expected` and the tag has no
 * slot yet.
 *
 * The old tag goes before the value changes. So a core that changes a value and then still finds
 * its tag there knows that it changed its own.
 */
static __always_inline bool set_claim(struct set *set, __u64 way, __u32 tag, __u64 expected,
				      __u64 value)
{
	__u32 door = READ_ONCE(set->door), owner;
	bool claimed = false;

	if (door & DOOR_LOCKED ||
	    __sync_val_compare_and_swap(&set->door, door, DOOR_LOCKED) != door)
		return false;
	if (set_find(set, tag) >= NO_WAY) {
		way = bounded(way, SET_WAYS);
		owner = set->tags[way];
		WRITE_ONCE(set->tags[way], 0);
		claimed =
			__sync_val_compare_and_swap(&set->values[way], expected, value) == expected;
		__sync_lock_test_and_set(&set->tags[way], claimed ? tag : owner);
	}
	WRITE_ONCE(set->door, 0);
	return claimed;
}

/* The slot to give away: the one whose `rank` is least. */
struct victim {
	__u64 rank;
	__u64 way;
};

/* Ranks are below 2^63. The lowest three bits are lost to the way. */
static __always_inline void victim_consider(__u64 *least, __u64 rank, __u64 way)
{
	__u64 difference = ((rank & ~7ull) | way) - *least;
	*least += difference & sign_mask(difference);
}

#define VICTIM_NONE (~0ull >> 1)

static __always_inline struct victim victim_of(__u64 least)
{
	return (struct victim){.rank = least & ~7ull, .way = bounded(least & 7, SET_WAYS)};
}

/* Stores a value for `tag`, in its own slot or the victim's. `seen` is what the set held. */
static __always_inline bool set_put(struct set *set, __u32 tag, __u64 value,
				    const __u64 seen[SET_WAYS], struct victim victim)
{
	__u64 way = set_find(set, tag);

	if (way >= NO_WAY)
		return set_claim(set, victim.way, tag, seen[victim.way], value);
	return __sync_val_compare_and_swap(&set->values[way], seen[way], value) == seen[way];
}

/*
 * Counts the packets in a row that found no slot in this set and came from one key. The count
 * lives in the door while that is open.
 */
static __always_inline __u32 set_knock(struct set *set, __u32 tag)
{
	const __u32 most = 0xffff;
	__u32 door = READ_ONCE(set->door), caller = (tag & 0x7fff) << 16;
	__u32 knocks = (door & ~most) == caller ? door & most : 0;

	if (!(door & DOOR_LOCKED) && knocks < most)
		__sync_val_compare_and_swap(&set->door, door, caller | (knocks + 1));
	return knocks < most ? knocks : ~0u;
}
