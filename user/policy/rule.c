#include "policy/rule.h"

#include <errno.h>
#include <netinet/in.h>

#include "policy/algorithm.h"
#include "policy/keys.h"
#include "policy/override.h"
#include "policy/values.h"

static bool has_ports(unsigned int proto)
{
	return proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP ||
	       proto == IPPROTO_DCCP || proto == IPPROTO_UDPLITE;
}

static int check_ports(const struct rule *rule, const range_list *ports, struct error *err)
{
	for (size_t i = 0; ports->count && i < rule->protos.count; i++) {
		AUTO_FREE char *name = NULL;

		if (has_ports(rule->protos.items[i].first))
			continue;
		name = proto_name(rule->protos.items[i].first);
		return error_set(err, -EINVAL,
				 "proto %s has no ports, so it could never match; "
				 "give it a rule of its own",
				 name);
	}
	return 0;
}

static int check_port(const struct rule *rule, struct error *err)
{
	return check_ports(rule, &rule->ports, err);
}

static int check_source_port(const struct rule *rule, struct error *err)
{
	return check_ports(rule, &rule->source_ports, err);
}

static int check_syn(const struct rule *rule, struct error *err)
{
	if (!rule->syn || !rule->protos.count)
		return 0;
	for (size_t i = 0; i < rule->protos.count; i++)
		if (rule->protos.items[i].first == IPPROTO_TCP)
			return 0;
	return error_set(err, -EINVAL, "only tcp has SYN packets, and proto leaves it out");
}

static unsigned int families_of(const prefix_list *list)
{
	unsigned int families = list->count ? 0 : ~0U;

	for (size_t i = 0; i < list->count; i++)
		families |= 1U << list->items[i].family;
	return families;
}

static int check_families(const struct rule *rule, struct error *err)
{
	if (families_of(&rule->from) & families_of(&rule->to))
		return 0;
	return error_set(err, -EINVAL, "no packet goes from %s, so the rule could never match",
			 families_of(&rule->to) == 1U << FAMILY_IPV6 ? "IPv4 to IPv6"
								     : "IPv6 to IPv4");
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

static int check_burst(const struct rule *rule, struct error *err)
{
	return rate_check_burst(&rule->rate, rule->burst_unit, err);
}

static int check_exempt(const struct rule *rule, struct error *err)
{
	if (rule->direction == RULE_IN || !rule->exempt)
		return 0;
	return error_set(err, -EINVAL,
			 "only inbound packets can be exempt, and this rule has direction: out");
}

static int check_rate(const struct rule *rule, struct error *err)
{
	return algorithm_check_rate(rule, &rule->rate, err);
}

/* Each with the key that its error is about. */
static const struct {
	const char *key;
	int (*run)(const struct rule *rule, struct error *err);
} checks[] = {
	{"port", check_port},
	{"source-port", check_source_port},
	{"syn", check_syn},
	{"to", check_families},
	{"rate", check_rate},
	{"burst", check_burst},
	{"exempt", check_exempt},
	{"rate", algorithm_check_quota},
	{"proto", algorithm_check_proto},
	{"exempt", algorithm_check_exempt},
	{"scope", algorithm_check_scope},
};

static int settle(struct rule *rule, const struct key_lines *lines, struct fault *fault)
{
	const struct key *burst = keys_find(&rule_keys, "burst");

	rule->per &= ~PER_TOTAL_WRITTEN;
	rule->rate.unit = rule->written_unit;
	/* An earlier burst means nothing beside a new rate in the other unit. */
	if (rule->burst_unit != rule->rate.unit && !(lines->written & keys_bit(&rule_keys, burst)))
		keys_forget(&rule_keys, rule, burst);
	if (keys_settle(&rule_keys, rule, lines, fault))
		return -EINVAL;
	if (rule->algorithm == ALGORITHM_CONNECTIONS) {
		rule->rate = rate_of_connections(rule->limit);
		rule->burst = rule->limit;
		rule->written_unit = rule->burst_unit = UNIT_PACKETS;
	}
	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		if (!checks[i].run(rule, &fault->error))
			continue;
		fault->line = keys_line(&rule_keys, lines, checks[i].key);
		return error_wrap(&fault->error, -EINVAL, "%s", checks[i].key);
	}
	if (overrides_settle(rule, fault))
		return -EINVAL;
	fault->line = keys_line(&rule_keys, lines, "max-sources");
	return algorithm_check_memory(rule, &fault->error);
}

int rule_read(struct rule *rule, const struct node *mapping, struct fault *fault)
{
	struct key_lines lines;

	if (keys_read(&rule_keys, rule, mapping, &lines, fault))
		return -EINVAL;
	if (!settle(rule, &lines, fault))
		return 0;
	if (!rule->name[0])
		return error_wrap(&fault->error, -EINVAL, "rule");
	return error_wrap(&fault->error, -EINVAL, "rule \"%s\"", rule->name);
}

struct rule rule_copy(const struct rule *rule)
{
	struct rule copy = *rule;

	vector_unshare(&copy.protos);
	vector_unshare(&copy.ports);
	vector_unshare(&copy.source_ports);
	vector_unshare(&copy.from);
	vector_unshare(&copy.to);
	vector_unshare(&copy.overrides);
	return copy;
}

void rule_free(struct rule *rule)
{
	keys_clear(&rule_keys, rule);
}

json_t *rule_to_json(const struct rule *rule)
{
	return keys_to_json(&rule_keys, rule, KEYS_GIVEN | KEYS_DEFAULTED);
}
