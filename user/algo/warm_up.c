/* A token bucket with `warm-up`: a key that has been idle starts slowly, and speeds up. */
#include "algo/warm_up.h"

#include "algo/usage.h"
#include "policy/values/units.h"

static int check_rate(const struct rule *rule, const struct rate *rate, struct error *err)
{
	return check_rate_over_span(rate, "warm-up", rule->warm_up_ns, err);
}

static char *describe(const struct allowance *allowance)
{
	AUTO_FREE char *bucket = token_bucket_ops.describe(allowance);

	return memory_format("%s, warm-up %s", bucket,
			     duration_format(allowance->rule->warm_up_ns).text);
}

/* A key that owes nothing may still be warm, so its entry is kept for the warm-up time. */
static void compile(const struct rule *rule, struct rule_config *target)
{
	target->span_ns = target->linger_ns = rule->warm_up_ns;
}

static void start(struct limit *limit, const struct allowance *allowance, struct moment now)
{
	(void)now;
	clock_run_evenly(limit, allowance_tokens(allowance), allowance->rate.period_ns);
}

/* A cold bucket is never full: what remains is counted from its floor. */
static struct key_usage read_key(const struct request *key)
{
	struct warming now = warm_up_now(key, warmth_step(key));
	uint64_t most_debt = subtract_or_zero(key->limit->burst, key->cost);
	uint64_t withheld = tat_debt(key->limit, now.reading & ~WARM_UP_TAT_BITS, key->now_tokens);
	struct key_usage usage = usage_of_debt(key, warm_up_debt(key), most_debt);

	usage.remaining = usage_of_debt(key, withheld, most_debt).remaining;
	usage.price = (double)warm_up_price(key->cost, now.warmth) / (double)key->cost;
	return usage;
}

const struct algorithm_ops warm_up_ops = {
	.check_rate = check_rate,
	.describe = describe,
	.tat_bits = WARM_UP_TAT_BITS,
	.compile = compile,
	.start = start,
	.read = read_key,
};
