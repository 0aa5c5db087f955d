#include "policy/rule.h"

#include <errno.h>
#include <string.h>

#include "policy/algorithm.h"
#include "policy/challenge.h"
#include "policy/keys/keys.h"
#include "policy/override.h"
#include "policy/satisfiability.h"
#include "policy/values/values.h"

static int check_burst(const struct rule *rule, struct error *err)
{
	return rate_check_burst(&rule->rate, rule->burst_unit, err);
}

static int check_exempt(const struct rule *rule, struct error *err)
{
	if (rule->handshake && rule->exempt & EXEMPT_ESTABLISHED)
		return error_set(err, -EINVAL,
				 "every handshake is established as it completes, so the rule "
				 "would limit nothing; known spares returning clients");
	if (rule->direction == INBOUND || !rule->exempt)
		return 0;
	return error_set(err, -EINVAL,
			 "only inbound packets can be exempt, and this rule has direction: out");
}

static int check_rate(const struct rule *rule, struct error *err)
{
	return algorithm_check_rate(rule, &rule->rate, err);
}

static int check_adaptive(const struct rule *rule, struct error *err)
{
	const char *flaw = NULL;

	if (rule->direction != INBOUND)
		flaw = "only inbound floods can be told apart";
	else if (rule->per & (PER_SOURCE | PER_SOURCE_PORT))
		flaw = "it is for caps that many sources share; set per to total, port or "
		       "destination";
	else if (rule->algorithm != ALGORITHM_TOKEN_BUCKET || rule->warm_up_ns)
		flaw = "it needs a token-bucket without warm-up, whose burst it keeps for real "
		       "clients";
	else if (!rule->rate.count)
		flaw = "a rate of 0 refuses all, and leaves nothing to choose";
	return rule->adaptive && flaw ? error_set(err, -EINVAL, "%s", flaw) : 0;
}

/* Each with the key that its error is about. */
static const struct {
	const char *key;
	int (*run)(const struct rule *rule, struct error *err);
} checks[] = {
	{"except-proto", satisfiable_except_proto},
	{"tcp-flags", satisfiable_tcp_flags},
	{"tcp-window", satisfiable_tcp_window},
	{"ttl", satisfiable_ttl},
	{"handshake", satisfiable_handshake},
	{"port", satisfiable_port},
	{"source-port", satisfiable_source_port},
	{"syn", satisfiable_syn},
	{"to", satisfiable_to},
	{"except", satisfiable_except},
	{"except-files", satisfiable_except_files},
	{"icmp-type", satisfiable_icmp_type},
	{"payload", satisfiable_payload},
	{"fragment", satisfiable_fragment},
	{"length", satisfiable_length},
	{"rate", check_rate},
	{"burst", check_burst},
	{"exempt", check_exempt},
	{"rate", algorithm_check_quota},
	{"proto", algorithm_check_proto},
	{"port", satisfiable_port_protos},
	{"except-port", satisfiable_except_port},
	{"except-proto", satisfiable_some_proto},
	{"exempt", algorithm_check_exempt},
	{"scope", algorithm_check_scope},
	{"action", challenge_check},
	{"adaptive", check_adaptive},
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

int rule_attach_overrides(struct rule *rule, struct override_list *overrides, struct fault *fault)
{
	overrides_release(&rule->overrides);
	rule->overrides = *overrides;
	*overrides = (struct override_list){0};
	rule->given |= keys_bit(&rule_keys, keys_find(&rule_keys, "overrides"));
	return rule_read(rule, &(struct node){.kind = NODE_MAPPING}, fault);
}

struct rule rule_copy(const struct rule *rule)
{
	struct rule copy = *rule;

	vector_unshare(&copy.protos);
	vector_unshare(&copy.except_protos);
	vector_unshare(&copy.tcp_windows);
	vector_unshare(&copy.ttls);
	vector_unshare(&copy.ports);
	vector_unshare(&copy.source_ports);
	vector_unshare(&copy.from);
	vector_unshare(&copy.to);
	vector_unshare(&copy.except_ports);
	vector_unshare(&copy.except);
	vector_unshare(&copy.icmp_types);
	vector_unshare(&copy.lengths);
	copy.overrides = overrides_share(&rule->overrides);
	copy.except_files = strings_copy(&rule->except_files);
	copy.from_files = strings_copy(&rule->from_files);
	copy.interfaces = strings_copy(&rule->interfaces);
	return copy;
}

/* A shared range ends in an IPv4 address, or something as good. A prefix of 0 still means all. */
unsigned int rule_prefix_length(const struct rule *rule, enum grouping grouping)
{
	unsigned int ipv4 = rule->prefix_length[FAMILY_IPV4],
		     ipv6 = rule->prefix_length[FAMILY_IPV6];

	if (grouping == GROUPING_IPV4)
		return ipv4;
	return grouping == GROUPING_SHARED_IPV6 && ipv6 && ipv6 <= 64 ? 96 + ipv4 : ipv6;
}

void rule_free(struct rule *rule)
{
	keys_clear(&rule_keys, rule);
}

json_t *rule_to_json(const struct rule *rule)
{
	return keys_to_json(&rule_keys, rule, KEYS_GIVEN | KEYS_DEFAULTED);
}

struct rule *policy_find_rule(const struct policy *policy, const char *name)
{
	for (size_t i = 0; i < policy->rules.count; i++)
		if (!strcmp(policy->rules.items[i].name, name))
			return &policy->rules.items[i];
	return NULL;
}
