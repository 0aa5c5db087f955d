/* A note: a fact about a key that runs out, in one word of a table. */
#pragma once

#include <linux/types.h>

/* From the top: a spare bit, FLOW_PROVEN, when it was written, its life, and 19 bits of facts. */
#define FLOW_PROVEN	(1ull << 62) /* no stranger could have caused it */
#define FLOW_TIME_SHIFT 24
#define FLOW_TIME_MASK	((1ull << 38) - 1)
#define FLOW_LIFE_SHIFT 19
#define FLOW_TICK_SHIFT 22 /* 4 ms */

/* A life is a power of two of ticks. */
enum flow_life {
	LIFE_17_SECONDS = 12,
	LIFE_2_MINUTES = 15,
	LIFE_3_DAYS = 26,
	LIFE_104_DAYS = 31,
};

/* The facts of a connection or a known source. Only the latter lives for 104 days. */
#define FLOW_INTERFACE	   0xffff /* the low bits of link.group; 0 for any */
#define CONNECTION_CLOSING 0x10000

static inline __attribute__((always_inline)) __u64 flow_make(__u64 now_ns, enum flow_life life,
							     __u64 facts)
{
	return (now_ns >> FLOW_TICK_SHIFT & FLOW_TIME_MASK) << FLOW_TIME_SHIFT |
	       (__u64)life << FLOW_LIFE_SHIFT | facts;
}

static inline __attribute__((always_inline)) enum flow_life flow_life(__u64 note)
{
	return note >> FLOW_LIFE_SHIFT & 31;
}

/* Negative if another core, with a newer clock, has just written it. */
static inline __attribute__((always_inline)) __s64 flow_age_ticks(__u64 note, __u64 now_ns)
{
	return (__s64)(((now_ns >> FLOW_TICK_SHIFT) - (note >> FLOW_TIME_SHIFT)) << 26) >> 26;
}
