/* Checks of a rate that several algorithms need. */
#include <errno.h>

#include "algo/algorithm.h"
#include "policy/values/units.h"

#define WORD(NAME, name, word) [ALGORITHM_##NAME] = (word),

static const char *const words[ALGORITHM_COUNT] = {ALGORITHMS(WORD)};

int check_rate_is_whole(const struct rule *rule, const struct rate *rate, struct error *err)
{
	if (rate->stretch <= 1)
		return 0;
	return error_set(err, -EINVAL,
			 "%s needs a whole number of %s in each period, and %s is not",
			 words[rule->algorithm], rate->unit == UNIT_BYTES ? "bytes" : "packets",
			 rate_format(rate).text);
}

/* What the rate admits in `span_ns` is stored like a burst, and must fit in 2^62 tokens. */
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

/*
 * A sliding algorithm forgets usage after one period. In a fleet, the period must therefore be
 * longer than the time that hosts take to hear of each other's usage.
 */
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
