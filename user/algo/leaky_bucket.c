/* `algorithm: leaky-bucket`: delays packets, so that they leave evenly at the rate. */
#include "algo/leaky_bucket.h"

#include "algo/usage.h"
#include "policy/values/units.h"

static int check_rate(const struct rule *rule, const struct rate *rate, struct error *err)
{
	return check_rate_over_span(rate, "max-delay", rule->max_delay_ns, err);
}

static char *describe(const struct allowance *allowance)
{
	return memory_format("%s, paced for up to %s", rate_format(&allowance->rate).text,
			     duration_format(allowance->rule->max_delay_ns).text);
}

static void compile(const struct rule *rule, struct rule_config *target)
{
	target->span_ns = rule->max_delay_ns;
}

/* The queue is as long as max-delay, and a little more for what the token clock rounds off. */
static void start(struct limit *limit, const struct allowance *allowance, struct moment now)
{
	unsigned __int128 tokens = allowance_tokens(allowance);

	(void)now;
	if (!tokens)
		return;
	clock_run_evenly(limit, (uint64_t)tokens, allowance->rate.period_ns);
	limit->burst =
		(uint64_t)(tokens * allowance->rule->max_delay_ns / allowance->rate.period_ns) +
		TAT_FLAGS + 1;
}

static struct key_usage read_key(const struct request *key)
{
	struct key_usage usage = usage_of_debt(key, request_debt(key), key->limit->burst);

	usage.takes_one_more = key->limit->burst;
	return usage;
}

const struct algorithm_ops leaky_bucket_ops = {
	.without_burst = "with leaky-bucket, whose queue is as long as max-delay",
	.check_rate = check_rate,
	.describe = describe,
	.tat_bits = TAT_REFUSED,
	.compile = compile,
	.start = start,
	.read = read_key,
};
