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
