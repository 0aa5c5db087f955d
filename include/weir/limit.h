/*
 * The arithmetic of a limit, for the kernel and the controller alike.
 *
 * Each limit has a meter: the tokens that it has handed out so far, which grows with time. A key's
 * level is the meter reading at which its bucket will be full again, so its debt is level - meter.
 * This is GCRA with tokens in place of time, and so a new rate needs no change to any key: the
 * meter goes on from where it stood, at another speed. A fixed window is a meter that jumps.
 *
 * Meters and levels wrap. A debt past the limit's horizon is one that no packet can have caused,
 * and belongs to a key that has been idle for a whole wrap.
 */
#pragma once

#include <linux/types.h>

/* A packet is 2^30 tokens and a byte 2^18. The two lowest bits of a level are flags. */
#define PACKET_SHIFT 30
#define BYTE_SHIFT   18

#define TAT_REFUSED   1ull /* since the bucket was last full; protects the slot */
#define TAT_ESTIMATED 2ull /* charged on the cached clock; see bpf/bucket.h */
#define TAT_FLAGS     (TAT_REFUSED | TAT_ESTIMATED)

/* More than the largest aggregate costs. */
#define MAX_DEBT_MARGIN (1ull << 47)

enum limit_flag {
	LIMIT_REFUSES_ON_CACHED_CLOCK = 1 << 0,
	LIMIT_ADMITS_ON_CACHED_CLOCK = 1 << 1,
	LIMIT_RETIRED = 1 << 2,	    /* of an override that has gone, until its keys are converted */
	LIMIT_FLEET_SHARE = 1 << 3, /* the controller moves its one level itself */
	LIMIT_STRICT = 1 << 4,	    /* not even a full bucket admits more than the burst */
	LIMIT_COUNTS_SLOTS = 1 << 5, /* a debt is no amount, and is never trimmed */
};

struct limit {
	__u64 since_ns; /* on the boot clock */
	__u64 base;	/* the meter at since_ns */
	__u64 whole;	/* tokens a nanosecond, or tokens a window */
	union {
		__u64 fraction;	    /* and 2^-64 tokens a nanosecond */
		__u64 stretched_ns; /* how much longer the first window is, after UTC has stepped */
	};
	__u64 window_ns; /* 0 for a meter that runs evenly */
	__u64 burst;
	__u64 max_debt;
	__u64 flags;
};

_Static_assert(sizeof(struct limit) == 64, "a limit is one cache line");

static inline __attribute__((always_inline)) __u64 multiply_high(__u64 a, __u64 b)
{
	__u64 a_low = (__u32)a, a_high = a >> 32, b_low = (__u32)b, b_high = b >> 32;
	__u64 first = a_high * b_low + (a_low * b_low >> 32);
	__u64 second = a_low * b_high + (__u32)first;

	return a_high * b_high + (first >> 32) + (second >> 32);
}

static inline __attribute__((always_inline)) __u64 token_clock(const struct limit *limit,
							       __u64 now_ns)
{
	__u64 elapsed_ns = now_ns - limit->since_ns;
	__u64 now_tokens = limit->base;

	if ((__s64)elapsed_ns <= 0)
		return now_tokens;
	if (limit->window_ns)
		return now_tokens + elapsed_ns / limit->window_ns * limit->whole;
	now_tokens += elapsed_ns * limit->whole + multiply_high(elapsed_ns, limit->fraction);
	return now_tokens & ~TAT_FLAGS;
}

/* Without regard to the horizon. */
static inline __attribute__((always_inline)) __u64 tat_ahead(__u64 tat, __u64 now_tokens)
{
	__u64 ahead = (tat & ~TAT_FLAGS) - now_tokens;

	return (__s64)ahead > 0 ? ahead : 0;
}

/* `meter` must have been read after `level`. */
static inline __attribute__((always_inline)) __u64 tat_debt(const struct limit *limit, __u64 tat,
							    __u64 now_tokens)
{
	__u64 ahead = (tat & ~TAT_FLAGS) - now_tokens;

	return ahead <= limit->max_debt ? ahead : 0;
}

/* A packet that costs more than the burst passes when the bucket is full. */
static inline __attribute__((always_inline)) int limit_admits(const struct limit *limit, __u64 debt,
							      __u64 cost)
{
	return debt + cost <= limit->burst ||
	       (!debt && limit->burst && !(limit->flags & LIMIT_STRICT));
}

/* After a change some keys may owe more than the burst, and the horizon stays wide for them. */
static inline __attribute__((always_inline)) int limit_needs_trimming(const struct limit *limit)
{
	return limit->max_debt != limit->burst + MAX_DEBT_MARGIN &&
	       !(limit->flags & (LIMIT_FLEET_SHARE | LIMIT_COUNTS_SLOTS));
}

/* What the meter hands out in that long, on average. */
static inline __attribute__((always_inline)) __u64 limit_tokens_in(const struct limit *limit,
								   __u64 span_ns)
{
	if (!limit->window_ns)
		return span_ns * limit->whole + multiply_high(span_ns, limit->fraction);
	return limit->whole / limit->window_ns * span_ns +
	       (limit->whole % limit->window_ns) / (limit->window_ns / span_ns + 1);
}
