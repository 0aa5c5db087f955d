/*
 * Leaky buckets. A key's debt is its queue, and the limit's burst is the queue that takes the
 * longest delay to drain. A qdisc holds the packets back; this only says for how long.
 */
#pragma once

#include "algo/token_bucket.h"

/* Debt and burst are cut to 30 bits, so that their ratio times a delay fits in a word. */
INLINE __u64 leaky_bucket_delay_ns(const struct request *req, __u64 debt)
{
	__u64 scale = (req->limit->burst >> 30) + 1;

	return debt / scale * req->rule->span_ns / (req->limit->burst / scale);
}

INLINE enum take_outcome leaky_bucket_take(struct request *req)
{
	__u64 debt = request_debt(req);

	if (!req->limit->burst || debt > req->limit->burst)
		return OUTCOME_REFUSED;
	req->check->delay_ns = leaky_bucket_delay_ns(req, debt);
	return token_bucket_charge(req, debt);
}

INLINE bool leaky_bucket_raise(struct request *req, const struct job_debt *debt)
{
	return token_bucket_raise(req, debt);
}
