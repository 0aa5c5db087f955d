/*
 * The table of manual bans: a hash table from prefixes to the times at which their bans end. Only
 * the controller writes it, one slot at a time, so a ban costs the same however many there are.
 *
 * A packet's source is looked up once for each prefix length that could match. A filter by the
 * address's first bits says which those are; for most sources there is none.
 *
 * Line 0 is a header. Then comes a bitmap of the hashes, which answers most look-ups and stays in a
 * CPU's cache when the table does not. The slots follow it.
 */
#pragma once

#include "weir/table.h"

#define BAN_SLOTS_A_LINE 4
#define BAN_PROBE_LINES	 32 /* a prefix is within so many lines of where it hashes to */

/* A slot that was never used has the hash 0, and ends a search. A lifted ban keeps its hash. */
struct ban_slot {
	__u64 hash;
	__u64 until_ns;
};

union ban_line {
	__u32 lines; /* in line 0 only: how many a prefix can hash to */
	__u64 bitmap[8];
	struct ban_slot slots[BAN_SLOTS_A_LINE];
};

#define BITS_A_BAN_LINE 512

/* Four bits for each slot. */
INLINE __u32 ban_bitmap_lines(__u32 lines)
{
	return lines / 32;
}

INLINE __u32 ban_bitmap_bit(__u64 hash, __u32 lines)
{
	return hash_set(hash << 31, ban_bitmap_lines(lines) * BITS_A_BAN_LINE);
}

INLINE __u32 ban_first_line(__u64 hash, __u32 lines)
{
	return 1 + ban_bitmap_lines(lines) + hash_set(hash, lines);
}

#define LENGTH_FILTER_BITS 16

struct ban_lengths {
	__u32 counts[FAMILY_COUNT][256]; /* how many prefixes of each length are banned */
	/* Bit n is set if a prefix of length n, n + 32 and so on may hold such an address. */
	__u32 filter[FAMILY_COUNT][1 << LENGTH_FILTER_BITS];
};

/* The filter goes by the 16 bits before this one. IPv6's first bits are nearly all alike. */
INLINE __u32 length_filter_end(enum family family)
{
	return family == FAMILY_IPV4 ? 16 : 32;
}

INLINE __u64 length_filter_index(enum family family, const struct address *address)
{
	return bounded(address->high >> (64 - length_filter_end(family)), 1 << LENGTH_FILTER_BITS);
}

#define BAN_SEED_WORDS 5

/* Never 0. */
INLINE __u64 ban_slot_hash(const __u64 seed[BAN_SEED_WORDS], enum family family,
			   const struct address *address, __u32 length)
{
	struct address mask = prefix_mask(length);

	return hash_finish(seed[4] * (length << 2 | family << 1 | 1) +
			   hash_address(seed, family, address->high & mask.high,
					address->low & mask.low)) |
	       1;
}
