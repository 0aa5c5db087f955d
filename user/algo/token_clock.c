/* Starts the token clock of a limit; weir/limit.h says what that is. */
#include "algo/algorithm.h"

/* Rounded up, so that a sender at exactly the rate is never refused. */
void clock_run_evenly(struct limit *limit, uint64_t tokens, uint64_t period_ns)
{
	if (!tokens)
		return;
	limit->whole = tokens / period_ns;
	limit->fraction =
		(uint64_t)((((unsigned __int128)(tokens % period_ns) << 64) + period_ns - 1) /
			   period_ns);
}

void clock_run_in_jumps(struct limit *limit, uint64_t tokens, uint64_t window_ns, struct moment now)
{
	if (!tokens)
		return;
	limit->whole = tokens;
	limit->window_ns = window_ns;
	limit->since_ns -= now.utc_ns % window_ns;
}

uint64_t allowance_tokens(const struct allowance *allowance)
{
	return allowance->rate.count << unit_shift(allowance->rule->rate.unit);
}
