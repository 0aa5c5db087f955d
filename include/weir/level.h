/* What the levels and ledgers of weir/method.h say. bpf/method_*.h tell how they are kept. */
#pragma once

#include "weir/config.h"

#define ARITHMETIC static inline __attribute__((always_inline))

/* What a rule of bytes takes for a packet, where there is none to measure. */
#define USUAL_PACKET_BYTES 1500ull

ARITHMETIC __u64 usual_cost(const struct rule_config *rule)
{
	return (rule->counts_bytes ? USUAL_PACKET_BYTES : 1) << rule->cost_shift;
}

#define WARM	     1023ull
#define WARMTH_SHIFT 2
#define SHORT_GAP    (WARM / 4)

ARITHMETIC __u64 warmth_of(__u64 tat)
{
	return (tat & WARMTH_LOW_BITS) >> WARMTH_SHIFT;
}

/* The tokens that one degree of warmth takes. */
ARITHMETIC __u64 warmth_step(const struct rule_config *rule, const struct limit *limit)
{
	return limit_tokens_in(limit, rule->span_ns / WARM) + 1;
}

/* The degrees between two readings. They lie on a fixed grid, so that small steps add up. */
ARITHMETIC __u64 warmth_between(__u64 first, __u64 tokens, __u64 step)
{
	return (first % step + tokens) / step;
}

/* Once the bucket has overflowed for `gap` degrees. */
ARITHMETIC __u64 warmth_after(__u64 tat, __u64 gap)
{
	__u64 warmth = warmth_of(tat);

	if (tat & TAT_REFUSED && gap <= SHORT_GAP)
		return warmth + gap < WARM ? warmth + gap : WARM;
	return gap < warmth ? warmth - gap : 0;
}

/* The debt of a bucket that is as full as its warmth allows. */
ARITHMETIC __u64 warmth_floor(const struct limit *limit, __u64 cost, __u64 warmth)
{
	return (limit->burst > cost ? limit->burst - cost : 0) / WARM * (WARM - warmth);
}

#define WINDOW_FRESH TAT_ESTIMATED /* all of the sum is from one slot, and the ledger is stale */

ARITHMETIC __u64 window_sum(__u64 debt)
{
	return debt % WINDOW_JUMP;
}

/* If this field of a log's level is not 0, that many packets came at once; the ledger is stale. */
#define LOG_FRESH_SHIFT 3

ARITHMETIC __u64 log_fresh_packets(__u64 tat)
{
	return (tat & LOG_LOW_BITS) >> LOG_FRESH_SHIFT;
}

/* Since the newest packet; LOG_SPAN if that has run out. */
ARITHMETIC __u64 log_elapsed(const struct limit *limit, __u64 tat, __u64 now_tokens)
{
	__u64 debt = tat_debt(limit, tat & ~LOG_LOW_BITS, now_tokens & ~LOG_LOW_BITS);

	return debt < LOG_SPAN ? LOG_SPAN - debt : 0;
}

/* A cell's name is a tick, with CELL_OPEN for the ring of completed connections. */
#define CELL_TICKS	   0xffffffu
#define CELL_OPEN	   (1u << 24)
#define CELL_NAMED	   (1u << 25) /* so that 0 is no cell */
#define OPENING_TICK_SHIFT 30	      /* 1.07 s */

/* A cell is a piece of its key's tag, since a ledger outlasts keys; its tick; and its count. */
#define CELL_COUNT	0xffffffull
#define CELL_TICK_SHIFT 24
#define CELL_TAG_SHIFT	48

ARITHMETIC __u64 open_tick_ns(const struct rule_config *rule)
{
	return rule->span_ns / (OPEN_CELLS - 1) + 1;
}

/* The cell for a place that is taken now. */
ARITHMETIC __u32 cell_now(const struct rule_config *rule, _Bool open, __u64 now_ns)
{
	if (open)
		return CELL_NAMED | CELL_OPEN |
		       ((now_ns / open_tick_ns(rule) + OPEN_CELLS - 1) & CELL_TICKS);
	return CELL_NAMED | (((now_ns >> OPENING_TICK_SHIFT) + OPENING_CELLS - 1) & CELL_TICKS);
}

/* Ticks since a place in the cell was taken; a core with a newer clock may be one ahead. */
ARITHMETIC __u32 cell_age(__u32 cell, __u32 newest)
{
	return (newest + 1 - cell) & CELL_TICKS;
}
