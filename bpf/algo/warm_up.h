/*
 * Token buckets that warm up. A key's warmth grows with the time that its packets take, and falls
 * with the time that its bucket overflows. A cold key pays three times for a packet, and its bucket
 * holds just one. Traffic that comes in trains overflows such a bucket between them, however heavy
 * it is, so a short gap after a refusal counts as load too.
 *
 *   63                 12 11      2 1     0
 *   +--------------------+---------+-------+
 *   | reading            | warmth  | flags |
 *   +--------------------+---------+-------+
 */
#pragma once

#include "algo/token_bucket.h"

#define WARM_UP_TAT_BITS 0xfffull
#define WARMTH_SHIFT	 2
#define WARM		 1023ull
#define SHORT_GAP	 (WARM / 4)

/* A TAT, unpacked. */
struct warming {
	__u64 reading;
	__u64 warmth;
	__u64 flags;
};

INLINE __u64 warmth_of(__u64 tat)
{
	return (tat & WARM_UP_TAT_BITS) >> WARMTH_SHIFT;
}

/* The tokens that one degree of warmth takes. */
INLINE __u64 warmth_step(const struct request *req)
{
	return limit_tokens_in(req->limit, req->rule->span_ns / WARM) + 1;
}

/* The degrees between two readings. They lie on a fixed grid, so that small steps add up. */
INLINE __u64 warmth_between(__u64 first, __u64 tokens, __u64 step)
{
	return (first % step + tokens) / step;
}

/* The debt of a bucket that is as full as its warmth allows. */
INLINE __u64 warmth_floor(const struct limit *limit, __u64 cost, __u64 warmth)
{
	return subtract_or_zero(limit->burst, cost) / WARM * (WARM - warmth);
}

/* What a packet costs at this warmth. */
INLINE __u64 warm_up_price(__u64 cost, __u64 warmth)
{
	return cost * 3 * WARM / (WARM + 2 * warmth);
}

INLINE __u64 warm_up_debt(const struct request *req)
{
	return tat_debt(req->limit, req->seen & ~WARM_UP_TAT_BITS, req->now_tokens);
}

/* The key as of now: warmer or colder by the time that its bucket has overflowed. */
INLINE struct warming warm_up_now(const struct request *req, __u64 step)
{
	struct warming key = {req->seen & ~WARM_UP_TAT_BITS, warmth_of(req->seen),
			      req->seen & TAT_REFUSED};
	__u64 floor = warmth_floor(req->limit, req->cost, key.warmth), gap;

	if (warm_up_debt(req) > floor)
		return key;
	gap = warmth_between(key.reading, req->now_tokens + floor - key.reading, step);
	if (key.flags && gap <= SHORT_GAP)
		return (struct warming){req->now_tokens + floor,
					key.warmth + gap < WARM ? key.warmth + gap : WARM, 0};
	key.warmth = gap < key.warmth ? key.warmth - gap : 0;
	return (struct warming){req->now_tokens + warmth_floor(req->limit, req->cost, key.warmth),
				key.warmth, 0};
}

INLINE enum take_outcome warm_up_take(struct request *req)
{
	__u64 step = warmth_step(req), price;
	struct warming key;

	if (!limit_admits(req->limit, warm_up_debt(req), req->cost))
		return OUTCOME_REFUSED;
	if (!req->charging)
		return OUTCOME_ADMITTED;
	key = warm_up_now(req, step);
	price = warm_up_price(req->cost, key.warmth);
	key.warmth += warmth_between(key.reading, price, step);
	req->next = ((key.reading + price + WARM_UP_TAT_BITS) & ~WARM_UP_TAT_BITS) |
		    (key.warmth < WARM ? key.warmth : WARM) << WARMTH_SHIFT | key.flags;
	return OUTCOME_ADMITTED;
}

INLINE bool warm_up_raise(struct request *req, const struct job_debt *debt)
{
	token_bucket_raise(req, debt);
	req->next += subtract_or_zero(debt->warmth, warmth_of(req->next)) << WARMTH_SHIFT;
	return true;
}
