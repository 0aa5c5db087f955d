/* A total rate: the host holds a part of the rate, and as much of the burst. See shares.lua. */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "fleet/limits/lease.h"

enum {
	CHECKPOINT_STORED_PARTS = CHECKPOINT_OWN, /* the share from before a reboot, or 0 */
};

/* Asked for on top of the demand: always, and as the bucket empties. */
#define HEADROOM       0.02
#define EMPTY_HEADROOM 0.25

static double bucket_size(const struct share *share)
{
	return (double)share->burst * share->burst_part;
}

/* A queue has no burst to save or to hand on. */
static bool is_queue(const struct lease *lease)
{
	return lease->algorithm == ALGORITHM_LEAKY_BUCKET;
}

static json_int_t parts_of(double part)
{
	return (json_int_t)(fmin(fmax(part, 0), 1) * SHARE_WHOLE);
}

static bool is_full(const struct lease *lease)
{
	double size = bucket_size(&lease->reading.share);

	return size > 0 && lease->reading.tokens >= size * (1 - 1e-3);
}

/*
 * A bucket smaller than a packet admits one only while it is full, and goes into debt. So the host
 * saves the rest of a packet beside it, and it does not grow until the larger one would admit too.
 */
static void size_bucket(struct lease *lease)
{
	struct share *share = &lease->share;
	double size = (double)share->burst * share->rate_part, packet = lease_packet(lease);
	double tokens = lease->reading.tokens + share->credit, moved, kept;

	if (is_queue(lease)) {
		share->burst_part = share->rate_part;
		return;
	}
	if (is_full(lease) && tokens + lease->saved < fmin(packet, size)) {
		share->burst_part = fmin(lease->reading.share.burst_part, share->rate_part);
		return;
	}
	share->burst_part = share->rate_part;
	moved = fmin(lease->saved, fmax(size - tokens, 0));
	kept = fmin(lease->saved - moved, fmax(packet - size, 0));
	share->credit += moved;
	lease->released += lease->saved - moved - kept;
	lease->saved = kept;
}

static void hold(struct lease *lease, uint64_t parts, uint64_t credit_parts)
{
	struct share *share = &lease->share;
	double burst = (double)share->burst;

	share->rate_part = (double)parts / SHARE_WHOLE;
	if (!is_queue(lease))
		lease->saved +=
			burst * (double)credit_parts / SHARE_WHOLE +
			fmax(lease->reading.tokens + share->credit - burst * share->rate_part, 0);
	lease->demand_at_release = lease->reading.demand;
	size_bucket(lease);
}

static void save_overflow(struct lease *lease, uint64_t now_ns)
{
	const struct share *share = &lease->share;

	if (lease->saved_ns && is_full(lease) && lease->reading.demand == lease->demand_at_saving)
		lease->saved += share->rate_part * rate_a_second(&share->rate) *
				(double)(now_ns - lease->saved_ns) / NS_PER_SECOND;
	lease->saved_ns = now_ns;
	lease->demand_at_saving = lease->reading.demand;
}

static void total_start(struct lease *lease, const json_t *memory)
{
	lease->share.checkpoint[CHECKPOINT_STORED_PARTS] =
		(uint64_t)parts_of(json_number_value(json_object_get(memory, "share")));
}

static void total_refresh(struct lease *lease, struct round *round)
{
	if (lease->reading.rolled)
		lease->share.rate_part = lease->share.burst_part = lease->reading.share.next_part;
	if (lease->share.burst_part < lease->share.rate_part)
		save_overflow(lease, round->now_ns);
	else
		lease->saved_ns = 0;
	size_bucket(lease);
}

static void total_plan_roll(const struct lease *lease, const struct round *round,
			    struct share *share)
{
	uint64_t parts = share->checkpoint[CHECKPOINT_STORED_PARTS]
				 ?: SHARE_WHOLE / lease_even_parts(lease, round);

	share->next_part = (double)parts / SHARE_WHOLE;
	share->rolls_ns = share->rate_part > 0 ? 0 : share->ends_ns;
	if (!lease_has_advance(lease, round) || round->is_cut_off ||
	    share->rate_part >= share->next_part)
		return;
	if (!lease->reading.share.rate.period_ns)
		share->credit = (double)share->burst * share->next_part;
	share->rate_part = share->burst_part = share->next_part;
}

/* A sender that backs off never shows all its demand, and an idle host must get a packet back. */
static double wanted_rate(const struct lease *lease)
{
	double size = is_queue(lease) ? lease->reading.size : bucket_size(&lease->share);
	double tokens = lease->reading.tokens;
	double emptiness = size > 0 ? fmin(fmax(1 - tokens / size, 0), 1) : 1;

	return fmax(demand_rate(&lease->demand) * (1 + HEADROOM + EMPTY_HEADROOM * emptiness),
		    fmin(lease_packet(lease), size) - tokens);
}

static json_t *total_ask(struct lease *lease, struct round *round)
{
	/* Packets may have used some of it while the share was changing. */
	double released =
		lease->released - (double)(lease->reading.demand - lease->demand_at_release);

	if (round->is_leaving)
		released = lease->reading.tokens + lease->saved;
	lease->released = 0;
	return json_pack("{si sI sI sf}", "key",
			 lease_add_key(lease, "total", is_queue(lease) ? ":leaky" : "", round),
			 "held", parts_of(lease->share.rate_part), "released",
			 parts_of(released / (double)MAX(lease->share.burst, 1)), "demand",
			 wanted_rate(lease));
}

static void total_take(struct lease *lease, const struct rule_answer *answer, struct round *round)
{
	double before = lease->share.rate_part;

	hold(lease, answer->share, answer->credit);
	lease->is_granted |= answer->share > 0 && !answer->is_short;
	/* Nobody else can have it until Redis hears that it is given up. */
	if (lease->share.rate_part < before)
		round_hurry(round, 0);
}

static json_t *total_save(const struct lease *lease)
{
	const uint64_t *checkpoint = lease->share.checkpoint;
	double part = checkpoint[CHECKPOINT_EPOCH] && lease->share.rate_part > 0
			      ? lease->share.rate_part
			      : (double)checkpoint[CHECKPOINT_STORED_PARTS] / SHARE_WHOLE;

	return part > 0 ? json_pack("{sf}", "share", part) : NULL;
}

static json_t *total_describe(const struct lease *lease)
{
	const struct share *share = &lease->share;

	return json_pack("{sfsf}", "share", share->rate_part, "rate",
			 share->rate_part * rate_a_second(&share->rate));
}

const struct lease_kind total_kind = {
	.name = "total",
	.start = total_start,
	.refresh = total_refresh,
	.ask = total_ask,
	.take = total_take,
	.plan_roll = total_plan_roll,
	.save = total_save,
	.describe = total_describe,
};
