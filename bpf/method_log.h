/*
 * Sliding logs. The level runs out with the newest packet. The ledger has, newest first, how much
 * life each packet before it had left when that one came.
 */
#pragma once

#include "ledger.h"

static __always_inline __u64 log_level(__u64 meter, __u64 fresh_packets)
{
	fresh_packets = fresh_packets < LOG_MAX_PACKETS ? fresh_packets : LOG_MAX_PACKETS;
	return ((meter & ~LOG_LOW_BITS) + LOG_SPAN) | fresh_packets << LOG_FRESH_SHIFT;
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
		life = fresh ? 0 : ledger_read(&rule->store, turn->slot, newer - 1);
	return life > elapsed ? life - elapsed : 0;
}

/* More packets than the log holds pass when it is empty. */
static __always_inline bool log_is_full(const struct rule_config *rule, const struct request *req,
					const struct turn *turn, __u64 meter)
{
	__u64 room = req->limit->burst > req->cost ? req->limit->burst - req->cost : 0;

	return !limit_admits(req->limit, 0, req->cost) ||
	       log_life(rule, turn, (__u32)(room >> LEDGER_SHIFT),
			log_elapsed(req->limit, turn->seen, meter));
}

static __always_inline bool log_append(const struct rule_config *rule, const struct limit *limit,
				       const struct turn *turn, __u64 *level, __u64 meter)
{
	__u64 packets = turn->cost >> LEDGER_SHIFT, elapsed = log_elapsed(limit, turn->seen, meter);

	if (elapsed == LOG_SPAN)
		return __sync_val_compare_and_swap(level, turn->seen, log_level(meter, packets)) ==
		       turn->seen;
	if (!level_lock(level, turn->seen))
		return false;
	for (__u32 done = 0; done < LEDGER_MAX_WORDS && done < rule->store.ledger_words; done++) {
		__u32 newer = rule->store.ledger_words - done;
		__u64 is_new = sign_mask(newer - packets);

		ledger_write(&rule->store, turn->slot, newer - 1,
			     log_life(rule, turn, (__u32)((newer - packets) & ~is_new),
				      elapsed & ~is_new));
	}
	return level_unlock(level, turn->seen,
			    (elapsed ? log_level(meter, 0) : turn->seen & ~LOG_LOW_BITS) |
				    (turn->seen & LEVEL_REFUSED));
}

/* A charge cannot be taken back. */
GLOBAL int log_take(struct core *core, const struct rule_config *rule, const struct limit *limit,
		    __u64 *level, struct charge *charge)
{
	const struct turn *turn;
	struct request req;
	__u64 meter;

	if (!HAS(FEATURE_LOGS) || !core || !rule || !limit || !level)
		return OUTCOME_REFUSED;
	turn = &core->turn;
	req = (struct request){limit, turn->cost, &core->clock, charge};
	if (refuses_roughly(&req, turn->seen, true) &&
	    log_is_full(rule, &req, turn, limit_meter(limit, core->clock.now_ns)))
		return OUTCOME_REFUSED;
	meter = exact_meter(&req);
	if (log_is_full(rule, &req, turn, meter))
		return READ_ONCE(*level) == turn->seen ? (int)bucket_refuse(level, turn->seen)
						       : OUTCOME_RACED;
	if (!charge)
		return OUTCOME_ADMITTED;
	charge->before = charge->after = 0;
	return log_append(rule, limit, turn, level, meter) ? OUTCOME_ADMITTED : OUTCOME_RACED;
}
