/*
 * An entry of the flow table: what is known of a flow, a connection or a source, in one word.
 *
 *   63  62       61                     24 23    19 18            0
 *   +---+--------+------------------------+--------+--------------+
 *   | 0 | proven | when written, in ticks | life   | facts        |
 *   +---+--------+------------------------+--------+--------------+
 */
#pragma once

#include "weir/compiler.h"

#define FLOW_PROVEN	(1ull << 62) /* no stranger could have caused it */
#define FLOW_TIME_SHIFT 24
#define FLOW_TIME_MASK	((1ull << 38) - 1)
#define FLOW_TIME	(FLOW_TIME_MASK << FLOW_TIME_SHIFT)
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
#define FLOW_INTERFACE	   0xffff /* the low bits of interface_info.group; 0 for any */
#define CONNECTION_CLOSING 0x10000

INLINE __u64 flow_make(__u64 now_ns, enum flow_life life, __u64 facts)
{
	return (now_ns >> FLOW_TICK_SHIFT & FLOW_TIME_MASK) << FLOW_TIME_SHIFT |
	       (__u64)life << FLOW_LIFE_SHIFT | facts;
}

INLINE enum flow_life flow_life(__u64 entry)
{
	return entry >> FLOW_LIFE_SHIFT & 31;
}

/* Negative if another CPU, with a newer clock, has just written it. */
INLINE __s64 flow_age_ticks(__u64 entry, __u64 now_ns)
{
	return (__s64)(((now_ns >> FLOW_TICK_SHIFT) - (entry >> FLOW_TIME_SHIFT)) << 26) >> 26;
}
