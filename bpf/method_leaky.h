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

GLOBAL int leaky_take(struct cpu_state *cpu, const struct rule_config *rule,
		      const struct limit *limit, __u64 *tat, struct charge *charge)
{
	__u64 seen, now_tokens, debt;
	struct request req;

	if (!HAS(FEATURE_PACING) || !cpu || !rule || !limit || !tat || !limit->burst)
		return OUTCOME_REFUSED;
	req = (struct request){limit, cpu->turn.cost, &cpu->clock, charge};
	seen = cpu->turn.seen;
	if (refuses_roughly(&req, seen,
			    tat_debt(limit, seen, token_clock(limit, cpu->clock.now_ns)) >
				    limit->burst))
		return OUTCOME_REFUSED;
	now_tokens = exact_meter(&req);
	debt = tat_debt(limit, seen, now_tokens);
	if (debt > limit->burst)
		return (int)bucket_refuse(tat, seen);
	if (!charge)
		return OUTCOME_ADMITTED;
	charge->delay_ns = leaky_delay_ns(rule, limit, debt);
	return (int)bucket_store(&req, tat, seen,
				 (now_tokens + debt + req.cost) | (debt ? seen & TAT_REFUSED : 0));
}
