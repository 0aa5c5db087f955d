/*
 * A total of a sliding window, log or connections: a host holds whole units. See count_shares.lua.
 */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "fleet/limits/lease.h"

enum {
	CHECKPOINT_CLAIM = CHECKPOINT_OWN,
	CHECKPOINT_STORED, /* the allowance from before a reboot, until Redis answers; or 0 */
};

/* A host asks for this part of a period's demand more than it needs, and for a second's at most. */
#define LEAD 0.0625

/* A rate says little about more than the next seconds. */
#define FORESIGHT_SECONDS 2.0

/* For so long after a refusal, a host may ask for more than twice what it has used. */
#define PRESSED_NS NS_PER_SECOND

/* So long it keeps a place for the sender's next try, as TCP's are 1, 2, 4 and 8 s apart. */
#define AWAITED_NS (10 * NS_PER_SECOND)

static void count_share_start(struct lease *lease, const json_t *memory)
{
	json_int_t stored = json_integer_value(json_object_get(memory, "allowance"));

	lease->share.checkpoint[CHECKPOINT_CLAIM] = claim_draw();
	lease->share.checkpoint[CHECKPOINT_STORED] = (uint64_t)MAX(stored, 0);
}

/* Most packets that pass a rule of connections open none, so those are told by the count. */
static uint64_t count_share_count(struct lease *lease, const struct share_reading *before)
{
	const struct share_reading *now = &lease->reading;
	int64_t admitted = (int64_t)(now->used - before->used);

	if (lease_slides(lease))
		admitted =
			(int64_t)(now->demand - now->refused - (before->demand - before->refused));
	if (admitted > 0) {
		lease->admitted += (uint64_t)admitted;
		lease->awaited = 0;
	}
	if (now->refused_packets > before->refused_packets) {
		lease->refused_ns = boot_ns();
		lease->awaited = howmany(now->refused - before->refused,
					 now->refused_packets - before->refused_packets);
	}
	return lease->admitted + now->refused;
}

static void count_share_refresh(struct lease *lease, struct round *round __attribute__((unused)))
{
	struct share *share = &lease->share;

	if (lease->reading.rolled)
		share->allowance = lease->reading.share.next_allowance;
	share->allowance = MIN(share->allowance, share->rate.count);
}

static void count_share_plan_roll(const struct lease *lease, const struct round *round,
				  struct share *share)
{
	uint64_t even = howmany(share->rate.count, lease_even_parts(lease, round));

	share->next_allowance =
		MIN(share->checkpoint[CHECKPOINT_STORED] ?: even, share->rate.count);
	share->rolls_ns = share->allowance ? 0 : share->ends_ns;
	if (lease_has_advance(lease, round))
		share->allowance = MAX(share->allowance, share->next_allowance);
}

static double wanted(const struct lease *lease, uint64_t now_ns)
{
	double period = lease_slides(lease) ? (double)lease->share.rate.period_ns / NS_PER_SECOND
					    : INFINITY;
	double rate = demand_rate(&lease->demand), used = (double)lease->reading.used;
	double want = fmax(rate * fmin(period, FORESIGHT_SECONDS) * (1 + LEAD),
			   used + rate * fmin(period * LEAD, 1));

	if (now_ns - lease->refused_ns > PRESSED_NS)
		want = fmin(want, 2 * used);
	if (now_ns - lease->refused_ns < AWAITED_NS)
		want = fmax(want, used + (double)lease->awaited);
	return ceil(want);
}

static json_t *count_share_ask(struct lease *lease, struct round *round)
{
	static const char *const suffixes[] = {
		[ALGORITHM_SLIDING_WINDOW] = ":slots",
		[ALGORITHM_SLIDING_LOG] = ":log",
		[ALGORITHM_CONNECTIONS] = ":connections",
	};
	const struct share *share = &lease->share;
	json_t *fading = json_array();

	for (size_t i = 0; lease_slides(lease) && i < SHARE_FADING_STEPS; i++)
		json_array_append_new(fading, json_integer((json_int_t)lease->reading.fading[i]));
	return json_pack("{si so sI sI sf sf so}", "key",
			 lease_add_key(lease, "portion", suffixes[lease->algorithm], round), "id",
			 json_sprintf("%016" PRIx64, share->checkpoint[CHECKPOINT_CLAIM]),
			 "allowance", (json_int_t)share->allowance, "used",
			 (json_int_t)lease->reading.used, "want", wanted(lease, round->now_ns),
			 "step_ms", (double)share->rate.period_ns / SHARE_FADING_STEPS / NS_PER_MS,
			 "fading", fading);
}

static void count_share_take(struct lease *lease, const struct rule_answer *answer,
			     struct round *round)
{
	/* Nobody else can have it until Redis hears that it is given up. */
	if (answer->allowance < lease->share.allowance)
		round_hurry(round, 0);
	lease->share.allowance = MIN(answer->allowance, lease->share.rate.count);
	lease->share.checkpoint[CHECKPOINT_STORED] = 0;
	lease->is_granted |= !answer->is_short;
}

static json_t *count_share_save(const struct lease *lease)
{
	const uint64_t *checkpoint = lease->share.checkpoint;
	uint64_t allowance = checkpoint[CHECKPOINT_EPOCH] ? lease->share.allowance
							  : checkpoint[CHECKPOINT_STORED];

	return allowance ? json_pack("{sI}", "allowance", (json_int_t)allowance) : NULL;
}

static json_t *count_share_describe(const struct lease *lease)
{
	const struct share *share = &lease->share;
	double part = (double)share->allowance / (double)MAX(share->rate.count, 1);
	json_t *report =
		json_pack("{sf sI sI}", "share", part, "used", (json_int_t)lease->reading.used,
			  "allowance", (json_int_t)share->allowance);

	if (lease_slides(lease))
		json_object_set_new(report, "rate", json_real(part * rate_a_second(&share->rate)));
	else
		json_object_set_new(report, "unit", json_string("connections"));
	return report;
}

const struct lease_kind count_share_kind = {
	.name = "portion",
	.start = count_share_start,
	.count = count_share_count,
	.refresh = count_share_refresh,
	.ask = count_share_ask,
	.take = count_share_take,
	.plan_roll = count_share_plan_roll,
	.save = count_share_save,
	.describe = count_share_describe,
};
