/* `algorithm: sliding-log`: keeps the time of each packet of the last period. */
#include "algo/sliding_log.h"

#include <errno.h>
#include <sys/param.h>

#include "algo/usage.h"
#include "policy/values/units.h"

static int check_rate(const struct rule *rule, const struct rate *rate, struct error *err)
{
	int code = check_rate_is_whole(rule, rate, err);

	if (code)
		return code;
	if (rate->unit == UNIT_BYTES)
		return error_set(err, -EINVAL,
				 "sliding-log counts only packets; for bytes, use sliding-window");
	if (rate->count > LOG_MAX_PACKETS)
		return error_set(
			err, -EINVAL,
			"sliding-log holds at most %d packets, and %s is more; use sliding-window",
			LOG_MAX_PACKETS, rate_format(rate).text);
	return check_period_for_fleet(rule, rate, err);
}

static char *describe(const struct allowance *allowance)
{
	return memory_format("%s, sliding log", rate_format(&allowance->rate).text);
}

/*
 * The size is rounded up, since a longer log needs a new table. A total always gets the largest
 * log, because it cannot migrate to another table.
 */
static uint32_t extension_words(const struct rule *rule)
{
	uint64_t most = rule->per ? rule->rate.count : LOG_MAX_PACKETS;

	for (size_t i = 0; i < rule->overrides.count; i++)
		most = MAX(most, rule->overrides.items[i].rate.count);
	return (uint32_t)MIN(howmany(MAX(most, 2) - 1, 4) * 4, EXTENSION_MAX_WORDS);
}

static void start(struct limit *limit, const struct allowance *allowance, struct moment now)
{
	(void)now;
	clock_run_evenly(limit, allowance->rate.count ? LOG_SPAN : 0, allowance->rate.period_ns);
	limit->max_debt = 2 * LOG_SPAN;
}

static struct key_usage read_key(const struct request *key)
{
	uint64_t newest_life = log_newest_life(key);
	struct batches batches = {0};

	for (uint64_t newer = 0; newer < MIN(log_packets(key), LOG_MAX_PACKETS); newer++)
		batches_add(&batches, 1 << COUNT_SHIFT,
			    usage_wait_ns(key, log_life(key, newer, newest_life)));
	return usage_of_batches(key, &batches);
}

const struct algorithm_ops sliding_log_ops = {
	.without_burst = "with sliding-log, which admits its whole count at once",
	.check_rate = check_rate,
	.describe = describe,
	.tat_bits = LOG_TAT_BITS,
	.extension_words = extension_words,
	.start = start,
	.read = read_key,
};
