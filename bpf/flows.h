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

static __always_inline bool is_echo_request(const struct endpoints *ends)
{
	return is_icmp(ends) &&
	       ends->icmp_type ==
		       (ends->family == FAMILY_IPV4 ? ICMPV4_ECHO_REQUEST : ICMPV6_ECHO_REQUEST);
}

static __always_inline bool is_echo_reply(const struct endpoints *ends)
{
	return ends->icmp_type ==
	       (ends->family == FAMILY_IPV4 ? ICMPV4_ECHO_REPLY : ICMPV6_ECHO_REPLY);
}

static __always_inline bool is_icmp_error(const struct endpoints *ends)
{
	__u8 type = ends->icmp_type;

	if (ends->family == FAMILY_IPV6)
		return type && type <= ICMPV6_LAST_ERROR;
	return type == ICMPV4_UNREACHABLE || type == ICMPV4_TIME_EXCEEDED ||
	       type == ICMPV4_BAD_PARAMETER;
}

/* Whether a flow was ever opened that this inbound packet could be of, going by its ports. */
static __always_inline bool ports_may_reply(const struct endpoints *ends)
{
	return port_is_in(shared.opened_ports, ends->port) ||
	       (unlikely(ends->source_port < WELL_KNOWN_PORTS) && ends->proto == IPPROTO_UDP &&
		port_is_in(shared.asking_ports, ends->port));
}

/* The members of a bond share their flows. */
static __always_inline __u64 flow_key(const struct core *core, const struct config *config,
				      const struct endpoints *ends, enum direction direction)
{
	return hash_finish(key_of_flow(config, KEY_KIND_FLOW, ends, direction) +
			   config->seed.words[SEED_LINK] * link_group(core->packet.ifindex));
}

/* The facts of a flow's note. */
#define FLOW_EXEMPTIONS 0xff
#define FLOW_CLOSING	0x100

GLOBAL int flow_exemptions(struct core *core, const struct config *config)
{
	__u64 *slot, note;

	if (!core || !config)
		return 0;
	slot = note_find(&config->notes[NOTES_FLOWS],
			 flow_key(core, config, &core->packet.ends, INBOUND), core->clock.now_ns);
	if (!slot)
		return 0;
	note = READ_ONCE(*slot);
	if (note & FLOW_EXEMPTIONS)
		note_renew(slot, note, core->clock.now_ns);
	return (int)(note & FLOW_EXEMPTIONS);
}
