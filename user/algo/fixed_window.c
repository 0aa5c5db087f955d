/*
 * `algorithm: fixed-window`. The kernel runs it as a token bucket whose token clock jumps by the
 * whole count at the start of each period.
 */
#include "algo/usage.h"
#include "policy/values/units.h"

static char *describe(const struct allowance *allowance)
{
	return memory_format("%s, fixed window", rate_format(&allowance->rate).text);
}

static void start(struct limit *limit, const struct allowance *allowance, struct moment now)
{
	clock_run_in_jumps(limit, allowance_tokens(allowance), allowance->rate.period_ns, now);
}

static struct key_usage read_key(const struct request *key)
{
	return token_bucket_ops.read(key);
}

const struct algorithm_ops fixed_window_ops = {
	.without_burst = "with fixed-window, which admits its whole count at any time in a period",
	.check_rate = check_rate_is_whole,
	.describe = describe,
	.tat_bits = TAT_REFUSED,
	.start = start,
	.read = read_key,
};
