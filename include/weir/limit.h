/*
 * The arithmetic of a limit, for the kernel and the controller alike: GCRA, counted in tokens.
 *
 * Each limit has a token clock, which is the number of tokens that it has handed out so far. A
 * key's TAT (theoretical arrival time) is the reading at which its bucket will be full again, so
 * its debt is TAT - clock. A new rate changes no key: the clock goes on from where it stood, at
 * another speed. A fixed window is a clock that jumps.
 *
 * Clocks and TATs wrap around. No packet can cause a debt above the limit's `max_debt`, so such a
 * TAT belongs to a key that has been idle for a whole turn, and counts as no debt.
 */
#pragma once

#include "weir/compiler.h"

/* A packet is 2^30 tokens and a byte 2^18. Algorithms that count whole units use 2^3 for either. */
#define PACKET_SHIFT 30
#define BYTE_SHIFT   18
#define COUNT_SHIFT  3

/* What a rule of bytes takes for a packet, where there is none to measure. */
#define USUAL_PACKET_BYTES 1500ull

/* The lowest bits of a TAT are flags. An algorithm may keep more bits for itself. */
#define TAT_REFUSED   1ull /* a packet was refused since the bucket was last full */
#define TAT_ESTIMATED 2ull /* charged by the cached clock; see bpf/algo/token_bucket.h */
#define TAT_FLAGS     (TAT_REFUSED | TAT_ESTIMATED)
#define TAT_LOCKED    4ull /* only with an extension, which is being changed */

/* More than the largest aggregate costs. */
#define MAX_DEBT_MARGIN (1ull << 47)

enum limit_flag {
	LIMIT_REFUSES_ON_CACHED_CLOCK = 1 << 0,
	LIMIT_ESTIMATES = 1 << 1,	 /* it may charge a full bucket by the cached clock */
	LIMIT_CHAINS_ESTIMATES = 1 << 2, /* also one that is full only by an estimate */
	LIMIT_RETIRED = 1 << 3,		 /* of a removed override, until its keys are converted */
	LIMIT_FLEET_SHARE = 1 << 4,	 /* the controller moves its one TAT itself */
	LIMIT_STRICT = 1 << 5,		 /* not even a full bucket admits more than the burst */
	LIMIT_COUNTS = 1 << 6,		 /* the TAT only tells when the key's extension runs out */
};

struct limit {
	__u64 since_ns; /* on the boot clock */
	__u64 base;	/* the token clock at since_ns */
	__u64 whole;	/* tokens a nanosecond, or tokens a window */
	union {
		__u64 fraction;	    /* and 2^-64 tokens a nanosecond */
		__u64 stretched_ns; /* how much longer the first window is, after UTC has stepped */
	};
	__u64 window_ns; /* 0 for a clock that runs evenly */
	__u64 burst;
	__u64 max_debt;
	__u32 estimate_cost; /* the most that an estimated charge costs; 0 unless a token bucket */
	__u16 lag_shift;     /* the cached clock is at most 2^this ns behind */
	__u16 flags;
};

_Static_assert(sizeof(struct limit) == 64, "a limit is one cache line");

/* The top half of a 128-bit product. */
INLINE __u64 multiply_high(__u64 a, __u64 b)
{
	__u64 a_low = (__u32)a, a_high = a >> 32, b_low = (__u32)b, b_high = b >> 32;
	__u64 first = a_high * b_low + (a_low * b_low >> 32);

	/* Else clang 22 sees a 128-bit multiplication, which BPF does not have. */
	opaque(first);
	return a_high * b_high + (first >> 32) + ((a_low * b_high + (__u32)first) >> 32);
}

INLINE __u64 token_clock(const struct limit *limit, __u64 now_ns)
{
	__u64 elapsed_ns = now_ns - limit->since_ns;

	if (unlikely((__s64)elapsed_ns <= 0))
		return limit->base;
	if (unlikely(limit->window_ns))
		return limit->base + elapsed_ns / limit->window_ns * limit->whole;
	return (limit->base + elapsed_ns * limit->whole +
		multiply_high(elapsed_ns, limit->fraction)) &
	       ~TAT_FLAGS;
}

/* The most tokens by which the cached clock can be behind, for a clock that runs evenly. */
INLINE __u64 limit_lag(const struct limit *limit)
{
	return ((limit->whole << limit->lag_shift) + (limit->fraction >> (64 - limit->lag_shift)) +
		TAT_FLAGS) &
	       ~TAT_FLAGS;
}

/* How far a TAT is ahead of the clock, or 0, without regard to `max_debt`. */
INLINE __u64 tat_ahead(__u64 tat, __u64 now_tokens)
{
	__u64 ahead = (tat & ~TAT_FLAGS) - now_tokens;

	return (__s64)ahead > 0 ? ahead : 0;
}

/* If `now_tokens` was read before `tat`, the debt may come out too high. */
INLINE __u64 tat_debt(const struct limit *limit, __u64 tat, __u64 now_tokens)
{
	__u64 debt = (tat & ~TAT_FLAGS) - now_tokens, most = limit->estimate_cost;

	if (debt > limit->max_debt)
		return 0;
	if (!(tat & TAT_ESTIMATED) || !most)
		return debt;
	/* The estimate took the packet to be as late as it could be, but it came before now. */
	if (limit->flags & LIMIT_CHAINS_ESTIMATES)
		most += subtract_or_zero(debt, limit_lag(limit));
	return debt < most ? debt : most;
}

/* A packet that costs more than the burst passes when the bucket is full. */
INLINE bool limit_admits(const struct limit *limit, __u64 debt, __u64 cost)
{
	return debt + cost <= limit->burst ||
	       (!debt && limit->burst && !(limit->flags & LIMIT_STRICT));
}

/* After a change some keys may owe more than the burst. `max_debt` stays wide until a sweep. */
INLINE bool limit_needs_trimming(const struct limit *limit)
{
	return limit->max_debt != limit->burst + MAX_DEBT_MARGIN &&
	       !(limit->flags & (LIMIT_FLEET_SHARE | LIMIT_COUNTS));
}

/* What the token clock hands out in that long, on average. */
INLINE __u64 limit_tokens_in(const struct limit *limit, __u64 span_ns)
{
	if (!limit->window_ns)
		return span_ns * limit->whole + multiply_high(span_ns, limit->fraction);
	return limit->whole / limit->window_ns * span_ns +
	       (limit->whole % limit->window_ns) / (limit->window_ns / span_ns + 1);
}
