#include "algo/token_bucket.h"

#include <sys/param.h>

#include "algo/usage.h"
#include "policy/values/units.h"

/* The most that an estimate may overcharge a key is its burst divided by this. */
#define ESTIMATE_PARTS 100

static char *describe(const struct allowance *allowance)
{
	return memory_format("%s, burst %s", rate_format(&allowance->rate).text,
			     size_format(allowance->rate.unit, allowance->burst).text);
}

/*
 * Whether the kernel may judge packets by its cached clock, which lags. Such an estimate
 * overcharges a key by the tokens of that lag or by one packet, whichever is less; a chain of
 * estimates by one packet. With a burst of two packets or more, a sender that keeps exactly to the
 * rate does not notice.
 */
static uint16_t estimate_flags(const struct limit *limit)
{
	uint64_t lag = limit_lag(limit), packet = limit->estimate_cost;

	if (limit->burst < 2 * packet || limit->burst / ESTIMATE_PARTS < MIN(lag, packet) ||
	    lag > MAX_DEBT_MARGIN / 2)
		return 0;
	return LIMIT_ESTIMATES | (lag >= packet ? LIMIT_CHAINS_ESTIMATES : 0);
}

static void start(struct limit *limit, const struct allowance *allowance, struct moment now)
{
	bool in_bytes = allowance->rule->rate.unit == UNIT_BYTES;

	(void)now;
	clock_run_evenly(limit, allowance_tokens(allowance), allowance->rate.period_ns);
	limit->estimate_cost = in_bytes ? USUAL_PACKET_BYTES << BYTE_SHIFT : 1u << PACKET_SHIFT;
	limit->flags |= estimate_flags(limit);
}

static struct key_usage read_key(const struct request *key)
{
	return usage_of_debt(key, request_debt(key),
			     subtract_or_zero(key->limit->burst, key->cost));
}

const struct algorithm_ops token_bucket_ops = {
	.describe = describe,
	.tat_bits = TAT_REFUSED,
	.start = start,
	.read = read_key,
};
