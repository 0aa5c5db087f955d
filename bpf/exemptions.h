/* Which exemptions an inbound packet has. */
#pragma once

#include "connections.h"
#include "ongoing.h"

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

GLOBAL int quoted_exemptions(struct core *core, const struct config *config)
{
	int exemptions = 0;

	if (!core || !config)
		return 0;
	if (HAS(FEATURE_REPLIES))
		exemptions = (int)(note_read(&config->notes[NOTES_FLOWS],
					     flow_key(core, config, &core->quoted, OUTBOUND),
					     core->clock.now_ns) &
				   FLOW_EXEMPTIONS);
	if (HAS(FEATURE_ONGOING) &&
	    ongoing_note(config, ongoing_key(config, &core->quoted, OUTBOUND, core->packet.ifindex),
			 core->clock.now_ns) &
		    NOTE_EARNED)
		exemptions |= EXEMPTION_ONGOING;
	if (HAS(FEATURE_ESTABLISHED) && connection_find(core, config, &core->quoted, OUTBOUND))
		exemptions |= EXEMPTION_ESTABLISHED | EXEMPTION_KNOWN;
	else if (is_known(core, config, &core->quoted.destination))
		exemptions |= EXEMPTION_KNOWN;
	return exemptions;
}

GLOBAL int peer_exemptions(struct core *core, const struct config *config)
{
	const struct packet *pkt;

	if (!core || !config)
		return 0;
	pkt = &core->packet;
	if (pkt->ends.proto == IPPROTO_TCP && pkt->flags & PACKET_HAS_PORTS &&
	    connection_holds(core, config))
		return EXEMPTION_ESTABLISHED | EXEMPTION_KNOWN;
	return is_known(core, config, &pkt->ends.source) ? EXEMPTION_KNOWN : 0;
}

/* For replies, a flood to a server's port touches no table. */
static __always_inline bool may_be_reply(const struct packet *pkt)
{
	if (likely(pkt->flags & PACKET_HAS_PORTS))
		return unlikely(ports_may_reply(&pkt->ends)) && !(pkt->flags & PACKET_SYN);
	return is_icmp(&pkt->ends) && is_echo_reply(&pkt->ends);
}

/* Bits of enum exemption. */
static __always_inline __u8 exemptions_of(struct frame frame, struct core *core,
					  const struct config *config)
{
	const struct packet *pkt = &core->packet;
	int exemptions = HAS(FEATURE_ESTABLISHED) ? peer_exemptions(core, config) : 0;

	if (may_be_ongoing(pkt) && ongoing_follow(core, config, INBOUND))
		exemptions |= EXEMPTION_ONGOING;
	if (HAS(FEATURE_REPLIES) && may_be_reply(pkt))
		exemptions |= flow_exemptions(core, config);
	else if (unlikely(is_icmp(&pkt->ends)) && is_icmp_error(&pkt->ends) &&
		 !(pkt->flags & PACKET_LATER_FRAGMENT) && parse_quoted(frame, core))
		exemptions |= quoted_exemptions(core, config);
	return (__u8)exemptions;
}
