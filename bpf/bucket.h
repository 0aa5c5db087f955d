/*
 * Token buckets and fixed windows: one level for each key (see weir/limit.h).
 *
 * A busy core may judge by the cached clock, which is never ahead:
 *
 * - It may refuse a key that the exact clock has refused. The tokens that came in the meantime
 *   stay in the bucket for the next packet.
 * - It may charge a full bucket, though the charge then runs out too early. However many packets
 *   pass that way, each needs a reading newer than the packet before it, so at most one is
 *   forgotten. TAT_ESTIMATED makes the next exact charge pay for that one.
 * - Such a slot looks free too early, and its key may lose it. So shortly after any core was busy,
 *   every new key is marked TAT_ESTIMATED.
 */
#pragma once

#include "clock.h"
#include "table.h"

enum outcome {
	OUTCOME_ADMITTED,
	OUTCOME_REFUSED,
	OUTCOME_RACED, /* another core changed the slot; try again */
	OUTCOME_SPARED,
	OUTCOME_WAIVED,	  /* passes without a charge, and is not exempt */
	OUTCOME_BARRED,	  /* refused without a look at its bucket */
	OUTCOME_HOMELESS, /* newcomer_admit() is to decide, for core->newcomer */
	OUTCOME_UNSURE,	  /* a shortcut did not settle it, and has changed nothing */
};

#define ONE_PACKET (1ull << PACKET_SHIFT)

/* A rough charge comes within a jiffy of shared.busy_ns and runs out in 10 ms, at the most. */
#define ROUGH_CHARGE_NS 25000000

/* Room for this many packets, and no core that adds to the level at once can overdraw it. */
#define AMPLE_PACKETS 512

/* One packet before one limit. With no `charge`, it only asks. */
struct request {
	const struct limit *limit;
	__u64 cost;
	struct cpu_clock *clock;
	struct charge *charge;
};

static __always_inline bool may_charge_roughly(const struct request *req)
{
	return clock_is_busy(req->clock) && req->limit->flags & LIMIT_ADMITS_ON_CACHED_CLOCK &&
	       req->cost == ONE_PACKET;
}

static __always_inline bool may_refuse_roughly(const struct request *req)
{
	return clock_is_busy(req->clock) && req->limit->flags & LIMIT_REFUSES_ON_CACHED_CLOCK;
}

/* Whether the cached clock, by which the key `is_over` its limit, settles it. */
static __always_inline bool refuses_roughly(const struct request *req, __u64 seen, bool is_over)
{
	return !req->clock->exact && seen & TAT_REFUSED && may_refuse_roughly(req) && is_over;
}

/* From after the level was read. */
static __always_inline __u64 exact_meter(const struct request *req)
{
	clock_read(req->clock);
	return token_clock(req->limit, req->clock->now_ns);
}

/* A flood writes once, and then only reads. */
static __always_inline enum outcome bucket_refuse(__u64 *tat, __u64 seen)
{
	if (unlikely(!(seen & TAT_REFUSED)))
		__sync_val_compare_and_swap(tat, seen, seen | TAT_REFUSED);
	return OUTCOME_REFUSED;
}

static __always_inline enum outcome bucket_store(const struct request *req, __u64 *tat, __u64 seen,
						 __u64 next)
{
	req->charge->before = seen;
	req->charge->after = next;
	return __sync_val_compare_and_swap(tat, seen, next) == seen ? OUTCOME_ADMITTED
								    : OUTCOME_RACED;
}

/* Far from empty, an addition cannot lose a race, however many cores share the bucket. */
static __always_inline enum outcome bucket_add(const struct request *req, __u64 *tat,
					       __u64 now_tokens)
{
	__u64 before = __sync_fetch_and_add(tat, req->cost);
	__u64 debt = tat_ahead(before, now_tokens);

	req->charge->before = before;
	req->charge->after = before + req->cost;
	if (unlikely(!debt || before & TAT_ESTIMATED))
		return OUTCOME_RACED;
	return limit_admits(req->limit, debt, req->cost) ? OUTCOME_ADMITTED : OUTCOME_REFUSED;
}

static __always_inline __u64 rough_level(__u64 now_tokens, __u64 cost)
{
	return (now_tokens + cost) | TAT_ESTIMATED;
}

/* What the cached clock, by which `meter` was read, can settle. */
static __always_inline enum outcome bucket_glance(const struct request *req, __u64 *tat, __u64 seen,
						  __u64 now_tokens)
{
	__u64 debt = tat_ahead(seen, now_tokens);

	if (!limit_admits(req->limit, debt, req->cost)) {
		bool is_real = debt <= req->limit->max_debt;

		return refuses_roughly(req, seen, is_real) ? OUTCOME_REFUSED : OUTCOME_UNSURE;
	}
	if (debt)
		return OUTCOME_UNSURE;
	if (!req->charge)
		return OUTCOME_ADMITTED;
	return may_charge_roughly(req)
		       ? bucket_store(req, tat, seen, rough_level(now_tokens, req->cost))
		       : OUTCOME_UNSURE;
}

static __always_inline enum outcome bucket_take(const struct request *req, __u64 *tat, __u64 seen)
{
	const struct limit *limit = req->limit;
	__u64 now_tokens = token_clock(limit, req->clock->now_ns);
	__u64 debt = tat_ahead(seen, now_tokens);

	if (likely(!req->clock->exact)) {
		enum outcome outcome = bucket_glance(req, tat, seen, now_tokens);

		if (outcome != OUTCOME_UNSURE)
			return outcome;
	}
	if (!req->clock->exact || debt > limit->max_debt) {
		now_tokens = exact_meter(req);
		debt = tat_debt(limit, seen, now_tokens);
	}

	__u64 refused = debt ? seen & TAT_REFUSED : 0;

	if (seen & TAT_ESTIMATED && limit->flags & LIMIT_ADMITS_ON_CACHED_CLOCK)
		debt += ONE_PACKET;
	if (!limit_admits(limit, debt, req->cost))
		return bucket_refuse(tat, seen);
	if (!req->charge)
		return OUTCOME_ADMITTED;
	if (debt && !(seen & TAT_ESTIMATED) && debt + AMPLE_PACKETS * req->cost <= limit->burst)
		return bucket_add(req, tat, now_tokens);
	return bucket_store(req, tat, seen, (now_tokens + debt + req->cost) | refused);
}

#define RANK_REFUSED (TAT_REFUSED << 62)

/*
 * Unused slots rank first, then refilled ones, then those that have used least, and keys that are
 * being refused last. Equals, as in a fixed window, take turns by the bits of the newcomer's tag.
 */
static __always_inline __u64 bucket_rank(const struct limit *limit, __u64 tat, __u64 now_tokens,
					 __u64 turn)
{
	__u64 ahead = (tat & ~TAT_FLAGS) - now_tokens;
	__u64 in_debt = sign_mask((ahead - 1 - limit->max_debt) & ~(ahead - 1));
	__u64 used = sign_mask(tat | -tat);

	return (used & (8 + (turn & 0x78))) +
	       (in_debt & ((ahead / 2 + RANK_IN_USE) | tat << 63 >> 1));
}

static __always_inline bool may_owe_rough_charge(const struct request *req)
{
	return !HAS(FEATURE_REPLAY) && req->limit->flags & LIMIT_ADMITS_ON_CACHED_CLOCK &&
	       req->clock->now_ns < READ_ONCE(global.busy_ns) + ROUGH_CHARGE_NS;
}

/* The level of a key that had no slot, and so a full bucket, after this packet. */
static __always_inline __u64 bucket_first_level(const struct request *req, __u64 *now_tokens)
{
	if (!req->clock->exact && !may_charge_roughly(req))
		clock_read(req->clock);
	*now_tokens = token_clock(req->limit, req->clock->now_ns);
	if (req->clock->exact && !may_owe_rough_charge(req))
		return *now_tokens + req->cost;
	return rough_level(*now_tokens, req->cost);
}
