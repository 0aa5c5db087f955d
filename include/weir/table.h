/*
 * The hash table that holds all state of the packet path: a fixed array of sets, each one cache
 * line with five slots.
 *
 * A key is known only by 41 bits of its secret hash. The top bits choose its primary set, and the
 * lower 32 are its slot's tag. A slot's value is one word, changed by compare-and-swap.
 *
 * At the table's nominal size a primary set holds four keys on average. After the primary sets
 * come the overflow sets, one for every two, for the tenth of the keys that find theirs full.
 */
#pragma once

#include "weir/address.h"

#define SET_WAYS 5

/* With at least this many primary sets, line and tag together give back all 41 bits. */
#define TABLE_MIN_SETS 1024
#define TAG_SHIFT      23

/*
 * The header of a set:
 *
 *   31       30          29     25 24   20  18 16  14 12  10  8  6   4  3            2   0
 *   +--------+-----------+---------+-------+------+------+------+------+------------+------+
 *   | locked | overrides | version | epoch | way 4| way 3| way 2| way 1| overflowed | way 0|
 *   +--------+-----------+---------+-------+------+------+------+------+------------+------+
 *
 * The lock is taken to give a slot to another key, and each unlock steps the version. The ways'
 * fields are their weights as of the epoch; see bpf/filter/eviction.h.
 */
#define SET_LOCKED	   (1u << 31)
#define SET_HAS_OVERRIDES  (1u << 30) /* some slot may have an override id other than 0 */
#define SET_VERSION_ONE	   (1u << 25)
#define SET_VERSION	   (31 * SET_VERSION_ONE)
#define SET_EPOCH_SHIFT	   20
#define SET_EPOCH	   (31u << SET_EPOCH_SHIFT)
#define SET_WEIGHTS	   0x77777u
#define SET_HAS_OVERFLOWED (1u << 3) /* one of its keys has been put in the overflow set */
#define WAY_BITS	   4

struct table_set {
	__u32 header;
	__u32 tags[SET_WAYS]; /* 0 is an empty slot */
	__u64 values[SET_WAYS];
};

_Static_assert(sizeof(struct table_set) == 64, "a set is one cache line");

#define TABLE_SETS_FOR(keys) (((keys) + 7) / 8 * 2)
#define TABLE_LINES(sets)    ((sets) + (sets) / 2)

/*
 * Tables are arrays inside outer maps, so that they can come and go under a running program. The
 * verifier inlines a look-up only if all arrays of one outer map have one size. So each usual size
 * has an outer map of its own, and any other size costs a helper call.
 */
enum size_class {
	CLASS_KEYS,	  /* a table for the default max-sources */
	CLASS_FLOWS,	  /* the flow table, at the default max-flows */
	CLASS_KNOWN,	  /* and the table of known clients */
	CLASS_SMALL,	  /* up to one page, as for a total */
	CLASS_OTHER,	  /* any number of lines */
	CLASS_EXTENSIONS, /* any number of struct extension_page */
	CLASS_COUNT,
};

#define CLASS_KEYS_LINES  TABLE_LINES(TABLE_SETS_FOR(65536))
#define CLASS_FLOWS_LINES TABLE_LINES(TABLE_SETS_FOR(300000))
#define CLASS_KNOWN_LINES TABLE_LINES(TABLE_SETS_FOR(700000))
#define CLASS_SMALL_LINES 64
#define TABLE_IDS	  4096

struct table_ref {
	__u32 sets; /* its primary sets, or for a plain array its lines; 0 if there is no table */
	__u16 id;
	__u16 size_class;
};

/* The extensions of consecutive slots. None lies across two pages, so one look-up finds it all. */
#define EXTENSION_PAGE_WORDS 512
#define EXTENSION_MAX_WORDS  100

struct extension_page {
	__u64 words[EXTENSION_PAGE_WORDS];
};

INLINE __u32 extensions_a_page(__u32 words)
{
	return EXTENSION_PAGE_WORDS / words;
}

#define SEED_WORDS 16

struct seed {
	__u64 words[SEED_WORDS];
};

/*
 * A key is hashed as a sum of its 32-bit parts, each times a secret word. Two keys that were chosen
 * without the seed have equal sums once in 2^32 at worst.
 */
enum seed_word {
	SEED_FIRST_ADDRESS = 0,
	SEED_SECOND_ADDRESS = 4,
	SEED_PORTS = 8,
	SEED_KIND,
	SEED_INTERFACE,
	SEED_NUMBER,
	SEED_FAMILY, /* and the next */
};

INLINE __u64 hash_address(const __u64 *words, enum family family, __u64 high, __u64 low)
{
	__u64 sum = words[0] * (high >> 32);

	if (family == FAMILY_IPV6)
		sum += words[1] * (__u32)high + words[2] * (low >> 32) + words[3] * (__u32)low;
	return sum;
}

/* Breaks up the even spacing that consecutive addresses have in a sum. */
INLINE __u64 hash_finish(__u64 sum)
{
	const __u64 odd = 0x9e3779b97f4a7c15;

	sum = (sum ^ (sum >> 32)) * odd;
	return (sum ^ (sum >> 32)) * odd;
}

INLINE __u32 hash_set(__u64 hash, __u32 sets)
{
	return (__u32)((hash >> 32) * sets >> 32);
}

INLINE __u32 hash_tag(__u64 hash)
{
	__u32 tag = (__u32)(hash >> TAG_SHIFT);

	return likely(tag) ? tag : 1;
}

INLINE __u32 overflow_line(__u32 primary, __u32 sets)
{
	return sets + primary / 2;
}

/* The hash of the key that has `tag` in `line`, as far as any table can tell it. */
INLINE __u64 hash_of_slot(__u32 line, __u32 tag, __u32 sets)
{
	const int top_shift = TAG_SHIFT + 32;
	__u32 count = line < sets ? sets : sets / 2, index = line < sets ? line : line - sets;
	__u64 top = ((__u64)index << (64 - top_shift)) / count;
	__u64 hash = top << top_shift | (__u64)tag << TAG_SHIFT;

	return hash_set(hash, count) == index ? hash : hash + (1ull << top_shift);
}
