/*
 * Token buckets and fixed windows: GCRA on one word, as weir/limit.h describes it.
 *
 * A busy CPU tries the cached clock first. The true time lies between that and the limit's lag
 * after it, so the early end decides whether a packet fits, and the late end what it leaves:
 *
 * - A key that is in debt at the late end too gets the same TAT at any time in between.
 * - A full bucket is charged as if the packet came at the late end, and marked TAT_ESTIMATED.
 *   tat_debt() trims that to one packet, since the packet surely came before now.
 * - Under a fast limit the next packet may come while the estimate is still ahead. If the bucket is
 *   full by the cached clock, it is estimated again. Each such packet needs a reading that is newer
 *   than the packet before it, so one packet at most is forgotten, and tat_debt() adds that.
 * - A key that the exact clock has refused may be refused again. The tokens that came in the
 *   meantime stay in its bucket.
 *
 * So no key gets more than its bound. The controller allows estimates only where they can cost a
 * key at most one packet and at most 1% of its burst.
 */
#pragma once

#include "algo/request.h"

/* With room for this many packets, CPUs that add to a TAT at once seldom have to take it back. */
#define AMPLE_PACKETS 512

INLINE enum take_outcome token_bucket_charge(struct request *req, __u64 debt)
{
	req->next = (req->now_tokens + debt + req->cost) | (debt ? req->seen & TAT_REFUSED : 0);
	return OUTCOME_ADMITTED;
}

INLINE bool token_bucket_admits(const struct request *req, __u64 debt)
{
	return limit_admits(req->limit, debt, req->cost + req->reserve);
}

INLINE enum take_outcome token_bucket_take(struct request *req)
{
	__u64 debt = request_debt(req);

	return token_bucket_admits(req, debt) ? token_bucket_charge(req, debt) : OUTCOME_REFUSED;
}

/* The most tokens that can have come since the cached clock: none, in the middle of a window. */
INLINE __u64 token_bucket_lag(const struct request *req)
{
	const struct limit *limit = req->limit;

	if (likely(!limit->window_ns))
		return limit_lag(limit);
	return token_clock(limit, req->now_ns + (1ull << limit->lag_shift)) - req->now_tokens;
}

INLINE bool token_bucket_may_estimate(const struct request *req, __u64 ahead, __u64 lag)
{
	const struct limit *limit = req->limit;

	if (!(limit->flags & LIMIT_ESTIMATES) || req->cost > limit->estimate_cost)
		return false;
	return !ahead ||
	       (ahead <= lag && req->seen & TAT_ESTIMATED && limit->flags & LIMIT_CHAINS_ESTIMATES);
}

INLINE bool may_refuse_on_cached_clock(const struct request *req)
{
	return req->seen & TAT_REFUSED && req->limit->flags & LIMIT_REFUSES_ON_CACHED_CLOCK;
}

/* The same as token_bucket_take(), for a request whose time is that of the cached clock. */
INLINE enum take_outcome token_bucket_take_cached(struct request *req)
{
	__u64 ahead = tat_ahead(req->seen, req->now_tokens), lag = token_bucket_lag(req);

	if (token_bucket_may_estimate(req, ahead, lag)) {
		req->next = (req->now_tokens + lag + req->cost) | TAT_ESTIMATED;
		return OUTCOME_ADMITTED;
	}
	if (ahead > req->limit->max_debt || (ahead && req->seen & TAT_ESTIMATED))
		return OUTCOME_NEEDS_CLOCK;
	if (!token_bucket_admits(req, ahead))
		return may_refuse_on_cached_clock(req) ? OUTCOME_REFUSED : OUTCOME_NEEDS_CLOCK;
	return ahead < lag ? OUTCOME_NEEDS_CLOCK : token_bucket_charge(req, ahead);
}

/* Far from empty, an addition is no race, however many CPUs share the bucket. */
INLINE bool token_bucket_may_add(const struct request *req)
{
	return !(req->next & TAT_ESTIMATED) && req->next == req->seen + req->cost &&
	       req->seen - req->now_tokens + AMPLE_PACKETS * req->cost <= req->limit->burst;
}

/* False if the TAT has meanwhile gone back, become an estimate, or left no room. */
INLINE bool token_bucket_add(__u64 *tat, struct check *check)
{
	__u64 seen = check->before, cost = check->after - seen;

	check->before = __sync_fetch_and_add(tat, cost);
	check->after = check->before + cost;
	if (likely(check->before - seen <= check->most - cost - seen &&
		   !(check->before & TAT_ESTIMATED)))
		return true;
	compare_and_swap(tat, check->after, check->before);
	return false;
}

INLINE bool token_bucket_raise(struct request *req, const struct job_debt *debt)
{
	__u64 reading = req->seen & ~(req->rule->tat_bits & ~TAT_FLAGS);

	req->next = req->seen;
	if (tat_debt(req->limit, reading, req->now_tokens) < debt->tokens)
		req->next = tat_moved(req->rule, req->seen, req->now_tokens + debt->tokens) |
			    (debt->tokens >= req->limit->burst ? TAT_REFUSED : 0);
	return true;
}
