/* `algorithm: sliding-window`: cuts the period into slots, and keeps a count for each. */
#include "algo/sliding_window.h"

#include <errno.h>
#include <sys/param.h>

#include "algo/usage.h"
#include "policy/values/units.h"

static int check_rate(const struct rule *rule, const struct rate *rate, struct error *err)
{
	int code = check_rate_is_whole(rule, rate, err);

	if (!code && rate->period_ns < rule->slots * NS_PER_MS)
		return error_set(err, -EINVAL,
				 "a slot must last at least 1ms, and the period of %s is cut into "
				 "%u; use a longer period or fewer slots",
				 rate_format(rate).text, rule->slots);
	return code ? code : check_period_for_fleet(rule, rate, err);
}

static char *describe(const struct allowance *allowance)
{
	return memory_format("%s, sliding window of %u slots", rate_format(&allowance->rate).text,
			     allowance->rule->slots);
}

static uint32_t extension_words(const struct rule *rule)
{
	return rule->slots - 1;
}

static void compile(const struct rule *rule, struct rule_config *target)
{
	target->slots = rule->slots;
}

static void start(struct limit *limit, const struct allowance *allowance, struct moment now)
{
	uint32_t slots = allowance->rule->slots;

	clock_run_in_jumps(limit, allowance->rate.count ? WINDOW_JUMP : 0,
			   howmany(allowance->rate.period_ns, slots), now);
	limit->max_debt = (slots + 1) * WINDOW_JUMP;
}

static struct key_usage read_key(const struct request *key)
{
	uint64_t debt = request_debt(key), jumps = debt / WINDOW_JUMP;
	struct batches batches = {0};

	for (uint64_t i = 0; i < jumps; i++)
		batches_add(&batches, window_older(key, i),
			    usage_wait_ns(key, (jumps - i) * WINDOW_JUMP));
	batches_add(&batches, debt ? window_newest(key, window_sum(debt), 1) : 0,
		    usage_wait_ns(key, debt));
	return usage_of_batches(key, &batches);
}

const struct algorithm_ops sliding_window_ops = {
	.without_burst = "with sliding-window, which admits its whole count at once",
	.check_rate = check_rate,
	.describe = describe,
	.tat_bits = TAT_FLAGS | TAT_LOCKED,
	.extension_words = extension_words,
	.compile = compile,
	.start = start,
	.read = read_key,
};
