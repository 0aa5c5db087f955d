#include "datapath/compile/features.h"

#include "algo/algorithm.h"
#include "datapath/compile/compile.h"
#include "policy/match.h"

static bool has_ports(const struct rule *rule)
{
	return rule->ports.count || rule->except_ports.count;
}

/* As a key it needs no matching, but the drop cache must then tell the source ports apart. */
static bool has_source_ports(const struct rule *rule)
{
	return rule->source_ports.count || rule->per & PER_SOURCE_PORT;
}

static bool has_syn(const struct rule *rule)
{
	return rule->syn;
}

static bool has_tcp_flags(const struct rule *rule)
{
	return rule->tcp_flags;
}

static bool has_handshake(const struct rule *rule)
{
	return rule->handshake;
}

static bool has_ttls(const struct rule *rule)
{
	return rule->ttls.count;
}

static bool has_windows(const struct rule *rule)
{
	return rule->tcp_windows.count;
}

static bool has_from(const struct rule *rule)
{
	return rule->from.count || (rule->except.count && rule->direction == INBOUND);
}

static bool has_to(const struct rule *rule)
{
	return rule->to.count || (rule->except.count && rule->direction == OUTBOUND);
}

static bool has_files(const struct rule *rule)
{
	return rule->from_files.count || rule->except_files.count;
}

static bool has_icmp_types(const struct rule *rule)
{
	return rule->icmp_types.count;
}

static bool has_lengths(const struct rule *rule)
{
	return rule->lengths.count;
}

static bool has_fragment(const struct rule *rule)
{
	return rule->fragment != FRAGMENT_ANY;
}

static bool has_interfaces(const struct rule *rule)
{
	return rule->interfaces.count || rule->per & PER_INTERFACE;
}

static bool has_payload(const struct rule *rule)
{
	return rule->payload.size;
}

static bool has_deep_payload(const struct rule *rule)
{
	return rule->payload.size &&
	       rule->payload.offset + rule->payload.size > CACHED_PAYLOAD_BYTES;
}

/* A key is cacheable if bpf/filter/drop_cache.h compares all of the packet that it looks at. */
static const struct match_key {
	bool (*is_in)(const struct rule *rule);
	uint64_t feature;
	bool is_cacheable;
} match_keys[] = {
	{has_ports, FEATURE_PORTS, true},
	{has_source_ports, FEATURE_SOURCE_PORTS, true},
	{has_syn, FEATURE_SYN, true},
	{has_tcp_flags, FEATURE_TCP_FLAGS, true},
	{has_handshake, FEATURE_HANDSHAKES | FEATURE_ESTABLISHED, true},
	{has_ttls, FEATURE_TTLS, true},
	{has_windows, FEATURE_WINDOWS, true},
	{has_from, FEATURE_FROM, true},
	{has_to, FEATURE_TO, true},
	{has_files, FEATURE_RULE_FILES, true},
	{has_icmp_types, FEATURE_ICMP_TYPES, true},
	{has_lengths, FEATURE_LENGTHS, true},
	{has_fragment, FEATURE_FRAGMENTS, true},
	{has_interfaces, FEATURE_INTERFACES, true},
	{has_payload, FEATURE_PAYLOADS, true},
	{has_deep_payload, FEATURE_PAYLOADS, false},
};

bool rule_is_cacheable(const struct rule *rule)
{
	for (size_t i = 0; i < ARRAY_SIZE(match_keys); i++)
		if (!match_keys[i].is_cacheable && match_keys[i].is_in(rule))
			return false;
	return true;
}

static uint64_t when(bool condition, uint64_t features)
{
	return condition ? features : 0;
}

static uint64_t features_of_rule(const struct rule *rule)
{
	uint64_t features = FEATURE_ALGORITHM(algorithm_of(rule)) & FEATURES_OF_ALGORITHMS;

	for (size_t i = 0; i < ARRAY_SIZE(match_keys); i++)
		features |= when(match_keys[i].is_in(rule), match_keys[i].feature);
	return features | when(!rule_is_cacheable(rule), FEATURE_UNCACHEABLE) |
	       when(rule->direction == OUTBOUND, FEATURE_OUTBOUND) |
	       when(rule->exempt & EXEMPT_REPLIES, FEATURE_REPLIES) |
	       when(rule->exempt & EXEMPT_ESTABLISHED || features & FEATURE_CONNECTIONS,
		    FEATURE_ESTABLISHED) |
	       when(rule->exempt & EXEMPT_KNOWN, FEATURE_KNOWN | FEATURE_ESTABLISHED) |
	       when(rule->exempt & EXEMPT_ONGOING, FEATURE_ONGOING) |
	       when(rule->overrides.count, FEATURE_OVERRIDES) |
	       when(rule->adaptive, FEATURE_ADAPTIVE) | when(rule->ban_after.count, FEATURE_BANS) |
	       when(rule->ban_after.count && rule->ban_scope == BAN_ALL, FEATURE_WIDE_BANS) |
	       when(rule->scope == SCOPE_FLEET && rule->per, FEATURE_HEAVY_KEYS) |
	       when(rule->action == ACTION_MARK, FEATURE_MARK) |
	       when(rule->action == ACTION_CHALLENGE, FEATURE_CHALLENGE | FEATURE_ESTABLISHED) |
	       when(rule_needs_skb(rule) && rule->direction == INBOUND, FEATURE_HANDOVER) |
	       /* The answers to an outbound rule come in; see may_be_own_answer(). */
	       when(rule->action == ACTION_REJECT, FEATURE_REJECT | FEATURE_HANDOVER);
}

/* What it takes to carry the keys of a rule in force over to its successor. */
static uint64_t features_of_change(const struct rule *rule, const struct config *previous)
{
	const struct rule_config *kept = compile_kept_rule(previous, rule);

	return when(kept && kept->limit_count, FEATURE_OVERRIDES) |
	       when(kept && !compile_tables_fit(kept, rule), FEATURE_RESIZE);
}

uint64_t features_of(const struct policy *policy, const struct config *previous, bool replay)
{
	uint64_t features = when(policy->rules.count > 1, FEATURE_SEVERAL_RULES) |
			    when(policy->rules.count > 8, FEATURE_OVER_8_RULES) |
			    when(policy->rules.count > 64, FEATURE_OVER_64_RULES) |
			    when(policy->allow.count || policy->deny.count, FEATURE_LISTS) |
			    when(policy->allow_files.count, FEATURE_FILES) |
			    when(policy->deny_files.count, FEATURE_FILES | FEATURE_REPLIES) |
			    when(policy->interface_deny_files.count,
				 FEATURE_INTERFACE_FILES | FEATURE_INTERFACES | FEATURE_REPLIES) |
			    when(policy->redis, FEATURE_FLEET) |
			    when(policy->redis || policy->notify, FEATURE_OWN_FLOWS);

	for (size_t i = 0; i < policy->rules.count; i++)
		features |= features_of_rule(&policy->rules.items[i]) |
			    features_of_change(&policy->rules.items[i], previous);
	/* A replay is one host with one hook for each direction. */
	if (replay)
		return (features | FEATURE_REPLAY) &
		       ~(FEATURE_FLEET | FEATURE_OWN_FLOWS | FEATURE_HEAVY_KEYS | FEATURE_HANDOVER);
	return features;
}
