/*
 * Sliding windows. The level has the sum of the window, and how many slots ago that was right. So
 * within a slot a packet is one compare-and-swap, and only the first of a slot needs the ledger,
 * which has the counts of the slots before, newest first.
 */
#pragma once

#include "ledger.h"

static __always_inline __u64 window_level(const struct rule_config *rule, __u64 now_tokens,
					  __u64 sum)
{
	return now_tokens + (rule->slots - 1ull) * WINDOW_JUMP + sum;
}

/* Negative if a core with a newer clock has moved on. */
static __always_inline __s64 window_age(const struct rule_config *rule, __u64 debt)
{
	return debt ? rule->slots - 1ll - (__s64)(debt / WINDOW_JUMP) : 0;
}

static __always_inline __u64 window_count(const struct rule_config *rule, const struct turn *turn,
					  __u32 word)
{
	return turn->seen & WINDOW_FRESH ? 0 : ledger_read(&rule->tables, turn->slot, word);
}

/* Moves a level on to the slot of `meter`, which is `debt` behind it. */
static __always_inline void window_roll(const struct rule_config *rule, const struct turn *turn,
					__u64 *tat, __u64 now_tokens, __u64 debt)
{
	__u64 age = (__u64)window_age(rule, debt), newest = window_sum(debt), sum = 0;

	if (!level_lock(tat, turn->seen))
		return;
	for (__u32 word = 0; word < WINDOW_MAX_SLOTS && word < rule->tables.extension_words; word++)
		newest -= window_count(rule, turn, word);
	for (__u32 done = 0; done < WINDOW_MAX_SLOTS && done < rule->tables.extension_words;
	     done++) {
		__u32 word = rule->tables.extension_words - 1 - done;
		__u64 count = window_count(rule, turn, (__u32)(word - age)) |
			      (newest & sign_mask(((word + 1) ^ age) - 1));

		ledger_write(&rule->tables, turn->slot, word, count);
		sum += count;
	}
	sum = window_sum(sum) & ~(TAT_FLAGS | TAT_LOCKED);
	level_unlock(tat, turn->seen,
		     sum ? window_level(rule, now_tokens, sum) | (turn->seen & TAT_REFUSED)
			 : now_tokens);
}

GLOBAL int window_take(struct cpu_state *cpu, const struct rule_config *rule,
		       const struct limit *limit, __u64 *tat, struct charge *charge)
{
	__u64 seen, now_tokens, debt;
	struct request req;

	if (!HAS(FEATURE_WINDOWS) || !cpu || !rule || !limit || !tat)
		return OUTCOME_REFUSED;
	req = (struct request){limit, cpu->turn.cost, &cpu->clock, charge};
	seen = cpu->turn.seen;
	debt = tat_debt(limit, seen, token_clock(limit, cpu->clock.now_ns));
	if (!window_age(rule, debt) &&
	    refuses_roughly(&req, seen, !limit_admits(limit, window_sum(debt), req.cost)))
		return OUTCOME_REFUSED;

	now_tokens = exact_meter(&req);
	debt = tat_debt(limit, seen, now_tokens);
	if (window_age(rule, debt) > 0) {
		window_roll(rule, &cpu->turn, tat, now_tokens, debt);
		return OUTCOME_RACED;
	}
	if (!limit_admits(limit, window_sum(debt), req.cost))
		return (int)bucket_refuse(tat, seen);
	if (!charge)
		return OUTCOME_ADMITTED;
	return (int)bucket_store(&req, tat, seen,
				 debt ? seen + req.cost
				      : window_level(rule, now_tokens, req.cost) | WINDOW_FRESH);
}
