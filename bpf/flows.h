/* What is remembered of a flow that this side opened. learn.h writes it. */
#pragma once

#include "notes.h"
#include "parse.h"

#define ICMPV4_ECHO_REPLY    0
#define ICMPV4_UNREACHABLE   3
#define ICMPV4_ECHO_REQUEST  8
#define ICMPV4_TIME_EXCEEDED 11
#define ICMPV4_BAD_PARAMETER 12
#define ICMPV6_LAST_ERROR    4
#define ICMPV6_ECHO_REQUEST  128
#define ICMPV6_ECHO_REPLY    129

static __always_inline bool is_echo_request(const struct tuple *tuple)
{
	return is_icmp(tuple) &&
	       tuple->icmp_type ==
		       (tuple->family == FAMILY_IPV4 ? ICMPV4_ECHO_REQUEST : ICMPV6_ECHO_REQUEST);
}

static __always_inline bool is_echo_reply(const struct tuple *tuple)
{
	return tuple->icmp_type ==
	       (tuple->family == FAMILY_IPV4 ? ICMPV4_ECHO_REPLY : ICMPV6_ECHO_REPLY);
}

static __always_inline bool is_icmp_error(const struct tuple *tuple)
{
	__u8 type = tuple->icmp_type;

	if (tuple->family == FAMILY_IPV6)
		return type && type <= ICMPV6_LAST_ERROR;
	return type == ICMPV4_UNREACHABLE || type == ICMPV4_TIME_EXCEEDED ||
	       type == ICMPV4_BAD_PARAMETER;
}

/* Whether a flow was ever opened that this inbound packet could be of, going by its ports. */
static __always_inline bool ports_may_reply(const struct tuple *tuple)
{
	return port_is_in(global.opened_ports, tuple->port) ||
	       (unlikely(tuple->source_port < WELL_KNOWN_PORTS) && tuple->proto == IPPROTO_UDP &&
		port_is_in(global.query_opened_ports, tuple->port));
}

/* The members of a bond share their flows. */
static __always_inline __u64 flow_key(const struct cpu_state *cpu, const struct config *config,
				      const struct tuple *tuple, enum direction direction)
{
	return hash_finish(key_of_flow(config, KEY_KIND_FLOW, tuple, direction) +
			   config->seed.words[SEED_INTERFACE] *
				   interface_group(cpu->packet.ifindex));
}

/* The facts of a flow's note. */
#define FLOW_EXEMPTIONS 0xff
#define FLOW_CLOSING	0x100

GLOBAL int flow_exemptions(struct cpu_state *cpu, const struct config *config)
{
	__u64 *slot, note;

	if (!cpu || !config)
		return 0;
	slot = note_find(&config->notes[NOTES_FLOWS],
			 flow_key(cpu, config, &cpu->packet.tuple, INBOUND), cpu->clock.now_ns);
	if (!slot)
		return 0;
	note = READ_ONCE(*slot);
	if (note & FLOW_EXEMPTIONS)
		note_renew(slot, note, cpu->clock.now_ns);
	return (int)(note & FLOW_EXEMPTIONS);
}
