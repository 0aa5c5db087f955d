/*
 * Sliding logs. The level runs out with the newest packet. The ledger has, newest first, how much
 * life each packet before it had left when that one came.
 */
#pragma once

#include "ledger.h"

static __always_inline __u64 log_level(__u64 now_tokens, __u64 fresh_packets)
{
	fresh_packets = fresh_packets < LOG_MAX_PACKETS ? fresh_packets : LOG_MAX_PACKETS;
	return ((now_tokens & ~LOG_LOW_BITS) + LOG_SPAN) | fresh_packets << LOG_FRESH_SHIFT;
}

/* What is left, after `elapsed`, of the life of the packet that has `newer` packets after it. */
GLOBAL __u64 log_life(const struct rule_config *rule, const struct turn *turn, __u32 newer,
		      __u64 elapsed)
{
	__u64 life = LOG_SPAN, fresh;

	if (!rule || !turn)
		return 0;
	fresh = log_fresh_packets(turn->seen);
	if (newer && newer >= fresh)
		life = fresh ? 0 : ledger_read(&rule->tables, turn->slot, newer - 1);
	return life > elapsed ? life - elapsed : 0;
}

/* More packets than the log holds pass when it is empty. */
static __always_inline bool log_is_full(const struct rule_config *rule, const struct request *req,
					const struct turn *turn, __u64 now_tokens)
{
	__u64 room = req->limit->burst > req->cost ? req->limit->burst - req->cost : 0;

	return !limit_admits(req->limit, 0, req->cost) ||
	       log_life(rule, turn, (__u32)(room >> COUNT_SHIFT),
			log_elapsed(req->limit, turn->seen, now_tokens));
}

static __always_inline bool log_append(const struct rule_config *rule, const struct limit *limit,
				       const struct turn *turn, __u64 *tat, __u64 now_tokens)
{
	__u64 packets = turn->cost >> COUNT_SHIFT,
	      elapsed = log_elapsed(limit, turn->seen, now_tokens);

	if (elapsed == LOG_SPAN)
		return __sync_val_compare_and_swap(tat, turn->seen,
						   log_level(now_tokens, packets)) == turn->seen;
	if (!level_lock(tat, turn->seen))
		return false;
	for (__u32 done = 0; done < EXTENSION_MAX_WORDS && done < rule->tables.extension_words;
	     done++) {
		__u32 newer = rule->tables.extension_words - done;
		__u64 is_new = sign_mask(newer - packets);

		ledger_write(&rule->tables, turn->slot, newer - 1,
			     log_life(rule, turn, (__u32)((newer - packets) & ~is_new),
				      elapsed & ~is_new));
	}
	return level_unlock(tat, turn->seen,
			    (elapsed ? log_level(now_tokens, 0) : turn->seen & ~LOG_LOW_BITS) |
				    (turn->seen & TAT_REFUSED));
}

/* A charge cannot be taken back. */
GLOBAL int log_take(struct cpu_state *cpu, const struct rule_config *rule,
		    const struct limit *limit, __u64 *tat, struct charge *charge)
{
	const struct turn *turn;
	struct request req;
	__u64 now_tokens;

	if (!HAS(FEATURE_LOGS) || !cpu || !rule || !limit || !tat)
		return OUTCOME_REFUSED;
	turn = &cpu->turn;
	req = (struct request){limit, turn->cost, &cpu->clock, charge};
	if (refuses_roughly(&req, turn->seen, true) &&
	    log_is_full(rule, &req, turn, token_clock(limit, cpu->clock.now_ns)))
		return OUTCOME_REFUSED;
	now_tokens = exact_meter(&req);
	if (log_is_full(rule, &req, turn, now_tokens))
		return READ_ONCE(*tat) == turn->seen ? (int)bucket_refuse(tat, turn->seen)
						     : OUTCOME_RACED;
	if (!charge)
		return OUTCOME_ADMITTED;
	charge->before = charge->after = 0;
	return log_append(rule, limit, turn, tat, now_tokens) ? OUTCOME_ADMITTED : OUTCOME_RACED;
}
