/*
 * Finds a key's slot, and gives slots to new keys.
 *
 * Only a change of owner takes a lock, the door of the key's home, so that two cores cannot give
 * one key two slots. Nobody waits at it: the caller starts again.
 */
#pragma once

#include "base.h"

/* Below these a home's door counts its openings, and a spill set's counts knocks. */
#define DOOR_LOCKED  (1u << 31)
#define DOOR_SPILLED (1u << 30) /* a key of this home has been put in the spill set */
#define DOOR_COUNT   (DOOR_SPILLED - 1)

#define NO_WAY SET_WAYS

/* Enough to outlast another core's stay at a door. */
#define MAX_TRIES 64

/*
 * Left alone, clang merges the three look-ups into one call, which the verifier cannot inline. The
 * jumps to nowhere, which the verifier removes, keep them apart.
 */
static __always_inline struct table_set *table_line(const struct table_ref *table, __u32 line)
{
	struct table_set *set;

	if (table->size_class == CLASS_KEYS) {
		set = inner_at(&weir_default, table->id, line);
		asm volatile("goto +0 /* default */" : "+r"(set));
	} else if (table->size_class == CLASS_SMALL) {
		set = inner_at(&weir_page, table->id, line);
		asm volatile("goto +0 /* page */" : "+r"(set));
	} else {
		set = inner_at(&weir_other, table->id, line);
		asm volatile("goto +0 /* other */" : "+r"(set));
	}
	return set;
}

/* With many keys nothing can predict which way holds one, so this does not branch on it. */
static __always_inline __u64 set_find(const struct table_set *set, __u32 tag)
{
	__u64 found = 0;

#pragma unroll
	for (__u64 way = 0; way < SET_WAYS; way++)
		found += sign_mask((__u64)(READ_ONCE(set->tags[way]) ^ tag) - 1) & (SET_WAYS - way);
	found = SET_WAYS - found;
	barrier_var(found);
	return found;
}

/* A key's slot or, if `way` is NO_WAY or more, its home. `set` is NULL if the table has gone. */
struct place {
	struct table_set *set;
	__u64 way;
	__u32 line;
	__u32 tag;
	__u32 header; /* of the home, from before the search */
};

static __always_inline struct place table_find(const struct table_ref *table, __u64 hash)
{
	struct place place = {
		.way = NO_WAY, .line = hash_set(hash, table->sets), .tag = hash_tag(hash)};

	place.set = table_line(table, place.line);
	if (unlikely(!place.set))
		return place;
	place.header = READ_ONCE(place.set->header);
	keep_order();
	place.way = set_find(place.set, place.tag);
	if (place.way >= NO_WAY && unlikely(place.header & DOOR_SPILLED)) {
		__u32 line = overflow_line(place.line, table->sets);
		struct table_set *spill = table_line(table, line);
		__u64 way = spill ? set_find(spill, place.tag) : NO_WAY;

		if (spill && way < NO_WAY)
			return (struct place){spill, way, line, place.tag, place.header};
	}
	return place;
}

/* NULL if the key has no slot. */
static __always_inline __u64 *place_value(struct place place)
{
	if (!place.set || place.way >= NO_WAY)
		return NULL;
	/* Else clang adds before it tests, which Linux 6.1 refuses. */
	barrier_var(place.way);
	return &place.set->values[place.way];
}

/* Fails if the door is not as it was seen. */
static __always_inline bool door_lock(struct table_set *set, __u32 seen)
{
	return !(seen & DOOR_LOCKED) &&
	       __sync_val_compare_and_swap(&set->header, seen, seen | DOOR_LOCKED) == seen;
}

static __always_inline void door_unlock(struct table_set *set, __u32 seen)
{
	keep_order();
	WRITE_ONCE(set->header, (seen & DOOR_SPILLED) | ((seen + 1) & DOOR_COUNT));
}

/* The slot to give away: the one whose rank is least. */
struct victim {
	struct table_set *set;
	__u64 way;
	__u64 rank;
	__u64 value;
	__u32 line;
};

/* Below this rank a slot is free. Ranks are below 2^63, and their lowest three bits are lost. */
#define RANK_IN_USE 0x100

typedef __u64 ranker(const void *context, __u64 value, __u32 line, __u64 way);

static __always_inline struct victim set_victim(struct table_set *set, __u32 line, ranker *rank,
						const void *context)
{
	__u64 least = ~0ull >> 1, value = 0, way;

#pragma unroll
	for (way = 0; way < SET_WAYS; way++) {
		__u64 seen = READ_ONCE(set->values[way]);
		__u64 difference = ((rank(context, seen, line, way) & ~7ull) | way) - least;
		__u64 is_less = sign_mask(difference);

		least += difference & is_less;
		value ^= (value ^ seen) & is_less;
		/* Else clang ranks all ways at once, on the stack. */
		asm volatile("" : "+r"(least), "+r"(value));
	}
	way = bounded(least & 7, SET_WAYS);
	return (struct victim){set, way, least & ~7ull, value, line};
}

static __always_inline struct victim table_victim(const struct table_ref *table, struct place home,
						  ranker *rank, const void *context)
{
	struct victim victim = set_victim(home.set, home.line, rank, context), other;
	__u32 line = overflow_line(home.line, table->sets);
	struct table_set *spill = victim.rank >= RANK_IN_USE ? table_line(table, line) : NULL;

	if (!spill)
		return victim;
	other = set_victim(spill, line, rank, context);
	return other.rank < victim.rank ? other : victim;
}

/* What a slot gets. `owner`, unless NULL, is its word in an array beside the table. */
struct tenant {
	__u64 value;
	__u16 *owner;
	__u16 id;
};

/*
 * The old tag goes before the value changes. So a core that changes a value and then still finds
 * its tag there knows that it changed its own.
 */
static __always_inline bool victim_replace(struct victim victim, __u32 tag, struct tenant tenant)
{
	__u32 *slot_tag = &victim.set->tags[victim.way], old = *slot_tag;
	bool replaced;

	WRITE_ONCE(*slot_tag, 0);
	replaced = __sync_val_compare_and_swap(&victim.set->values[victim.way], victim.value,
					       tenant.value) == victim.value;
	if (replaced && tenant.owner) {
		WRITE_ONCE(*tenant.owner, tenant.id);
		keep_order();
	}
	WRITE_ONCE(*slot_tag, replaced ? tag : old);
	return replaced;
}

/* Gives the victim's slot to a key, unless that has changed or the home has had a claim since. */
static __always_inline bool table_claim(struct place home, struct victim victim,
					struct tenant tenant)
{
	bool claimed = false;

	if (!door_lock(home.set, home.header))
		return false;
	if (victim.line == home.line) {
		claimed = victim_replace(victim, home.tag, tenant);
	} else if (door_lock(victim.set, READ_ONCE(victim.set->header))) {
		claimed = victim_replace(victim, home.tag, tenant);
		door_unlock(victim.set, DOOR_COUNT);
		home.header |= DOOR_SPILLED;
	}
	door_unlock(home.set, home.header);
	return claimed;
}

/* Empties a home's spill set if all in it are free, so that searches stop at the home again. */
static __always_inline void table_unspill(const struct table_ref *table, __u32 line, ranker *rank,
					  const void *context)
{
	__u32 spill_at = overflow_line(line, table->sets), header;
	struct table_set *home = table_line(table, line), *spill = table_line(table, spill_at);
	bool empty = true;

	if (!home || !spill)
		return;
	header = READ_ONCE(home->header);
	if (!door_lock(home, header))
		return;
	if (door_lock(spill, READ_ONCE(spill->header))) {
		for (__u64 way = 0; way < SET_WAYS && empty; way++) {
			struct victim victim = {
				.set = spill, .way = way, .value = READ_ONCE(spill->values[way])};

			empty = !spill->tags[way] ||
				(rank(context, victim.value, spill_at, way) < RANK_IN_USE &&
				 victim_replace(victim, 0, (struct tenant){0}));
		}
		door_unlock(spill, DOOR_COUNT);
		header &= empty ? ~DOOR_SPILLED : ~0u;
	}
	door_unlock(home, header);
}

/* Stores a value for a key, in its own slot or a victim's. False after a race. */
static __always_inline bool table_put(const struct table_ref *table, __u64 hash, __u64 value,
				      ranker *rank, const void *context)
{
	struct place place = table_find(table, hash);
	__u64 seen;

	if (!place.set)
		return true;
	if (place.way >= NO_WAY)
		return table_claim(place, table_victim(table, place, rank, context),
				   (struct tenant){.value = value});
	seen = READ_ONCE(place.set->values[place.way]);
	keep_order();
	return READ_ONCE(place.set->tags[place.way]) == place.tag &&
	       __sync_val_compare_and_swap(&place.set->values[place.way], seen, value) == seen;
}

/* Counts the packets in a row that found no slot here and came from one key; ~0 for very many. */
static __always_inline __u32 table_knock(const struct table_ref *table, struct place home)
{
	const __u32 most = 0xffff;
	struct table_set *spill = table_line(table, overflow_line(home.line, table->sets));
	__u32 header, caller = (home.tag & 0x3fff) << 16, knocks;

	if (!spill)
		return 0;
	header = READ_ONCE(spill->header);
	knocks = (header & ~most) == caller ? header & most : 0;
	if (!(header & DOOR_LOCKED) && knocks < most)
		__sync_val_compare_and_swap(&spill->header, header, caller | (knocks + 1));
	return knocks < most ? knocks : ~0u;
}
