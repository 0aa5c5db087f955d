/*
 * Control traffic, which keeps the host on its network: neighbour discovery, MLD and its DHCP
 * client. Within a built-in limit these skip lists and rules; past it they are packets like any
 * other. The controller's own connections to Redis always skip them.
 */
#pragma once

#include "filter/rules.h"

#define MLD_QUERY	    130
#define MLD_DONE	    132
#define MLD_V2_REPORT	    143
#define ND_ROUTER_SOLICIT   133
#define ND_REDIRECT	    137
#define DHCPV4_SERVER_PORT  67
#define DHCPV4_CLIENT_PORT  68
#define DHCPV6_SERVER_PORT  547
#define DHCPV6_CLIENT_PORT  546
#define IPV6_LINK_LOCAL_TOP 0x3fa /* fe80::/10 */

INLINE bool own_flow_has(const struct own_flow *flow, __u16 local_port,
			 const struct address *remote, __u16 remote_port)
{
	return flow->local_port == local_port && flow->remote_port == remote_port &&
	       flow->remote.high == remote->high && flow->remote.low == remote->low;
}

GLOBAL int own_flows_have(const struct tuple *tuple)
{
	for (int i = 0; tuple && i < MAX_OWN_FLOWS; i++)
		if (global.own_flows[i].proto == tuple->proto &&
		    (own_flow_has(&global.own_flows[i], tuple->port, &tuple->source,
				  tuple->source_port) ||
		     own_flow_has(&global.own_flows[i], tuple->source_port, &tuple->destination,
				  tuple->port)))
			return true;
	return false;
}

/* Either way round, since on the loopback device both ends come in and go out. */
INLINE bool may_be_own(const struct tuple *tuple)
{
	return HAS(FEATURE_FLEET) && (tuple->proto == IPPROTO_TCP || tuple->proto == IPPROTO_UDP) &&
	       (port_is_in(global.own_ports, tuple->port) ||
		port_is_in(global.own_ports, tuple->source_port));
}

/* No router forwards these, so they cannot have been forged from afar. */
INLINE bool is_link_control(const struct packet *pkt)
{
	const struct address *source = &pkt->tuple.source;
	__u8 type = pkt->tuple.icmp_type;

	if (pkt->tuple.family != FAMILY_IPV6)
		return false;
	if (type >= ND_ROUTER_SOLICIT && type <= ND_REDIRECT)
		return pkt->hop_limit == 255;
	return ((type >= MLD_QUERY && type <= MLD_DONE) || type == MLD_V2_REPORT) &&
	       pkt->hop_limit == 1 &&
	       (source->high >> 54 == IPV6_LINK_LOCAL_TOP || !(source->high | source->low));
}

INLINE bool is_dhcp_client(const struct tuple *tuple, enum direction direction)
{
	__u16 local = direction == INBOUND ? tuple->port : tuple->source_port;
	__u16 remote = direction == INBOUND ? tuple->source_port : tuple->port;

	if (likely(local != DHCPV4_CLIENT_PORT && local != DHCPV6_CLIENT_PORT))
		return false;
	if (tuple->family == FAMILY_IPV4)
		return local == DHCPV4_CLIENT_PORT && remote == DHCPV4_SERVER_PORT;
	return local == DHCPV6_CLIENT_PORT && remote == DHCPV6_SERVER_PORT;
}

/* Anyone can forge the ports, so only an answer with a number we sent has its own allowance. */
INLINE enum built_in_rule dhcp_rule(struct frame frame, struct cpu_state *cpu)
{
	bool ipv4 = cpu->packet.tuple.family == FAMILY_IPV4;
	const __be32 *word = frame_peek(frame, cpu, cpu->packet.payload_offset + (ipv4 ? 4 : 0), 4);
	__u32 number, *request;

	if (!word)
		return frame_direction(frame) == INBOUND ? RULE_UNSOLICITED_DHCP : RULE_CONTROL_OUT;
	number = bpf_ntohl(*word) & (ipv4 ? ~0u : 0xffffff);
	request = &global.dhcp_requests[number % DHCP_REQUESTS];
	if (frame_direction(frame) == OUTBOUND) {
		*request = number;
		return RULE_CONTROL_OUT;
	}
	return number && *request == number ? RULE_CONTROL_IN : RULE_UNSOLICITED_DHCP;
}

/* A cheap test, which most packets fail. */
INLINE bool may_be_control(const struct tuple *tuple, enum direction direction)
{
	if (unlikely(may_be_own(tuple)))
		return true;
	if (tuple->proto == IPPROTO_UDP)
		return is_dhcp_client(tuple, direction);
	return tuple->proto == IPPROTO_ICMPV6 && tuple->icmp_type >= MLD_QUERY;
}

/* For a packet that may_be_control(). */
INLINE bool control_admits(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	enum direction direction = frame_direction(frame);
	enum built_in_rule rule = direction == INBOUND ? RULE_CONTROL_IN : RULE_CONTROL_OUT;

	cpu->packet.is_uncacheable = true;
	if (may_be_own(&pkt->tuple))
		return pkt->flags & PACKET_HAS_PORTS && own_flows_have(&pkt->tuple);
	if (pkt->tuple.proto == IPPROTO_UDP ? pkt->flags != PACKET_HAS_PORTS
					    : pkt->flags || !is_link_control(pkt))
		return false;
	if (pkt->tuple.proto == IPPROTO_UDP)
		rule = dhcp_rule(frame, cpu);
	/* With no outbound rule, there is nothing for an outbound packet to skip. */
	if (direction == OUTBOUND && !HAS(FEATURE_OUTBOUND))
		return true;
	cpu->checks[0] = (struct check){.state = CHECK_PENDING};
	check_open(config, &cpu->checks[0], rule);
	return rules_charge_alone(cpu, config, 1);
}
