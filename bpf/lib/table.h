/*
 * Finds a key in a table of weir/table.h, and gives slots to new keys.
 *
 * Reading and changing a value takes no lock. Only giving a slot to another key does: it locks the
 * key's primary set, so that two CPUs cannot give one key two slots. Who finds a set locked starts
 * again.
 */
#pragma once

#include "lib/bpf.h"

/* Enough to outlast another CPU's insert. */
#define MAX_TRIES 64

INLINE void *class_outer_map(enum size_class size_class)
{
	if (size_class == CLASS_KEYS || size_class == CLASS_FLOWS)
		return size_class == CLASS_KEYS ? (void *)&weir_keys : (void *)&weir_flows;
	if (size_class == CLASS_KNOWN)
		return &weir_known;
	return size_class == CLASS_SMALL ? (void *)&weir_small : (void *)&weir_other;
}

/* The asm comments keep clang from merging two classes into one call, which is never inlined. */
INLINE struct table_set *class_line(void *table, const enum size_class size_class, __u32 line)
{
	struct table_set *set = array_at(table, line);

	if (size_class == CLASS_OTHER)
		asm volatile("# any size" : "+r"(set));
	else
		asm volatile("# usual size" : "+r"(set));
	return set;
}

INLINE struct table_set *line_of_class(const struct table_ref *table, enum size_class size_class,
				       __u32 line)
{
	void *array = array_at(class_outer_map(size_class), table->id);

	return likely(array) ? class_line(array, size_class, line) : NULL;
}

/* `usual` is the class that such a table has at its default size. NULL past the table's end. */
INLINE struct table_set *table_line(const struct table_ref *table, enum size_class usual,
				    __u32 line)
{
	return likely(table->size_class == usual) ? line_of_class(table, usual, line)
						  : line_of_class(table, CLASS_OTHER, line);
}

/*
 * A set of ways is a word with the lowest of each way's WAY_BITS set, as in a header's weights.
 * Nothing can predict which way a key is in, so they are handled without branches.
 */
#define ALL_WAYS 0x11111ull

#define FOR_EACH_WAY(way, statement)                                                               \
	do {                                                                                       \
		TURN(way, 0, statement)                                                            \
		TURN(way, 1, statement)                                                            \
		TURN(way, 2, statement) TURN(way, 3, statement) TURN(way, 4, statement)            \
	} while (0)

_Static_assert(SET_WAYS == 5, "FOR_EACH_WAY is written out");

INLINE __u64 ways_count(__u64 ways)
{
	return (ways & ALL_WAYS) * ALL_WAYS >> (SET_WAYS - 1) * WAY_BITS & 15;
}

/* SET_WAYS or more if no slot has the tag. */
INLINE __u64 set_find(const struct table_set *set, __u32 tag)
{
	__u64 up_to_match = 0, way;

	/* Only an equal tag borrows, which fills the word with ones. */
	FOR_EACH_WAY(i, up_to_match |=
			((__u64)(READ_ONCE(set->tags[i]) ^ tag) - 1) >> (63 - i * WAY_BITS));
	way = ways_count(up_to_match) - 1;
	opaque(way);
	return way;
}

/* The result of a search. `set` is NULL only if the table has gone. */
struct lookup {
	struct table_set *set; /* that has the key or, if `way` is SET_WAYS or more, its overflow */
	__u64 way;
	__u32 line; /* of `set` */
	__u32 tag;
	struct table_set *primary;
	__u32 primary_line;
	__u32 header; /* of the primary set, from before the search */
};

INLINE struct lookup find_in_class(const struct table_ref *table, enum size_class size_class,
				   __u64 hash, __u32 tag)
{
	void *array = array_at(class_outer_map(size_class), table->id);
	struct lookup at = {.way = SET_WAYS, .tag = tag};

	at.line = at.primary_line = hash_set(hash, table->sets);
	at.set = at.primary = likely(array) ? class_line(array, size_class, at.line) : NULL;
	if (unlikely(!array || !at.set))
		return at;
	at.header = READ_ONCE(at.set->header);
	keep_order();
	at.way = set_find(at.set, at.tag);
	if (likely(at.way < SET_WAYS))
		return at;
	at.line = overflow_line(at.line, table->sets);
	at.set = class_line(array, size_class, at.line);
	if (at.header & SET_HAS_OVERFLOWED && likely(at.set))
		at.way = set_find(at.set, at.tag);
	return at;
}

/*
 * A key can have several entries, which `number` tells apart. They lie in the same sets, so only
 * the first costs a cache miss. Only number 0 can be moved to a table of another size.
 */
INLINE __u32 numbered_tag(__u64 hash, __u32 number)
{
	return hash_tag(hash ^ (__u64)number << TAG_SHIFT);
}

INLINE struct lookup table_find_numbered(const struct table_ref *table, enum size_class usual,
					 __u64 hash, __u32 number)
{
	__u32 tag = numbered_tag(hash, number);

	return likely(table->size_class == usual) ? find_in_class(table, usual, hash, tag)
						  : find_in_class(table, CLASS_OTHER, hash, tag);
}

INLINE struct lookup table_find(const struct table_ref *table, enum size_class usual, __u64 hash)
{
	return table_find_numbered(table, usual, hash, 0);
}

/* NULL if the key has no slot. */
INLINE __u64 *lookup_value(struct lookup at)
{
	if (!at.set || at.way >= SET_WAYS)
		return NULL;
	return &at.set->values[bounded(at.way, SET_WAYS)];
}

/* 0 if the key has no slot. */
INLINE __u64 lookup_read(struct lookup at)
{
	const __u64 *value = lookup_value(at);

	return value ? READ_ONCE(*value) : 0;
}

/* Fails if the header is not as it was seen. `added` are bits that it gets on the way. */
INLINE bool set_lock(struct table_set *set, __u32 seen, __u32 added)
{
	return !(seen & SET_LOCKED) &&
	       __sync_val_compare_and_swap(&set->header, seen, seen | added | SET_LOCKED) == seen;
}

INLINE void set_unlock(struct table_set *set, __u32 header)
{
	keep_order();
	WRITE_ONCE(set->header,
		   (header & ~SET_VERSION) | ((header + SET_VERSION_ONE) & SET_VERSION));
}

/* The slot that is to go to a new key. */
struct victim {
	struct table_set *set;
	__u64 way;
	__u64 value; /* by which it was chosen */
	__u32 line;
};

/* What the new key puts there. */
struct entry {
	__u64 value;
	__u16 *override_id_at; /* NULL unless the table has override ids beside it */
	__u16 override_id;
};

/*
 * The old tag goes before the value changes. So whoever reads a value, and then still finds its
 * key's tag, knows that the value was its own.
 */
INLINE bool victim_replace(struct victim victim, __u32 tag, struct entry entry)
{
	__u32 *slot_tag = &victim.set->tags[victim.way], old_tag = *slot_tag;
	bool replaced;

	if (unlikely(READ_ONCE(victim.set->values[victim.way]) != victim.value))
		return false;
	WRITE_ONCE(*slot_tag, 0);
	replaced = compare_and_swap(&victim.set->values[victim.way], victim.value, entry.value);
	if (replaced && entry.override_id_at) {
		WRITE_ONCE(*entry.override_id_at, entry.override_id);
		keep_order();
	}
	WRITE_ONCE(*slot_tag, replaced ? tag : old_tag);
	return replaced;
}

/* Gives the victim's slot to the key that was not found. False if anything has changed since. */
INLINE bool table_insert(struct lookup at, struct victim victim, struct entry entry)
{
	__u32 header = at.header, added = entry.override_id ? SET_HAS_OVERRIDES : 0;
	bool overflows = victim.line != at.primary_line, replaced = false;

	if (overflows) {
		if (!set_lock(at.primary, at.header, SET_HAS_OVERFLOWED))
			return false;
		header = READ_ONCE(victim.set->header);
	}
	if (likely(set_lock(victim.set, header, added))) {
		replaced = victim_replace(victim, at.tag, entry);
		set_unlock(victim.set, (header | added) & ~(7u << victim.way * WAY_BITS));
	}
	if (overflows)
		set_unlock(at.primary, at.header | SET_HAS_OVERFLOWED);
	return replaced;
}

/*
 * For tables that evict by a rank of the value. Ranks are below 2^63, their lowest three bits are
 * lost, and a slot that ranks below RANK_IN_USE is free.
 */
#define RANK_IN_USE 0x100ull

typedef __u64 ranker(const void *context, __u64 value);

INLINE struct victim set_least(struct table_set *set, __u32 line, ranker *rank, const void *context,
			       __u64 *least_rank)
{
	__u64 least = ~0ull >> 1, value = 0;

	FOR_EACH_WAY(way, {
		__u64 seen = READ_ONCE(set->values[way]);
		__u64 difference = ((rank(context, seen) & ~7ull) | way) - least;
		__u64 is_less = sign_mask(difference);

		least += difference & is_less;
		value ^= (value ^ seen) & is_less;
		/* Else clang ranks all ways at once, on the stack. */
		opaque(least);
		opaque(value);
	});
	*least_rank = least & ~7ull;
	return (struct victim){set, bounded(least & 7, SET_WAYS), value, line};
}

/* The slot that ranks least, for a key that was not found. */
INLINE struct victim table_least(struct lookup at, ranker *rank, const void *context)
{
	__u64 least, least_in_overflow;
	struct victim victim = set_least(at.primary, at.primary_line, rank, context, &least), other;

	if (least >= RANK_IN_USE) {
		other = set_least(at.set, at.line, rank, context, &least_in_overflow);
		if (least_in_overflow < least)
			victim = other;
	}
	return victim;
}

/* Inserts a key that was not found, in place of the one that ranks least. False after a race. */
INLINE bool table_insert_ranked(struct lookup at, __u64 value, ranker *rank, const void *context)
{
	return table_insert(at, table_least(at, rank, context), (struct entry){.value = value});
}

/* For a key that was found. False after a race. */
INLINE bool table_overwrite(struct lookup at, __u64 value)
{
	__u64 way = bounded(at.way, SET_WAYS), seen = READ_ONCE(at.set->values[way]);

	keep_order();
	return READ_ONCE(at.set->tags[way]) == at.tag &&
	       compare_and_swap(&at.set->values[way], seen, value);
}

/* Stores a value for a key, in its own slot or a new one. False after a race. */
INLINE bool table_put(struct lookup at, __u64 value, ranker *rank, const void *context)
{
	if (!at.set)
		return true;
	return at.way < SET_WAYS ? table_overwrite(at, value)
				 : table_insert_ranked(at, value, rank, context);
}
