/*
 * A map from every address to a number, as a tree of sorted pages. The controller builds it, and
 * nothing changes it after.
 *
 * An entry holds from its start to the next entry's. In a leaf its value is the answer, and above
 * that it is the number of a page. A page is padded with copies of its last entry.
 */
#pragma once

#include "weir/address.h"

#define PAGE_IPV4_ENTRIES 512
#define PAGE_IPV6_ENTRIES 256
#define TREE_MAX_DEPTH	  4

/* A large tree has a filter in front: a bit for each /24 of IPv4, and each /32 of IPv6, folded. */
#define FILTER_BITS	     (1u << 24)
#define FILTER_PAGE_WORDS    512
#define FILTER_PAGES	     (FILTER_BITS / 64 / FILTER_PAGE_WORDS)
#define FILTER_SHIFT(family) ((family) == FAMILY_IPV4 ? 40 : 32)

union range_page {
	struct {
		__u32 starts[PAGE_IPV4_ENTRIES];
		__u32 values[PAGE_IPV4_ENTRIES];
	} ipv4;
	struct {
		struct address starts[PAGE_IPV6_ENTRIES];
		__u32 values[PAGE_IPV6_ENTRIES];
	} ipv6;
	__u64 filter[FILTER_PAGE_WORDS];
};

/* Pages lie in a range map, which is a BPF array. A tree of one page may lie in the config. */
#define RANGE_MAP_INLINE 0xffff
#define RANGE_MAP_IDS	 2048
#define INLINE_PAGES	 8

struct range_tree {
	__u64 first_bytes[4]; /* a bit for each first byte of an address whose value is not 0 */
	/*
	 * The widest range whose value is not 0 needs no search. These are top halves of addresses.
	 */
	__u64 widest_first;
	__u64 widest_span;
	__u32 widest_value;
	__u32 root;
	__u16 range_map;
	__u16 depth;
	__u32 first_step; /* half of the root's entries, rounded up to a power of two */
	__u32 filter;	  /* its first page, or 0 for none */
};

/* 1 if a < b, else 0. Searches go by arithmetic, since their branches could not be predicted. */
INLINE __u64 address_is_below(const struct address *a, const struct address *b)
{
	__u64 low = (~a->low & b->low) | (~(a->low ^ b->low) & (a->low - b->low));
	__u64 high = a->high - b->high - (low >> 63);

	return ((~a->high & b->high) | (~(a->high ^ b->high) & high)) >> 63;
}

INLINE __u32 page_search(const union range_page *page, enum family family,
			 const struct address *address, __u32 step)
{
	__u64 at = 0, below;

	for (int i = 0; i < 9 && step; i++, step /= 2) {
		if (family == FAMILY_IPV4)
			below = ((address->high >> 32) -
				 page->ipv4.starts[(at + step) % PAGE_IPV4_ENTRIES]) >>
				63;
		else
			below = address_is_below(
				address, &page->ipv6.starts[(at + step) % PAGE_IPV6_ENTRIES]);
		opaque(below);
		at += step & (below - 1);
	}
	if (family == FAMILY_IPV4)
		return page->ipv4.values[at % PAGE_IPV4_ENTRIES];
	return page->ipv6.values[at % PAGE_IPV6_ENTRIES];
}

INLINE __u32 page_entries(enum family family)
{
	return family == FAMILY_IPV4 ? PAGE_IPV4_ENTRIES : PAGE_IPV6_ENTRIES;
}

INLINE __u64 tree_may_hold(const struct range_tree *tree, const struct address *address)
{
	__u64 first_byte = address->high >> 56;

	return tree->first_bytes[first_byte / 64] >> (first_byte % 64) & 1;
}
