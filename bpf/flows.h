/* What is remembered of a flow, and which inbound packets that exempts. learn.h writes it. */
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

/* The same for both directions of a flow, and for the members of one bond. Not yet finished. */
static __always_inline __u64 flow_sum(const struct config *config, const struct endpoints *ends,
				      enum direction direction, __u32 ifindex)
{
	const struct link *link = link_find(ifindex);
	const __u64 *seed = config->seed.words;
	__u64 sum = seed[SEED_LINK] * (link ? link->group : 0) + seed[SEED_KIND] * ends->proto;

	if (direction == OUTBOUND)
		return sum + seed[SEED_PORTS] * ((__u32)ends->source_port << 16 | ends->port) +
		       key_of_pair(config, KEY_KIND_FLOW, ends, &ends->source, &ends->destination);
	return sum + seed[SEED_PORTS] * ((__u32)ends->port << 16 | ends->source_port) +
	       key_of_pair(config, KEY_KIND_FLOW, ends, &ends->destination, &ends->source);
}

/* The facts of a flow's note. */
#define FLOW_EXEMPTIONS 0xff
#define FLOW_CLOSING	0x100

GLOBAL int flow_exemptions(struct core *core, const struct config *config)
{
	__u64 *slot, note;

	if (!core || !config)
		return 0;
	slot = note_find(
		&config->notes[NOTES_FLOWS],
		hash_finish(flow_sum(config, &core->packet.ends, INBOUND, core->packet.ifindex)),
		core->clock.now_ns);
	if (!slot)
		return 0;
	note = READ_ONCE(*slot);
	if (note & FLOW_EXEMPTIONS)
		note_renew(slot, note, core->clock.now_ns);
	return note & FLOW_EXEMPTIONS;
}

GLOBAL int quoted_exemptions(struct core *core, const struct config *config)
{
	const __u64 *slot;

	if (!core || !config)
		return 0;
	slot = note_find(
		&config->notes[NOTES_FLOWS],
		hash_finish(flow_sum(config, &core->quoted, OUTBOUND, core->packet.ifindex)),
		core->clock.now_ns);
	return slot ? *slot & FLOW_EXEMPTIONS : 0;
}

/* Fills core->quoted from the packet of ours that an ICMP error carries. */
static __always_inline bool parse_quoted(struct frame frame, struct core *core)
{
	const struct packet *pkt = &core->packet;
	struct endpoints *quoted = &core->quoted;
	__u32 offset = pkt->payload_offset;
	const struct icmp_header *start;

	if (pkt->ends.family == FAMILY_IPV4) {
		const struct iphdr *ip = frame_peek(frame, core, offset, sizeof(*ip));

		if (!ip || ip->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET))
			return false;
		endpoints_from_ipv4(quoted, ip);
		offset += ip->ihl * 4u;
	} else {
		const struct ipv6hdr *ip = frame_peek(frame, core, offset, sizeof(*ip));
		const struct extension_header *fragment;

		if (!ip)
			return false;
		endpoints_from_ipv6(quoted, ip);
		offset += sizeof(*ip);
		if (quoted->proto == IPPROTO_FRAGMENT) {
			fragment = frame_peek(frame, core, offset, sizeof(*fragment));
			if (!fragment ||
			    fragment->fragment_offset & bpf_htons(IPV6_FRAGMENT_OFFSET))
				return false;
			quoted->proto = fragment->next;
			offset += sizeof(*fragment);
		}
	}
	start = frame_peek(frame, core, offset, sizeof(*start));
	if (!start)
		return false;
	if (is_icmp(quoted)) {
		quoted->source_port = quoted->port = bpf_ntohs(start->echo_id);
	} else {
		quoted->source_port = bpf_ntohs(((const struct ports_header *)start)->source_port);
		quoted->port = bpf_ntohs(((const struct ports_header *)start)->port);
	}
	return quoted->source.high == pkt->ends.destination.high &&
	       quoted->source.low == pkt->ends.destination.low;
}

/* The enum exemption bits of an inbound packet. A flood to a server's port touches no table. */
static __always_inline __u8 exemptions_of(struct frame frame, struct core *core,
					  const struct config *config)
{
	const struct packet *pkt = &core->packet;

	if (likely(pkt->flags & PACKET_HAS_PORTS)) {
		if (likely(!port_is_in(shared.opened_ports, pkt->ends.port)) ||
		    pkt->flags & PACKET_SYN)
			return 0;
	} else if (!is_icmp(&pkt->ends)) {
		return 0;
	} else if (!is_echo_reply(&pkt->ends)) {
		if (!is_icmp_error(&pkt->ends) || pkt->flags & PACKET_LATER_FRAGMENT ||
		    !parse_quoted(frame, core))
			return 0;
		return (__u8)quoted_exemptions(core, config);
	}
	return (__u8)flow_exemptions(core, config);
}
