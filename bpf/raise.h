/* Brings the level of a fleet rule's key up to what the key has used on all hosts. */
#pragma once

#include "slots.h"

/* What the newest `slots` of a window hold, with `sum` in all. */
GLOBAL __u64 window_newest(const struct rule_config *rule, const struct turn *turn, __u64 sum,
			   __u32 slots)
{
	if (!rule || !turn)
		return 0;
	for (__u32 done = 0; done < WINDOW_MAX_SLOTS && done < rule->tables.extension_words; done++)
		sum -= window_count(rule, turn, slots - 1 + done);
	return sum;
}

static __always_inline __u64 larger(__u64 a, __u64 b)
{
	return a + ((b - a) & sign_mask(a - b));
}

/*
 * These two are for the slot in `turn`, and false after a race. An override has the same horizon as
 * its rule.
 */

/* The newest `slots` come to hold turn->cost. What they lack is first taken from older ones. */
GLOBAL int window_raise(const struct rule_config *rule, const struct turn *turn, __u64 *tat,
			__u64 now_tokens, __u32 slots)
{
	__u64 debt, old, sum;

	if (!rule || !turn || !tat)
		return true;
	debt = tat_debt(&rule->limit, turn->seen, now_tokens);
	if (window_age(rule, debt) > 0)
		window_roll(rule, turn, tat, now_tokens, debt);
	if (window_age(rule, debt))
		return false;
	if (!debt && turn->seen != (window_level(rule, now_tokens, 0) | WINDOW_FRESH)) {
		__sync_val_compare_and_swap(tat, turn->seen,
					    window_level(rule, now_tokens, 0) | WINDOW_FRESH);
		return false;
	}
	if (window_newest(rule, turn, window_sum(debt), slots) >= turn->cost)
		return true;
	if (!level_lock(tat, turn->seen))
		return false;
	old = window_newest(rule, turn, window_sum(debt), 1);
	sum = larger(old, turn->cost & sign_mask(slots - 2ull));
	for (__u32 word = 0; word < WINDOW_MAX_SLOTS && word < rule->tables.extension_words;
	     word++) {
		__u64 before = sum;

		old += window_count(rule, turn, word);
		sum = larger(old, turn->cost & sign_mask(slots - 3ull - word));
		ledger_write(&rule->tables, turn->slot, word, sum - before);
	}
	level_unlock(tat, turn->seen,
		     window_level(rule, now_tokens, sum) | (turn->seen & TAT_REFUSED));
	return true;
}

/* The newest packets, turn->cost of them, come to have at least `life` left. */
GLOBAL int log_raise(const struct rule_config *rule, const struct turn *turn, __u64 *tat,
		     __u64 now_tokens, __u64 life)
{
	__u64 packets, elapsed, newest;

	if (!rule || !turn || !tat)
		return true;
	packets = turn->cost >> COUNT_SHIFT;
	elapsed = log_elapsed(&rule->limit, turn->seen, now_tokens);
	if (!packets || log_life(rule, turn, (__u32)packets - 1, elapsed) >= life)
		return true;
	if (!level_lock(tat, turn->seen))
		return false;
	newest = larger(LOG_SPAN - elapsed, life);
	for (__u32 word = 0; word < EXTENSION_MAX_WORDS && word < rule->tables.extension_words;
	     word++)
		ledger_write(&rule->tables, turn->slot, word,
			     LOG_SPAN - newest +
				     larger(log_life(rule, turn, word + 1, elapsed),
					    life & sign_mask(word + 1ull - packets)));
	level_unlock(tat, turn->seen,
		     ((now_tokens & ~LOG_LOW_BITS) + newest) | (turn->seen & TAT_REFUSED));
	return true;
}

/* Another host's slots may turn a little sooner or later, so the nearest edge is taken. */
static __always_inline bool ledger_raise(const struct rule_config *rule, const struct limit *limit,
					 const struct turn *turn, __u64 *tat, __u64 until_ns)
{
	__u64 now_tokens = token_clock(limit, clock_exact_ns());
	__u64 life = tat_ahead(token_clock(limit, until_ns + limit->window_ns / 2), now_tokens);
	__u64 jumps = life / WINDOW_JUMP;

	if (level_is_locked(rule, turn->seen))
		return false;
	if (rule->method == METHOD_WINDOW)
		return !jumps ||
		       window_raise(rule, turn, tat, now_tokens,
				    jumps < rule->slots ? rule->slots + 1 - (__u32)jumps : 1);
	return log_raise(rule, turn, tat, now_tokens,
			 life < LOG_SPAN ? life & ~LOG_LOW_BITS : LOG_SPAN);
}

/* `level` with at least the debt and the warmth that the fleet has. */
static __always_inline __u64 bucket_raised(const struct rule_config *rule,
					   const struct limit *limit, __u64 tat, __u64 now_tokens,
					   const struct job_debt *debt)
{
	if (tat_debt(limit, tat & ~method_low_bits(rule->method), now_tokens) < debt->tokens)
		tat = level_moved(rule, tat, now_tokens + debt->tokens) |
		      (debt->tokens >= limit->burst ? TAT_REFUSED : 0);
	if (rule->method == METHOD_WARMING && warmth_of(tat) < debt->warmth)
		tat += (debt->warmth - warmth_of(tat)) << WARMTH_SHIFT;
	return tat;
}
