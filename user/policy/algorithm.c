#include "policy/algorithm.h"

#include <errno.h>
#include <inttypes.h>
#include <netinet/in.h>
#include <sys/param.h>

#include "algo/algorithm.h"

/* A table has 15 slots for every 8 keys, and a word is 8 bytes. */
#define TABLE_BYTES_A_WORD 15

struct rate rate_of_connections(uint64_t limit)
{
	return (struct rate){
		.unit = UNIT_PACKETS, .count = limit, .period_ns = NS_PER_SECOND, .stretch = 1};
}

const char *algorithm_burst_pointless(const struct rule *rule, const struct rate *rate)
{
	if (rule_ops(rule)->without_burst)
		return rule_ops(rule)->without_burst;
	return rate->count ? NULL : "with rate: 0, which refuses everything";
}

int algorithm_check_rate(const struct rule *rule, const struct rate *rate, struct error *err)
{
	return rule_ops(rule)->check_rate ? rule_ops(rule)->check_rate(rule, rate, err) : 0;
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

int rate_check_burst(const struct rate *rate, enum rate_unit burst_unit, struct error *err)
{
	if (burst_unit == rate->unit)
		return 0;
	return error_set(err, -EINVAL, "the rate is in %s",
			 rate->unit == UNIT_BYTES
				 ? "bytes, so the burst needs a unit of bytes, such as 64KB"
				 : "packets, so the burst must be a number of packets, not bytes");
}
