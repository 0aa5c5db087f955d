/*
 * The built-in limits. Their rates never change, so they need no token clock: the one word of each
 * is the time at which its allowance is full again.
 */
#pragma once

#include "lib/bpf.h"

struct throttle {
	__u32 a_second;
	__u32 burst;
};

/* How many packets' worth of the allowance is in use. */
INLINE __u64 throttle_used(struct throttle throttle, __u64 full_ns, __u64 now_ns)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.DivideZero): no throttle has a rate of 0 */
	return subtract_or_zero(full_ns, now_ns) / (NS_PER_SECOND / throttle.a_second);
}

/* The word after one more packet, or 0 if there is no room for it. */
INLINE __u64 throttle_next(struct throttle throttle, __u64 full_ns, __u64 now_ns)
{
	__u64 gap_ns = NS_PER_SECOND / throttle.a_second,
	      next_ns = larger(full_ns, now_ns) + gap_ns;

	return next_ns - now_ns <= gap_ns * throttle.burst ? next_ns : 0;
}

INLINE bool throttle_take(struct throttle throttle, __u64 *full_ns, __u64 now_ns)
{
	for (int tries = 0; tries < 4; tries++) {
		__u64 seen = READ_ONCE(*full_ns), next = throttle_next(throttle, seen, now_ns);

		if (!next || compare_and_swap(full_ns, seen, next))
			return next;
	}
	return false;
}
