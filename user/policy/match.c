#include "policy/match.h"

bool ranges_have(const range_list *ranges, unsigned int value)
{
	for (size_t i = 0; i < ranges->count; i++)
		if (ranges->items[i].first <= value && value <= ranges->items[i].last)
			return true;
	return false;
}

bool port_range_is_for(const struct port_range *range, unsigned int proto)
{
	return range->proto ? range->proto == proto : proto_has_ports(proto);
}

bool ports_have_proto(const port_list *ports, unsigned int proto)
{
	if (!proto_has_ports(proto))
		return false;
	for (size_t i = 0; i < ports->count; i++)
		if (port_range_is_for(&ports->items[i], proto))
			return true;
	return false;
}

bool ports_have(const port_list *ports, unsigned int proto, uint16_t port)
{
	for (size_t i = 0; i < ports->count; i++)
		if (port_range_is_for(&ports->items[i], proto) &&
		    ports->items[i].ports.first <= port && port <= ports->items[i].ports.last)
			return true;
	return false;
}

bool rule_lists_proto(const struct rule *rule, unsigned int proto)
{
	return (!rule->protos.count || ranges_have(&rule->protos, proto)) &&
	       !ranges_have(&rule->except_protos, proto);
}

const char *rule_key_against_proto(const struct rule *rule, unsigned int proto)
{
	bool is_tcp = proto == IPPROTO_TCP;
	const struct {
		const char *key;
		bool is_against;
	} keys[] = {
		{"proto", rule->protos.count && !ranges_have(&rule->protos, proto)},
		{"except-proto", ranges_have(&rule->except_protos, proto)},
		{"port", rule->ports.count && !ports_have_proto(&rule->ports, proto)},
		{"source-port", rule->source_ports.count && !proto_has_ports(proto)},
		{"syn", rule->syn && !is_tcp},
		{"handshake", rule->handshake && !is_tcp},
		{"tcp-flags", rule->tcp_flags && !is_tcp},
		{"tcp-window", rule->tcp_windows.count && !is_tcp},
		{"algorithm", rule->algorithm == ALGORITHM_CONNECTIONS && !is_tcp},
		{"payload", rule->payload.size && proto != IPPROTO_UDP},
		{"icmp-type",
		 rule->icmp_types.count && proto != IPPROTO_ICMP && proto != IPPROTO_ICMPV6},
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (keys[i].is_against)
			return keys[i].key;
	return NULL;
}

bool rule_takes_proto(const struct rule *rule, unsigned int proto)
{
	return !rule_key_against_proto(rule, proto);
}

bool rule_takes_tcp_flags(const struct rule *rule, unsigned int flags)
{
	return !(rule->tcp_flags & (flags << TCP_FLAGS_CLEAR_SHIFT | (~flags & UINT8_MAX)));
}

bool rule_needs_first_fragment(const struct rule *rule)
{
	/* These keys match no later fragment, in whatever order it comes. */
	if (rule->syn || rule->handshake || rule->payload.size || rule->tcp_windows.count)
		return false;
	return rule->ports.count || rule->source_ports.count || rule->tcp_flags ||
	       rule->icmp_types.count || rule->per & (PER_PORT | PER_SOURCE_PORT);
}

bool rule_needs_skb(const struct rule *rule)
{
	return rule->action == ACTION_REJECT || rule->action == ACTION_MARK ||
	       (rule->algorithm == ALGORITHM_LEAKY_BUCKET && rule->action != ACTION_COUNT);
}
