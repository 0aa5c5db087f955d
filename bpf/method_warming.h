/*
 * Token buckets that warm up. A key's warmth is ten bits of its level. It grows with the time that
 * the key's packets take, and falls with the time that its bucket overflows. A cold key pays three
 * times for a packet, and its bucket holds just one. So traffic that comes in trains overflows
 * it between them, however heavy: a short gap after a refusal counts as load too.
 */
#pragma once

#include "bucket.h"
#include "weir/level.h"

static __always_inline __u64 warming_level(const struct request *req, __u64 reading, __u64 warmth,
					   __u64 step)
{
	__u64 cost = req->cost * 3 * WARM / (WARM + 2 * warmth);

	warmth += warmth_between(reading, cost, step);
	return ((reading + cost + WARMTH_LOW_BITS) & ~WARMTH_LOW_BITS) |
	       (warmth < WARM ? warmth : WARM) << WARMTH_SHIFT;
}

GLOBAL int warming_take(struct cpu_state *cpu, const struct rule_config *rule,
			const struct limit *limit, __u64 *tat, struct charge *charge)
{
	__u64 seen, reading, now_tokens, debt, warmth, step, floor;
	struct request req;

	if (!HAS(FEATURE_WARM_UP) || !cpu || !rule || !limit || !tat)
		return OUTCOME_REFUSED;
	req = (struct request){limit, cpu->turn.cost, &cpu->clock, charge};
	seen = cpu->turn.seen;
	reading = seen & ~WARMTH_LOW_BITS;
	if (refuses_roughly(
		    &req, seen,
		    !limit_admits(limit,
				  tat_debt(limit, reading, token_clock(limit, cpu->clock.now_ns)),
				  req.cost)))
		return OUTCOME_REFUSED;
	now_tokens = exact_meter(&req);
	debt = tat_debt(limit, reading, now_tokens);
	if (!limit_admits(limit, debt, req.cost))
		return (int)bucket_refuse(tat, seen);
	if (!charge)
		return OUTCOME_ADMITTED;

	step = warmth_step(rule, limit);
	warmth = warmth_of(seen);
	floor = warmth_floor(limit, req.cost, warmth);
	if (debt > floor)
		return (int)bucket_store(&req, tat, seen,
					 warming_level(&req, reading, warmth, step) |
						 (seen & TAT_REFUSED));

	__u64 gap = warmth_between(reading, now_tokens + floor - reading, step);

	warmth = warmth_after(seen, gap);
	if (warmth < warmth_of(seen))
		floor = warmth_floor(limit, req.cost, warmth);
	return (int)bucket_store(&req, tat, seen,
				 warming_level(&req, now_tokens + floor, warmth, step));
}
