/* A note: a fact about a key that runs out, in one word of a table. */
#pragma once

#include <linux/types.h>

/* From the top: a spare bit, NOTE_EARNED, when it was written, its life, and 19 bits of facts. */
#define NOTE_EARNED	(1ull << 62) /* no stranger could have caused it */
#define NOTE_TIME_SHIFT 24
#define NOTE_TIME_MASK	((1ull << 38) - 1)
#define NOTE_LIFE_SHIFT 19
#define NOTE_TICK_SHIFT 22 /* 4 ms */

/* A life is a power of two of ticks. */
enum note_life {
	LIFE_17_SECONDS = 12,
	LIFE_2_MINUTES = 15,
	LIFE_3_DAYS = 26,
	LIFE_104_DAYS = 31,
};

/* The facts of a connection or a known source. Only the latter lives for 104 days. */
#define NOTE_LINK    0xffff /* the low bits of link.group; 0 for any */
#define NOTE_CLOSING 0x10000

static inline __attribute__((always_inline)) __u64 note_make(__u64 now_ns, enum note_life life,
							     __u64 facts)
{
	return (now_ns >> NOTE_TICK_SHIFT & NOTE_TIME_MASK) << NOTE_TIME_SHIFT |
	       (__u64)life << NOTE_LIFE_SHIFT | facts;
}

static inline __attribute__((always_inline)) enum note_life note_life(__u64 note)
{
	return note >> NOTE_LIFE_SHIFT & 31;
}

/* Negative if another core, with a newer clock, has just written it. */
static inline __attribute__((always_inline)) __s64 note_age_ticks(__u64 note, __u64 now_ns)
{
	return (__s64)(((now_ns >> NOTE_TICK_SHIFT) - (note >> NOTE_TIME_SHIFT)) << 26) >> 26;
}
