#include "datapath/compile/limit.h"

#include <sys/param.h>

#include "base/clock.h"

/*
 * The cached clock mostly lags by under half a millisecond. A refusal by it wastes no tokens if
 * the burst takes this long to refill.
 */
#define CACHED_CLOCK_MIN_REFILL_NS (10 * NS_PER_MS)

#define SWEEP_EVERY_TOKENS (1ull << 61)

typedef unsigned __int128 wide;

static bool refills_slowly(const struct allowance *allowance)
{
	const struct rate *rate = &allowance->rate;

	if (allowance->rule->algorithm == ALGORITHM_LEAKY_BUCKET && rate->count)
		return allowance->rule->max_delay_ns >= CACHED_CLOCK_MIN_REFILL_NS;
	return (wide)allowance->burst * rate->period_ns >=
	       (wide)rate->count * CACHED_CLOCK_MIN_REFILL_NS;
}

/* The least power of two of nanoseconds that holds two jiffies. */
static uint16_t lag_shift(void)
{
	return (uint16_t)(64 - __builtin_clzll(2 * jiffy_ns() - 1));
}

static struct limit new_limit(const struct allowance *allowance, struct moment now)
{
	const struct rule *rule = allowance->rule;
	struct limit limit = {
		.since_ns = now.boot_ns,
		.burst = allowance->rate.count ? allowance->burst << algorithm_cost_shift(rule) : 0,
		.lag_shift = lag_shift(),
		.flags = refills_slowly(allowance) ? LIMIT_REFUSES_ON_CACHED_CLOCK : 0,
	};

	rule_ops(rule)->start(&limit, allowance, now);
	if (rule_ops(rule)->extension_words)
		limit.flags |= LIMIT_COUNTS;
	else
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
	if (!(limit.flags & LIMIT_COUNTS))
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
