/*
 * Counts a key's connections. The extension is two rings of cells, one for this host's own SYNs and
 * one for open connections. A connection is counted in the cell of the tick in which it will time
 * out, so those that are never seen to close go by themselves. bpf/conntrack/connlimit.h moves
 * connections from cell to cell. The TAT only keeps the key's slot for as long as a cell counts.
 *
 *   63                48 47      24 23       0
 *   +-------------------+----------+----------+
 *   | low bits of a tag | tick     | count    |   an extension outlasts its key, hence the tag
 *   +-------------------+----------+----------+
 */
#pragma once

#include "algo/request.h"

#define CONNECTION_TOKENS_A_NS 8
#define OPENING_CELLS	       4
#define OPEN_CELLS	       5
#define OPENING_TICK_SHIFT     30 /* 1.07 s */

#define CELL_COUNT	0xffffffull
#define CELL_TICK_SHIFT 24
#define CELL_TAG_SHIFT	48

/* A cell's name is its tick, with CELL_OPEN for the ring of open connections. */
#define CELL_TICKS 0xffffffu
#define CELL_OPEN  (1u << 24)
#define CELL_NAMED (1u << 25) /* so that 0 is no cell */

INLINE __u64 open_tick_ns(const struct rule_config *rule)
{
	return rule->span_ns / (OPEN_CELLS - 1) + 1;
}

/* The cell for a connection that is counted now. */
INLINE __u32 cell_now(const struct rule_config *rule, bool open, __u64 now_ns)
{
	if (open)
		return CELL_NAMED | CELL_OPEN |
		       ((now_ns / open_tick_ns(rule) + OPEN_CELLS - 1) & CELL_TICKS);
	return CELL_NAMED | (((now_ns >> OPENING_TICK_SHIFT) + OPENING_CELLS - 1) & CELL_TICKS);
}

/* 1 for the newest cell, and 0 for one that a CPU with a newer clock has started. */
INLINE __u32 cell_age(__u32 cell, __u32 newest)
{
	return (newest + 1 - cell) & CELL_TICKS;
}

/* The cell that has just timed out. */
INLINE __u32 cell_expired(const struct rule_config *rule, __u64 now_ns)
{
	return CELL_NAMED | ((cell_now(rule, false, now_ns) - OPENING_CELLS - 1) & CELL_TICKS);
}

INLINE bool cell_counts(const struct rule_config *rule, __u32 cell, __u64 now_ns)
{
	return cell_age(cell, cell_now(rule, cell & CELL_OPEN, now_ns)) <=
	       (cell & CELL_OPEN ? OPEN_CELLS : OPENING_CELLS);
}

/* How many more ticks the word counts for the key, the present one included. */
INLINE __u64 cell_ticks_left(__u64 word, __u32 tag, __u32 newest, __u64 cells)
{
	return subtract_or_zero(cells + 1, cell_age((__u32)(word >> CELL_TICK_SHIFT), newest)) &
	       sign_mask(((word >> CELL_TAG_SHIFT) ^ (__u16)tag) - 1);
}

INLINE __u64 ring_count(const struct request *req, bool open)
{
	__u64 first = open ? OPENING_CELLS : 0, cells = open ? OPEN_CELLS : OPENING_CELLS,
	      count = 0;
	__u32 newest = cell_now(req->rule, open, req->now_ns);

	for (__u64 i = 0; i < cells; i++) {
		__u64 word = READ_ONCE(*extension_word(req, first + i));

		count += word & CELL_COUNT &
			 sign_mask(-cell_ticks_left(word, req->tag, newest, cells));
	}
	return count;
}

INLINE bool connlimit_is_full(const struct request *req)
{
	return (ring_count(req, false) + ring_count(req, true) + 1) << COUNT_SHIFT >
	       req->limit->burst;
}

/* An open cell goes by the whole tick, since its ring does not divide a turn of CELL_TICKS. */
INLINE __u64 *cell_word(const struct request *req, __u32 cell)
{
	__u64 newest = req->now_ns / open_tick_ns(req->rule) + OPEN_CELLS - 1;

	if (!(cell & CELL_OPEN))
		return extension_word(req, cell % OPENING_CELLS);
	return extension_word(req, OPENING_CELLS + (newest + 1 - cell_age(cell, (__u32)newest)) %
							   OPEN_CELLS);
}

/* A word that still names an older cell is started afresh. */
INLINE void cell_add(const struct request *req, __u32 cell, __s64 change)
{
	__u64 name = (__u64)req->tag << CELL_TAG_SHIFT | (__u64)(cell & CELL_TICKS)
								 << CELL_TICK_SHIFT;
	__u64 *word = cell_word(req, cell),
	      count = (*word & ~CELL_COUNT) == name ? *word & CELL_COUNT : 0;

	if (count || change > 0)
		WRITE_ONCE(*word, name | (count + (__u64)change));
}

/* Moves one connection from check->from_cell to check->to_cell. Only a handshake can be refused. */
INLINE enum take_outcome connlimit_take(struct request *req)
{
	const struct check *check = req->check;
	bool is_open = check->to_cell & CELL_OPEN;
	__u64 life_ns = is_open ? OPEN_CELLS * open_tick_ns(req->rule)
				: (__u64)OPENING_CELLS << OPENING_TICK_SHIFT;
	__u64 life =
		larger(check->to_cell ? life_ns * CONNECTION_TOKENS_A_NS : 0, request_debt(req));

	req->next = (req->now_tokens + life) & ~(TAT_FLAGS | TAT_LOCKED);
	if (!req->extension.page || (req->charging && !request_lock(req)))
		return OUTCOME_RETRY;
	if (check->needs_room && connlimit_is_full(req))
		return OUTCOME_REFUSED;
	if (req->charging && check->to_cell)
		cell_add(req, check->to_cell, 1);
	if (req->charging && check->from_cell)
		cell_add(req, check->from_cell, -1);
	return OUTCOME_ADMITTED;
}

/* A fleet shares only totals of connections, and so raises no key. */
INLINE bool connlimit_raise(struct request *req, const struct job_debt *debt)
{
	(void)debt;
	req->next = req->seen;
	return true;
}
