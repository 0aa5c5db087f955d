#include "datapath/compile/limit.h"

#include <sys/param.h>

#include "base/clock.h"
#include "datapath/compile/method.h"

/*
 * The cached clock lags by up to half a millisecond. A refusal by it wastes no tokens, and costs
 * under 1% of a burst, if the burst takes this long to refill.
 */
#define CACHED_CLOCK_MIN_REFILL_NS (50 * NS_PER_MS)

/* A charge by it may cost a key one packet: only where that is 1% of the burst, and soon back. */
#define CACHED_CLOCK_MIN_BURST	   100
#define CACHED_CLOCK_MAX_PACKET_NS (10 * NS_PER_MS)

#define SWEEP_EVERY_TOKENS (1ull << 61)

typedef unsigned __int128 wide;

static uint64_t cached_clock_flags(const struct allowance *allowance)
{
	const struct rule *rule = allowance->rule;
	const struct rate *rate = &allowance->rate;
	wide refill_ns = (wide)allowance->burst * rate->period_ns / MAX(rate->count, 1);
	uint64_t flags = 0;

	if (rule->algorithm == ALGORITHM_LEAKY_BUCKET)
		refill_ns = rule->max_delay_ns;
	if (!rate->count || refill_ns >= CACHED_CLOCK_MIN_REFILL_NS)
		flags |= LIMIT_REFUSES_ON_CACHED_CLOCK;
	if (rule->algorithm == ALGORITHM_TOKEN_BUCKET && !rule->warm_up_ns &&
	    rate->unit == UNIT_PACKETS && allowance->burst >= CACHED_CLOCK_MIN_BURST &&
	    rate->period_ns <= rate->count * CACHED_CLOCK_MAX_PACKET_NS)
		flags |= LIMIT_ADMITS_ON_CACHED_CLOCK;
	return flags;
}

/* Rounded up, so that a sender at exactly the rate is never refused. */
static void run_evenly(struct limit *limit, uint64_t tokens, uint64_t period_ns)
{
	wide rest = (wide)(tokens % period_ns) << 64;

	limit->whole = tokens / period_ns;
	limit->fraction = (uint64_t)((rest + period_ns - 1) / period_ns);
}

static void run_in_jumps(struct limit *limit, uint64_t tokens, uint64_t window_ns,
			 struct moment now)
{
	limit->whole = tokens;
	limit->window_ns = window_ns;
	limit->since_ns -= now.utc_ns % window_ns;
}

/* With a rate of 0 the meter stands still. */
static struct limit new_limit(const struct allowance *allowance, struct moment now)
{
	const struct rule *rule = allowance->rule;
	const struct rate *rate = &allowance->rate;
	uint64_t tokens = rate->count << method_shift(rule);
	struct limit limit = {
		.since_ns = now.boot_ns,
		.burst = rate->count ? allowance->burst << method_shift(rule) : 0,
		.flags = cached_clock_flags(allowance) |
			 (method_of(rule) >= METHOD_WINDOW ? LIMIT_COUNTS_SLOTS : 0),
	};

	switch (rule->algorithm) {
	case ALGORITHM_TOKEN_BUCKET:
	case ALGORITHM_LEAKY_BUCKET:
		if (rate->count)
			run_evenly(&limit, tokens, rate->period_ns);
		if (rate->count && rule->algorithm == ALGORITHM_LEAKY_BUCKET)
			limit.burst =
				(uint64_t)((wide)tokens * rule->max_delay_ns / rate->period_ns) +
				TAT_FLAGS + 1;
		break;
	case ALGORITHM_FIXED_WINDOW:
		if (rate->count)
			run_in_jumps(&limit, tokens, rate->period_ns, now);
		break;
	case ALGORITHM_SLIDING_WINDOW:
		if (rate->count)
			run_in_jumps(&limit, WINDOW_JUMP, howmany(rate->period_ns, rule->slots),
				     now);
		limit.max_debt = (rule->slots + 1) * WINDOW_JUMP;
		return limit;
	case ALGORITHM_SLIDING_LOG:
		if (rate->count)
			run_evenly(&limit, LOG_SPAN, rate->period_ns);
		limit.max_debt = 2 * LOG_SPAN;
		return limit;
	case ALGORITHM_CONNECTIONS:
		run_evenly(&limit, CONNECTION_TOKENS_A_NS, 1);
		limit.max_debt =
			(2 * rule->idle_timeout_ns + 60 * NS_PER_SECOND) * CONNECTION_TOKENS_A_NS;
		return limit;
	}
	limit_mark_trimmed(&limit);
	return limit;
}

/* The start of the window that is open now; in the future while one is being stretched. */
static uint64_t window_start_ns(const struct limit *limit, uint64_t now_ns)
{
	uint64_t elapsed_ns = now_ns - limit->since_ns;

	return (int64_t)elapsed_ns <= 0 ? limit->since_ns : now_ns - elapsed_ns % limit->window_ns;
}

/* A small step is not worth a window of twice the length. */
static uint64_t tolerance_ns(const struct limit *limit)
{
	return MAX(limit->window_ns / 1000, 5 * NS_PER_MS);
}

/* How much to lengthen the open window. */
static uint64_t stretch_ns(const struct limit *limit, struct moment now)
{
	uint64_t start_utc_ns = window_start_ns(limit, now.boot_ns) - now.boot_ns + now.utc_ns;
	uint64_t late_ns = start_utc_ns % limit->window_ns;

	if (late_ns <= tolerance_ns(limit) || limit->window_ns - late_ns <= tolerance_ns(limit))
		return 0;
	return limit->window_ns - late_ns;
}

bool limit_is_misaligned(const struct limit *limit, struct moment now)
{
	return limit->window_ns && stretch_ns(limit, now);
}

/* The open window ends at the first edge from its true end on, however often UTC steps. */
static void keep_window(struct limit *limit, const struct limit *previous, struct moment now)
{
	uint64_t start_ns = window_start_ns(previous, now.boot_ns);
	uint64_t stretched_ns = start_ns == previous->since_ns ? previous->stretched_ns : 0;
	uint64_t all_ns = (stretched_ns + stretch_ns(previous, now)) % limit->window_ns;

	limit->stretched_ns = limit->window_ns - all_ns <= tolerance_ns(limit) ? 0 : all_ns;
	limit->since_ns = start_ns - stretched_ns + limit->stretched_ns;
}

struct limit limit_plan(const struct allowance *allowance, const struct limit *previous,
			struct moment now)
{
	struct limit limit = new_limit(allowance, now);

	if (!previous)
		return limit;

	bool same = limit.whole == previous->whole && limit.window_ns == previous->window_ns &&
		    (limit.window_ns || limit.fraction == previous->fraction) &&
		    limit.burst == previous->burst;

	if (same && !limit_is_misaligned(previous, now))
		return *previous;
	limit.base = token_clock(previous, now.boot_ns);
	if (limit.window_ns && limit.window_ns == previous->window_ns)
		keep_window(&limit, previous, now);
	if (!(limit.flags & LIMIT_COUNTS_SLOTS))
		limit.max_debt =
			same ? previous->max_debt : MAX(limit.max_debt + 1, previous->max_debt);
	return limit;
}

uint64_t limit_sweep_period_ns(const struct limit *limit)
{
	wide period_ns = ((wide)SWEEP_EVERY_TOKENS * MAX(limit->window_ns, 1)) / (limit->whole + 1);

	return (uint64_t)MIN(period_ns, UINT64_MAX);
}

void limit_mark_trimmed(struct limit *limit)
{
	limit->max_debt = limit->burst + MAX_DEBT_MARGIN;
}

void limit_scale(struct limit *limit, double rate_part, double burst_part)
{
	wide speed = (wide)((long double)((wide)limit->whole << 64 | limit->fraction) * rate_part);
	bool refills_as_slowly = burst_part >= rate_part;

	limit->whole = (uint64_t)(speed >> 64);
	limit->fraction = (uint64_t)speed;
	limit->burst = (uint64_t)((long double)limit->burst * burst_part) & ~TAT_FLAGS;
	limit->flags &= refills_as_slowly ? LIMIT_REFUSES_ON_CACHED_CLOCK : 0;
}
