/*
 * The state table: a fixed array of sets, each one cache line with five slots.
 *
 * A key is known only by 41 bits of its secret hash. The top bits choose its home set, and the
 * lower 32 are the slot's tag. A slot's value is one word, changed by compare-and-swap.
 *
 * The homes hold four keys each on average, so that they stay in a core's cache. After them come
 * the spill sets, one for two homes, for the tenth of the keys that find their home full.
 */
#pragma once

#include "weir/address.h"

#define SET_WAYS 5

/* With at least this many homes, line and tag together give back all 41 bits. */
#define TABLE_MIN_SETS 1024
#define TAG_SHIFT      23

struct table_set {
	__u32 header;	      /* taken to give a slot to another key; see bpf/table.h */
	__u32 tags[SET_WAYS]; /* 0 is an empty slot */
	__u64 values[SET_WAYS];
};

_Static_assert(sizeof(struct table_set) == 64, "a set is one cache line");

#define TABLE_SETS_FOR(keys) (((keys) + 7) / 8 * 2)
#define TABLE_LINES(sets)    ((sets) + (sets) / 2)

/*
 * Tables hang in maps of maps. The verifier inlines a look-up only if all tables of one such map
 * are of one size, so the two usual sizes have a shelf each.
 */
enum size_class {
	CLASS_KEYS,
	CLASS_SMALL,
	CLASS_OTHER,
	CLASS_COUNT,
};

#define CLASS_KEYS_LINES  TABLE_LINES(TABLE_SETS_FOR(65536))
#define CLASS_SMALL_LINES 64
#define TABLE_IDS	  4096

struct table_ref {
	__u32 sets; /* its homes, or for a plain array its lines; 0 if there is no table */
	__u16 id;
	__u16 size_class;
};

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

static inline __attribute__((always_inline)) __u64
hash_address(const __u64 *words, enum family family, __u64 high, __u64 low)
{
	__u64 sum = words[0] * (high >> 32);

	if (family == FAMILY_IPV6)
		sum += words[1] * (__u32)high + words[2] * (low >> 32) + words[3] * (__u32)low;
	return sum;
}

/* Breaks up the even spacing that consecutive addresses have in a sum. */
static inline __attribute__((always_inline)) __u64 hash_finish(__u64 sum)
{
	const __u64 odd = 0x9e3779b97f4a7c15;

	sum = (sum ^ (sum >> 32)) * odd;
	return (sum ^ (sum >> 32)) * odd;
}

static inline __attribute__((always_inline)) __u32 hash_set(__u64 hash, __u32 sets)
{
	return (__u32)((hash >> 32) * sets >> 32);
}

static inline __attribute__((always_inline)) __u32 hash_tag(__u64 hash)
{
	__u32 tag = (__u32)(hash >> TAG_SHIFT);

	return tag ? tag : 1;
}

static inline __attribute__((always_inline)) __u32 overflow_line(__u32 home, __u32 sets)
{
	return sets + home / 2;
}

/* The hash of the key that has `tag` in `line`, as far as any table can tell it. */
static inline __attribute__((always_inline)) __u64 hash_of_slot(__u32 line, __u32 tag, __u32 sets)
{
	const int top_shift = TAG_SHIFT + 32;
	__u32 count = line < sets ? sets : sets / 2, index = line < sets ? line : line - sets;
	__u64 top = ((__u64)index << (64 - top_shift)) / count;
	__u64 hash = top << top_shift | (__u64)tag << TAG_SHIFT;

	return hash_set(hash, count) == index ? hash : hash + (1ull << top_shift);
}
