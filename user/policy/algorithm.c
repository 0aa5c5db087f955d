#include "policy/algorithm.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <sys/param.h>

#include "policy/units.h"
#include "policy/values.h"
#include "weir/method.h"

/* A table has 15 slots for every 8 keys, and a word is 8 bytes. */
#define TABLE_BYTES_A_WORD 15

struct rate rate_of_connections(uint64_t limit)
{
	return (struct rate){
		.unit = UNIT_PACKETS, .count = limit, .period_ns = NS_PER_SECOND, .stretch = 1};
}

const char *algorithm_burst_pointless(const struct rule *rule, const struct rate *rate)
{
	switch (rule->algorithm) {
	case ALGORITHM_FIXED_WINDOW:
		return "with fixed-window, which admits its whole count at any time in a period";
	case ALGORITHM_SLIDING_WINDOW:
		return "with sliding-window, which admits its whole count at once";
	case ALGORITHM_SLIDING_LOG:
		return "with sliding-log, which admits its whole count at once";
	case ALGORITHM_LEAKY_BUCKET:
		return "with leaky-bucket, whose queue is as long as max-delay";
	case ALGORITHM_CONNECTIONS:
		return "with connections, which has only a limit";
	case ALGORITHM_TOKEN_BUCKET:
		break;
	}
	return rate->count ? NULL : "with rate: 0, which refuses everything";
}

static int check_whole(const struct rule *rule, const struct rate *rate, struct error *err)
{
	const struct key *key = keys_find(&rule_keys, "algorithm");

	if (rate->stretch <= 1)
		return 0;
	return error_set(err, -EINVAL,
			 "%s needs a whole number of %s in each period, and %s is not",
			 word_name(key->words, rule->algorithm),
			 rate->unit == UNIT_BYTES ? "bytes" : "packets", rate_format(rate).text);
}

static int check_slots(const struct rule *rule, const struct rate *rate, struct error *err)
{
	if (rate->period_ns >= rule->slots * NS_PER_MS)
		return 0;
	return error_set(err, -EINVAL,
			 "a slot must last at least 1ms, and the period of %s is cut into %u; use "
			 "a longer period or fewer slots",
			 rate_format(rate).text, rule->slots);
}

static int check_log(const struct rate *rate, struct error *err)
{
	if (rate->unit == UNIT_BYTES)
		return error_set(err, -EINVAL,
				 "sliding-log counts only packets; for bytes, use sliding-window");
	if (rate->count > LOG_MAX_PACKETS)
		return error_set(
			err, -EINVAL,
			"sliding-log holds at most %d packets, and %s is more; use sliding-window",
			LOG_MAX_PACKETS, rate_format(rate).text);
	return 0;
}

/* What passes in that long is held like a burst, in under 2^62 tokens. */
static int check_span(const struct rate *rate, const char *key, uint64_t span_ns, struct error *err)
{
	uint64_t most = rate->unit == UNIT_BYTES ? RATE_MAX_BYTES : RATE_MAX_PACKETS;

	if ((unsigned __int128)rate->count * span_ns <= (unsigned __int128)most * rate->period_ns)
		return 0;
	return error_set(err, -EINVAL, "%s for %s is more than the limit of %s%s; shorten %s",
			 rate_format(rate).text, duration_format(span_ns).text,
			 size_format(rate->unit, most).text,
			 rate->unit == UNIT_PACKETS ? " packets" : "", key);
}

/* A key's ledger forgets within a period, which must outlast a sync. */
static int check_fleet_keys(const struct rule *rule, const struct rate *rate, struct error *err)
{
	if (rule->scope != SCOPE_FLEET || !rule->per || !rate->count ||
	    rate->period_ns >= NS_PER_SECOND)
		return 0;
	return error_set(err, -EINVAL,
			 "hosts hear of each other's sources too late for %s; use a period of at "
			 "least 1s, or token-bucket",
			 rate_format(rate).text);
}

int algorithm_check_rate(const struct rule *rule, const struct rate *rate, struct error *err)
{
	switch (rule->algorithm) {
	case ALGORITHM_TOKEN_BUCKET:
		return check_span(rate, "warm-up", rule->warm_up_ns, err);
	case ALGORITHM_LEAKY_BUCKET:
		return check_span(rate, "max-delay", rule->max_delay_ns, err);
	case ALGORITHM_FIXED_WINDOW:
		return check_whole(rule, rate, err);
	case ALGORITHM_SLIDING_WINDOW:
		return check_whole(rule, rate, err) ?: check_slots(rule, rate, err) ?: check_fleet_keys(rule, rate, err);
	case ALGORITHM_SLIDING_LOG:
		return check_whole(rule, rate, err) ?: check_log(rate, err) ?: check_fleet_keys(rule, rate, err);
	case ALGORITHM_CONNECTIONS:
		break;
	}
	return 0;
}

/* A host holds its blocks of a quota for two windows only, which must outlast a sync. */
int algorithm_check_quota(const struct rule *rule, struct error *err)
{
	if (rule->scope != SCOPE_FLEET || rule->per || rule->algorithm != ALGORITHM_FIXED_WINDOW ||
	    !rule->rate.count || rule->rate.period_ns >= NS_PER_SECOND)
		return 0;
	return error_set(err, -EINVAL,
			 "a fleet's total needs a window of at least 1s; for a shorter period, use "
			 "token-bucket");
}

int algorithm_check_proto(const struct rule *rule, struct error *err)
{
	if (rule->algorithm != ALGORITHM_CONNECTIONS)
		return 0;
	for (size_t i = 0; i < rule->protos.count; i++)
		if (rule->protos.items[i].first != IPPROTO_TCP)
			return error_set(
				err, -EINVAL,
				"connections counts only tcp; give the rest a rule with a rate");
	return 0;
}

int algorithm_check_exempt(const struct rule *rule, struct error *err)
{
	if (rule->algorithm != ALGORITHM_CONNECTIONS ||
	    !(rule->exempt & ~(unsigned int)EXEMPT_KNOWN))
		return 0;
	return error_set(err, -EINVAL,
			 "connections refuses only new connections, so only known can be exempt");
}

int algorithm_check_scope(const struct rule *rule, struct error *err)
{
	if (rule->algorithm != ALGORITHM_CONNECTIONS || rule->scope != SCOPE_FLEET || !rule->per)
		return 0;
	return error_set(err, -EINVAL,
			 "a fleet counts connections only with per: total, since hosts do not "
			 "share the connections of each address");
}

static uint64_t longest_log(const struct rule *rule)
{
	uint64_t most = rule->rate.count;

	for (size_t i = 0; i < rule->overrides.count; i++)
		most = MAX(most, rule->overrides.items[i].rate.count);
	return most;
}

int algorithm_check_memory(const struct rule *rule, struct error *err)
{
	bool is_log = rule->algorithm == ALGORITHM_SLIDING_LOG;
	uint64_t words = is_log ? longest_log(rule) : rule->slots;
	uint64_t key_bytes = words * TABLE_BYTES_A_WORD;

	if (!rule->per || (!is_log && rule->algorithm != ALGORITHM_SLIDING_WINDOW) ||
	    key_bytes * rule->max_sources <= RULE_MAX_TABLE_BYTES)
		return 0;
	return error_set(
		err, -EINVAL,
		"%" PRIu64 " %s for each of %u sources need %.1f GiB of kernel memory, and "
		"the limit is %llu GiB; lower max-sources to %llu, or use %s",
		words, is_log ? "logged packets" : "slots", rule->max_sources,
		(double)(key_bytes * rule->max_sources) / (1 << 30), RULE_MAX_TABLE_BYTES >> 30,
		RULE_MAX_TABLE_BYTES / key_bytes, is_log ? "sliding-window" : "fewer slots");
}
