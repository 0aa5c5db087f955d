/*
 * Leaky buckets. A key's debt is its queue, and the limit's burst is the queue that takes the
 * longest delay to drain. A qdisc holds the packets back; this only says for how long.
 */
#pragma once

#include "bucket.h"

/* Both are cut to 30 bits, so that their ratio times a delay fits in a word. */
static __always_inline __u64 leaky_delay_ns(const struct rule_config *rule,
					    const struct limit *limit, __u64 debt)
{
	__u64 scale = (limit->burst >> 30) + 1;

	return debt / scale * rule->span_ns / (limit->burst / scale | !limit->burst);
}

GLOBAL int leaky_take(struct core *core, const struct rule_config *rule, const struct limit *limit,
		      __u64 *level, struct charge *charge)
{
	__u64 seen, meter, debt;
	struct request req;

	if (!HAS(FEATURE_PACING) || !core || !rule || !limit || !level || !limit->burst)
		return OUTCOME_REFUSED;
	req = (struct request){limit, core->turn.cost, &core->clock, charge};
	seen = core->turn.seen;
	if (refuses_roughly(&req, seen,
			    level_debt(limit, seen, limit_meter(limit, core->clock.now_ns)) >
				    limit->burst))
		return OUTCOME_REFUSED;
	meter = exact_meter(&req);
	debt = level_debt(limit, seen, meter);
	if (debt > limit->burst)
		return (int)bucket_refuse(level, seen);
	if (!charge)
		return OUTCOME_ADMITTED;
	charge->delay_ns = leaky_delay_ns(rule, limit, debt);
	return (int)bucket_store(&req, level, seen,
				 (meter + debt + req.cost) | (debt ? seen & LEVEL_REFUSED : 0));
}
