/* A quota: the host holds an allowance in this window, and one in the next. See quotas.lua. */
#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "fleet/limits/lease.h"

enum {
	CHECKPOINT_CLAIM = CHECKPOINT_OWN, /* names the usage that the kernel has counted from 0 */
	CHECKPOINT_PERIOD_NS,
	CHECKPOINT_WINDOW_ENDS_NS, /* 0 until Redis has said */
	CHECKPOINT_CARRIED,	   /* used in this window under earlier claims */
	CHECKPOINT_CARRIED_EPOCH,  /* of the allocation table that has those */
	CHECKPOINT_SHIFT_MS,	   /* as Redis last said, in case it forgets */
	CHECKPOINT_SPARE,	   /* what an outage would add to the allowance in this window */
	CHECKPOINT_COUNT,
};

_Static_assert(CHECKPOINT_COUNT <= SHARE_CHECKPOINT_WORDS, "a quota's memo fits");

/* A window's end is not put off once it is this near, or the kernel might turn it twice. */
#define TURNING_NS (100 * NS_PER_MS)

#define MIN_DELAY_NS (10 * NS_PER_MS)

static void enter_window(struct share *share, uint64_t window)
{
	share->allowance = window == share->window + 1 ? share->next_allowance : 0;
	share->next_allowance = 0;
	share->window = window;
	share->checkpoint[CHECKPOINT_CARRIED] = 0;
}

static uint64_t used(const struct lease *lease)
{
	const struct share_reading *reading = &lease->reading;

	return reading->share.window + reading->rolled == lease->share.window ? reading->used : 0;
}

/* What was used in advance, before any window was known, counts in the first. */
static void enter_first_window(struct lease *lease, uint64_t window)
{
	uint64_t in_advance = lease->share.window ? 0 : used(lease);

	enter_window(&lease->share, window);
	lease->share.checkpoint[CHECKPOINT_CARRIED] = in_advance;
}

/* Windows of another length have other numbers, and another allocation table. */
static void begin_claim(struct share *share)
{
	uint64_t *checkpoint = share->checkpoint;

	checkpoint[CHECKPOINT_CLAIM] = claim_draw();
	checkpoint[CHECKPOINT_PERIOD_NS] = share->rate.period_ns;
	checkpoint[CHECKPOINT_WINDOW_ENDS_NS] = checkpoint[CHECKPOINT_SHIFT_MS] = 0;
	share->next_allowance = 0;
	enter_window(share, 0);
}

static uint64_t stored_number(const json_t *memory, const char *key, uint64_t most)
{
	json_int_t value = json_integer_value(json_object_get(memory, key));

	return value > 0 && (uint64_t)value <= most ? (uint64_t)value : 0;
}

static void quota_start(struct lease *lease, const json_t *memory)
{
	struct share *share = &lease->share;

	begin_claim(share);
	if (stored_number(memory, "period_ns", RATE_MAX_PERIOD_NS) != share->rate.period_ns)
		return;
	share->window = stored_number(memory, "window", 1ull << 53);
	share->checkpoint[CHECKPOINT_CARRIED] = stored_number(memory, "used", RATE_MAX_BYTES);
	share->checkpoint[CHECKPOINT_CARRIED_EPOCH] = stored_number(memory, "epoch", 1ull << 53);
}

/* Redis has never said when a window ends, so this host's clock does. */
static void start_own_windows(struct lease *lease, const struct round *round, uint64_t even)
{
	struct share *share = &lease->share;
	uint64_t period_ns = share->rate.period_ns, now_ns = utc_ns();

	if (share->window != now_ns / period_ns)
		enter_first_window(lease, now_ns / period_ns);
	share->checkpoint[CHECKPOINT_WINDOW_ENDS_NS] =
		round->now_ns + period_ns - now_ns % period_ns;
	share->checkpoint[CHECKPOINT_SPARE] =
		even - MIN(even, share->checkpoint[CHECKPOINT_CARRIED]);
}

/* Without Redis, a host has an even part of what was left of this window, and of each later one. */
static void go_on_alone(struct lease *lease, const struct round *round)
{
	struct share *share = &lease->share;
	uint64_t even = howmany(share->rate.count, lease_even_parts(lease, round));

	if (!share->checkpoint[CHECKPOINT_WINDOW_ENDS_NS])
		start_own_windows(lease, round, even);
	share->allowance += share->checkpoint[CHECKPOINT_SPARE];
	share->checkpoint[CHECKPOINT_SPARE] = 0;
	share->next_allowance = MAX(share->next_allowance, even);
}

static void quota_refresh(struct lease *lease, struct round *round)
{
	struct share *share = &lease->share;
	uint64_t *ends_ns = &share->checkpoint[CHECKPOINT_WINDOW_ENDS_NS],
		 period_ns = share->rate.period_ns;

	if (share->checkpoint[CHECKPOINT_PERIOD_NS] != period_ns)
		begin_claim(share);
	if (*ends_ns && round->now_ns >= *ends_ns) {
		uint64_t turns = (round->now_ns - *ends_ns) / period_ns + 1, even;

		enter_window(share, share->window + turns);
		*ends_ns += turns * period_ns;
		even = howmany(share->rate.count, lease_even_parts(lease, round));
		share->checkpoint[CHECKPOINT_SPARE] = even - MIN(even, share->allowance);
	}
	if (lease->on_outage != OUTAGE_CLOSED &&
	    (round->is_cut_off || round->now_ns >= share->checkpoint[CHECKPOINT_EXPIRES_NS]))
		go_on_alone(lease, round);
	share->allowance = MIN(share->allowance, share->rate.count);
	share->next_allowance = MIN(share->next_allowance, share->rate.count);
	round_hurry(round, MAX(period_ns / 4, MIN_DELAY_NS));
}

static json_t *quota_ask(struct lease *lease, struct round *round)
{
	const struct share *share = &lease->share;
	AUTO_FREE char *suffix = memory_format(":%" PRIu64, share->rate.period_ns);

	return json_pack("{si so ss sI sI sI sI sI sI sI sf}", "key",
			 lease_add_key(lease, "quota", suffix, round), "id",
			 json_sprintf("%016" PRIx64, share->checkpoint[CHECKPOINT_CLAIM]),
			 "period_ns", suffix + 1, "window", (json_int_t)share->window, "allowance",
			 (json_int_t)share->allowance, "next_allowance",
			 (json_int_t)share->next_allowance, "used", (json_int_t)used(lease),
			 "carried", (json_int_t)share->checkpoint[CHECKPOINT_CARRIED],
			 "carried_epoch", (json_int_t)share->checkpoint[CHECKPOINT_CARRIED_EPOCH],
			 "shift_ms", (json_int_t)share->checkpoint[CHECKPOINT_SHIFT_MS], "demand",
			 demand_rate(&lease->demand));
}

/* Redis read its clock at some time between the request and the reply. */
static void time_window(struct share *share, uint64_t left_ns, const struct round *round)
{
	uint64_t *ends_ns = &share->checkpoint[CHECKPOINT_WINDOW_ENDS_NS];

	if (!*ends_ns || *ends_ns > round->now_ns + TURNING_NS)
		*ends_ns = MIN(MAX(*ends_ns, round->sent_ns + left_ns), round->now_ns + left_ns);
}

static void quota_take(struct lease *lease, const struct rule_answer *answer, struct round *round)
{
	struct share *share = &lease->share, before = *share;

	if (share->checkpoint[CHECKPOINT_PERIOD_NS] != share->rate.period_ns) {
		begin_claim(share);
		round_hurry(round, MIN_DELAY_NS);
		return;
	}
	lease->is_granted |= !answer->is_short;
	lease->drawn = answer->drawn;
	share->checkpoint[CHECKPOINT_SHIFT_MS] = answer->shift_ms;
	if (share->window == answer->window + 1 && share->checkpoint[CHECKPOINT_WINDOW_ENDS_NS]) {
		share->allowance = answer->next_allowance;
		return;
	}
	if (share->window != answer->window) {
		enter_first_window(lease, answer->window);
		share->checkpoint[CHECKPOINT_WINDOW_ENDS_NS] = 0;
	}
	time_window(share, answer->left_us * 1000, round);
	share->allowance = answer->allowance;
	share->next_allowance = answer->next_allowance;
	share->checkpoint[CHECKPOINT_SPARE] =
		(share->rate.count - MIN(answer->drawn, share->rate.count)) /
		lease_even_parts(lease, round);
	if (share->window == before.window && share->allowance < before.allowance)
		round_hurry(round, 0);
}

static void quota_plan_roll(const struct lease *lease, const struct round *round,
			    struct share *share)
{
	share->rolls_ns = lease->share.checkpoint[CHECKPOINT_WINDOW_ENDS_NS];
	if (lease_has_advance(lease, round) && !share->window)
		share->allowance = howmany(share->rate.count, lease_even_parts(lease, round));
}

static json_t *quota_save(const struct lease *lease)
{
	const uint64_t *checkpoint = lease->share.checkpoint;
	uint64_t total = checkpoint[CHECKPOINT_CARRIED] + used(lease);

	if (!total)
		return NULL;
	return json_pack(
		"{sI sI sI sI}", "period_ns", (json_int_t)checkpoint[CHECKPOINT_PERIOD_NS],
		"window", (json_int_t)lease->share.window, "used", (json_int_t)total, "epoch",
		(json_int_t)(checkpoint[CHECKPOINT_EPOCH] ?: checkpoint[CHECKPOINT_CARRIED_EPOCH]));
}

static json_t *quota_describe(const struct lease *lease)
{
	const struct share *share = &lease->share;
	uint64_t spent = used(lease) + share->checkpoint[CHECKPOINT_CARRIED];
	uint64_t allowance = share->allowance + share->checkpoint[CHECKPOINT_CARRIED];
	double part = (double)allowance / (double)MAX(share->rate.count, 1);

	return json_pack("{sf sf sI sI sI sI}", "share", MIN(part, 1), "rate",
			 MIN(part, 1) * rate_a_second(&share->rate), "used", (json_int_t)spent,
			 "allowance", (json_int_t)allowance, "drawn", (json_int_t)lease->drawn,
			 "quota", (json_int_t)share->rate.count);
}

const struct lease_kind quota_kind = {
	.name = "quota",
	.start = quota_start,
	.refresh = quota_refresh,
	.ask = quota_ask,
	.take = quota_take,
	.plan_roll = quota_plan_roll,
	.save = quota_save,
	.describe = quota_describe,
};
