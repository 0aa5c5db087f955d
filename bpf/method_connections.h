/*
 * Counts a key's connections. Each is counted in the cell of the tick in which its place runs out,
 * so places that nobody gives back end by themselves. places.h moves connections between cells.
 */
#pragma once

#include "ledger.h"

/* The cell of a place that has just run out. */
static __always_inline __u32 cell_lapsed(const struct rule_config *rule, __u64 now_ns)
{
	return CELL_NAMED | ((cell_now(rule, false, now_ns) - OPENING_CELLS - 1) & CELL_TICKS);
}

static __always_inline bool cell_holds(const struct rule_config *rule, __u32 cell, __u64 now_ns)
{
	return cell_age(cell, cell_now(rule, cell & CELL_OPEN, now_ns)) <=
	       (cell & CELL_OPEN ? OPEN_CELLS : OPENING_CELLS);
}

/* By the whole tick, since the ring's length does not divide a turn of the bits that are kept. */
static __always_inline __u32 open_cell_word(const struct rule_config *rule, __u32 cell,
					    __u64 now_ns)
{
	__u64 newest = now_ns / open_tick_ns(rule) + OPEN_CELLS - 1;

	return OPENING_CELLS + (newest + 1 - cell_age(cell, (__u32)newest)) % OPEN_CELLS;
}

GLOBAL int cell_add(const struct rule_config *rule, const struct turn *turn, __u32 cell, int change,
		    __u64 now_ns)
{
	__u32 tick = cell & CELL_TICKS;
	__u64 *word, name;

	if (!HAS(FEATURE_CONNECTIONS) || !rule || !turn || !cell)
		return 0;
	word = ledger_at(&rule->tables, turn->slot,
			 cell & CELL_OPEN ? open_cell_word(rule, cell, now_ns)
					  : tick % OPENING_CELLS);
	name = (__u64)turn->tag << CELL_TAG_SHIFT | (__u64)tick << CELL_TICK_SHIFT;
	for (int i = 0; word && i < MAX_TRIES; i++) {
		__u64 seen = READ_ONCE(*word),
		      count = (seen & ~CELL_COUNT) == name ? seen & CELL_COUNT : 0;

		if ((change < 0 && !count) ||
		    __sync_val_compare_and_swap(word, seen,
						name | (count + (__u64)(__s64)change)) == seen)
			break;
	}
	return 0;
}

_Static_assert(OPENING_CELLS + OPEN_CELLS <= LINE_WORDS + 1, "a key's cells lie on two lines");

GLOBAL __u64 connections_count(const struct rule_config *rule, const struct turn *turn,
			       __u64 now_ns)
{
	const __u64 *first, *second;
	__u64 count = 0, start;
	__u32 opening, open;

	if (!HAS(FEATURE_CONNECTIONS) || !rule || !turn)
		return 0;
	start = (__u64)turn->slot * rule->tables.extension_words;
	first = ledger_line(&rule->tables, start);
	second = ledger_line(&rule->tables, start + OPENING_CELLS + OPEN_CELLS - 1);
	if (!first || !second)
		return 0;
	opening = cell_now(rule, false, now_ns);
	open = cell_now(rule, true, now_ns);
	for (__u32 i = 0; i < OPENING_CELLS + OPEN_CELLS; i++) {
		const __u64 *line = start % LINE_WORDS + i < LINE_WORDS ? first : second;
		__u64 word = READ_ONCE(line[bounded(start + i, LINE_WORDS)]);
		__u64 age = cell_age((__u32)(word >> CELL_TICK_SHIFT),
				     i < OPENING_CELLS ? opening : open);

		count += word & CELL_COUNT &
			 sign_mask(age - (i < OPENING_CELLS ? OPENING_CELLS : OPEN_CELLS) - 1) &
			 sign_mask(((word >> CELL_TAG_SHIFT) ^ (__u16)turn->tag) - 1);
	}
	return count;
}

/* The level keeps the slot for as long as a place in `cell` lasts. */
static __always_inline __u64 connections_level(const struct rule_config *rule, __u64 now_tokens,
					       __u32 cell)
{
	__u64 life_ns = cell & CELL_OPEN ? OPEN_CELLS * open_tick_ns(rule)
					 : (__u64)OPENING_CELLS << OPENING_TICK_SHIFT;

	return (now_tokens + life_ns * CONNECTION_TOKENS_A_NS) & ~(TAT_FLAGS | TAT_LOCKED);
}

static __always_inline bool connections_exceed(const struct cpu_state *cpu,
					       const struct rule_config *rule,
					       const struct limit *limit, __u64 more)
{
	return (connections_count(rule, &cpu->turn, cpu->clock.now_ns) + more) << COUNT_SHIFT >
	       limit->burst;
}

/* Another core may have changed the level, and for a shorter time. */
GLOBAL int connections_keep_slot(const struct limit *limit, __u64 *tat, __u64 now_tokens,
				 __u64 next)
{
	for (int i = 0; limit && tat && i < MAX_TRIES; i = loop_next(i)) {
		__u64 seen = READ_ONCE(*tat);

		if (next - now_tokens <= tat_debt(limit, seen, now_tokens) || seen & TAT_LOCKED ||
		    __sync_val_compare_and_swap(tat, seen, next) == seen)
			break;
	}
	return 0;
}

/* Moves one connection from turn.from to turn.to. Only a place that is opening can be refused. */
GLOBAL int connections_take(struct cpu_state *cpu, const struct rule_config *rule,
			    const struct limit *limit, __u64 *tat, struct charge *charge)
{
	const struct turn *turn;
	__u64 now_tokens;
	bool opening;

	if (!HAS(FEATURE_CONNECTIONS) || !cpu || !rule || !limit || !tat)
		return OUTCOME_REFUSED;
	turn = &cpu->turn;
	opening = turn->to && !(turn->to & CELL_OPEN);
	if (opening && connections_exceed(cpu, rule, limit, 1))
		return (int)bucket_refuse(tat, turn->seen);
	if (!charge)
		return OUTCOME_ADMITTED;
	charge->before = charge->after = 0;
	cell_add(rule, turn, turn->to, 1, cpu->clock.now_ns);
	if (opening && connections_exceed(cpu, rule, limit, 0)) {
		cell_add(rule, turn, turn->to, -1, cpu->clock.now_ns);
		return OUTCOME_REFUSED;
	}
	cell_add(rule, turn, turn->from, -1, cpu->clock.now_ns);

	now_tokens = token_clock(limit, cpu->clock.now_ns);
	if (turn->to)
		connections_keep_slot(limit, tat, now_tokens,
				      connections_level(rule, now_tokens, turn->to));
	return OUTCOME_ADMITTED;
}
