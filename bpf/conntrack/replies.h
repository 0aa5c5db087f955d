/* What is remembered of a flow that this side opened. learn.h writes it. */
#pragma once

#include "conntrack/flow_table.h"
#include "lib/parser.h"

#define ICMPV4_ECHO_REPLY    0
#define ICMPV4_UNREACHABLE   3
#define ICMPV4_ECHO_REQUEST  8
#define ICMPV4_TIME_EXCEEDED 11
#define ICMPV4_BAD_PARAMETER 12
#define ICMPV6_LAST_ERROR    4
#define ICMPV6_ECHO_REQUEST  128
#define ICMPV6_ECHO_REPLY    129

INLINE bool is_echo_request(const struct tuple *tuple)
{
	return is_icmp(tuple) &&
	       tuple->icmp_type ==
		       (tuple->family == FAMILY_IPV4 ? ICMPV4_ECHO_REQUEST : ICMPV6_ECHO_REQUEST);
}

INLINE bool is_echo_reply(const struct tuple *tuple)
{
	return tuple->icmp_type ==
	       (tuple->family == FAMILY_IPV4 ? ICMPV4_ECHO_REPLY : ICMPV6_ECHO_REPLY);
}

INLINE bool is_icmp_error(const struct tuple *tuple)
{
	__u8 type = tuple->icmp_type;

	if (tuple->family == FAMILY_IPV6)
		return type && type <= ICMPV6_LAST_ERROR;
	return type == ICMPV4_UNREACHABLE || type == ICMPV4_TIME_EXCEEDED ||
	       type == ICMPV4_BAD_PARAMETER;
}

/* Whether a flow was ever opened that this inbound packet could be of, going by its ports. */
INLINE bool ports_may_reply(const struct tuple *tuple)
{
	return port_is_in(global.opened_ports, tuple->port) ||
	       (unlikely(tuple->source_port < WELL_KNOWN_PORTS) && tuple->proto == IPPROTO_UDP &&
		port_is_in(global.query_opened_ports, tuple->port));
}

/* The members of a bond share their flows. */
INLINE __u64 flow_key(const struct cpu_state *cpu, const struct config *config,
		      const struct tuple *tuple, enum direction direction)
{
	return hash_finish(key_of_flow(config, KEY_KIND_FLOW, tuple, direction) +
			   config->seed.words[SEED_INTERFACE] *
				   interface_group(cpu->packet.ifindex));
}

/* The facts of a flow's entry. */
#define FLOW_EXEMPTIONS 0xff
#define FLOW_CLOSING	0x100

INLINE int flow_exemptions(struct cpu_state *cpu, const struct config *config)
{
	__u64 *slot, entry;

	slot = flow_find(&config->flows, flow_key(cpu, config, &cpu->packet.tuple, INBOUND),
			 cpu->clock.now_ns);
	if (!slot)
		return 0;
	entry = READ_ONCE(*slot);
	if (entry & FLOW_EXEMPTIONS)
		flow_renew(slot, entry, cpu->clock.now_ns);
	return (int)(entry & FLOW_EXEMPTIONS);
}
