#include "algo/algorithm.h"

#include <errno.h>

#include "policy/values/units.h"

#define ROW(NAME, name, word) [ALGORITHM_##NAME] = {&name##_ops, word},

static const struct {
	const struct algorithm_ops *ops;
	const char *word;
} algorithms[ALGORITHM_COUNT] = {ALGORITHMS(ROW)};

enum algorithm algorithm_of(const struct rule *rule)
{
	return rule->algorithm == ALGORITHM_TOKEN_BUCKET && rule->warm_up_ns ? ALGORITHM_WARM_UP
									     : rule->algorithm;
}

const struct algorithm_ops *algorithm_ops(enum algorithm algorithm)
{
	return algorithms[algorithm].ops;
}

const struct algorithm_ops *rule_ops(const struct rule *rule)
{
	return algorithm_ops(algorithm_of(rule));
}

unsigned int algorithm_cost_shift(const struct rule *rule)
{
	if (rule_ops(rule)->extension_words)
		return COUNT_SHIFT;
	return rule->rate.unit == UNIT_BYTES ? BYTE_SHIFT : PACKET_SHIFT;
}

uint32_t algorithm_extension_words(const struct rule *rule)
{
	return rule_ops(rule)->extension_words ? rule_ops(rule)->extension_words(rule) : 0;
}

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
	return allowance->rate.count << algorithm_cost_shift(allowance->rule);
}

int check_rate_is_whole(const struct rule *rule, const struct rate *rate, struct error *err)
{
	if (rate->stretch <= 1)
		return 0;
	return error_set(err, -EINVAL,
			 "%s needs a whole number of %s in each period, and %s is not",
			 algorithms[rule->algorithm].word,
			 rate->unit == UNIT_BYTES ? "bytes" : "packets", rate_format(rate).text);
}

/* What passes in that long is held like a burst, in under 2^62 tokens. */
int check_rate_over_span(const struct rate *rate, const char *key, uint64_t span_ns,
			 struct error *err)
{
	uint64_t most = rate->unit == UNIT_BYTES ? RATE_MAX_BYTES : RATE_MAX_PACKETS;

	if ((unsigned __int128)rate->count * span_ns <= (unsigned __int128)most * rate->period_ns)
		return 0;
	return error_set(err, -EINVAL, "%s for %s is more than the limit of %s%s; shorten %s",
			 rate_format(rate).text, duration_format(span_ns).text,
			 size_format(rate->unit, most).text,
			 rate->unit == UNIT_PACKETS ? " packets" : "", key);
}

/* A sliding algorithm forgets a key within a period, which must outlast a sync. */
int check_period_for_fleet(const struct rule *rule, const struct rate *rate, struct error *err)
{
	if (rule->scope != SCOPE_FLEET || !rule->per || !rate->count ||
	    rate->period_ns >= NS_PER_SECOND)
		return 0;
	return error_set(err, -EINVAL,
			 "hosts hear of each other's sources too late for %s; use a period of at "
			 "least 1s, or token-bucket",
			 rate_format(rate).text);
}
