/* An address of either family, as two numbers in host order, so that prefixes are plain ranges. */
#pragma once

#include "weir/compiler.h"

enum family {
	FAMILY_IPV4,
	FAMILY_IPV6,
	FAMILY_COUNT,
};

/* An IPv4 address is the top 32 bits of `high`; the rest is zero. */
struct address {
	__u64 high;
	__u64 low;
};

/*
 * How addresses are grouped into sources. In a few IPv6 ranges strangers share a /64 by design, so
 * there each address stands for what an IPv4 address does.
 */
enum grouping {
	GROUPING_IPV4,
	GROUPING_IPV6,
	GROUPING_SHARED_IPV6,
	GROUPING_COUNT,
};

INLINE enum grouping address_grouping(enum family family, const struct address *address)
{
	__u64 top = address->high >> 32, is_shared;

	if (likely(family == FAMILY_IPV4))
		return GROUPING_IPV4;
	/* Only an equal number borrows. Branches here would multiply the verifier's work. */
	is_shared = (top - 1) |		       /* ::/32, with loopback and translated addresses */
		    ((top ^ 0x0064ff9b) - 1) | /* NAT64 */
		    ((top ^ 0x20010000) - 1) | /* Teredo */
		    ((top >> 22 ^ 0x3fa) - 1); /* link-local */
	return (enum grouping)(GROUPING_IPV6 + (sign_mask(is_shared) & 1));
}

/* `length` one bits, then zeroes. */
INLINE struct address prefix_mask(unsigned int length)
{
	return (struct address){
		.high = length >= 64 ? ~0ull : ~(~0ull >> length),
		.low = length <= 64    ? 0
		       : length >= 128 ? ~0ull
				       : ~(~0ull >> (length - 64)),
	};
}

INLINE bool address_equal(const struct address *a, const struct address *b)
{
	return !((a->high ^ b->high) | (a->low ^ b->low));
}
