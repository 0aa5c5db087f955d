/* Which exemptions an inbound packet has. */
#pragma once

#include "conntrack/tcp.h"
#include "conntrack/udp_streams.h"

/* Fills cpu->quoted from the packet of ours that an ICMP error carries. */
INLINE bool parse_quoted(struct frame frame, struct cpu_state *cpu)
{
	const struct packet *pkt = &cpu->packet;
	struct tuple *quoted = &cpu->quoted;
	__u32 offset = pkt->payload_offset;
	const struct icmp_header *start;

	if (pkt->tuple.family == FAMILY_IPV4) {
		const struct iphdr *ip = frame_peek(frame, cpu, offset, sizeof(*ip));

		if (!ip || ip->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET))
			return false;
		tuple_from_ipv4(quoted, ip);
		offset += ip->ihl * 4u;
	} else {
		const struct ipv6hdr *ip = frame_peek(frame, cpu, offset, sizeof(*ip));
		const struct extension_header *fragment;

		if (!ip)
			return false;
		tuple_from_ipv6(quoted, ip);
		offset += sizeof(*ip);
		if (quoted->proto == IPPROTO_FRAGMENT) {
			fragment = frame_peek(frame, cpu, offset, sizeof(*fragment));
			if (!fragment ||
			    fragment->fragment_offset & bpf_htons(IPV6_FRAGMENT_OFFSET))
				return false;
			quoted->proto = fragment->next;
			offset += sizeof(*fragment);
		}
	}
	start = frame_peek(frame, cpu, offset, sizeof(*start));
	if (!start)
		return false;
	if (is_icmp(quoted)) {
		quoted->source_port = quoted->port = bpf_ntohs(start->echo_id);
	} else {
		quoted->source_port = bpf_ntohs(((const struct ports_header *)start)->source_port);
		quoted->port = bpf_ntohs(((const struct ports_header *)start)->port);
	}
	return quoted->source.high == pkt->tuple.destination.high &&
	       quoted->source.low == pkt->tuple.destination.low;
}

GLOBAL int quoted_exemptions(struct cpu_state *cpu, const struct config *config)
{
	int exemptions = 0;

	if (!cpu || !config)
		return 0;
	if (HAS(FEATURE_REPLIES))
		exemptions = (int)(flow_read(&config->flows,
					     flow_key(cpu, config, &cpu->quoted, OUTBOUND),
					     cpu->clock.now_ns) &
				   FLOW_EXEMPTIONS);
	if (HAS(FEATURE_ONGOING) && ongoing_entry(config,
						  ongoing_key(config, &cpu->quoted, OUTBOUND,
							      cpu->packet.tuple.interface_group),
						  cpu->clock.now_ns) &
					    FLOW_PROVEN)
		exemptions |= EXEMPTION_ONGOING;
	if (HAS(FEATURE_ESTABLISHED) && connection_find(cpu, config, &cpu->quoted, OUTBOUND))
		exemptions |= EXEMPTION_ESTABLISHED | EXEMPTION_KNOWN;
	else if (is_known(cpu, config, &cpu->quoted.destination))
		exemptions |= EXEMPTION_KNOWN;
	return exemptions;
}

INLINE int peer_exemptions(struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;

	if (pkt->tuple.proto == IPPROTO_TCP && pkt->flags & PACKET_HAS_PORTS &&
	    connection_holds(cpu, config))
		return EXEMPTION_ESTABLISHED | EXEMPTION_KNOWN;
	return is_known(cpu, config, &pkt->tuple.source) ? EXEMPTION_KNOWN : 0;
}

/* Sets packet.exemptions. For replies, a flood to a server's port touches no table. */
INLINE void exemptions_find(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	struct packet *pkt = &cpu->packet;
	bool may_be_reply;

	if (HAS(FEATURE_ESTABLISHED))
		pkt->exemptions = (__u8)peer_exemptions(cpu, config);
	if (may_be_ongoing(pkt) && ongoing_follow(cpu, config, INBOUND))
		pkt->exemptions |= EXEMPTION_ONGOING;
	if (likely(pkt->flags & PACKET_HAS_PORTS)) {
		may_be_reply = !(pkt->flags & PACKET_SYN) && unlikely(ports_may_reply(&pkt->tuple));
	} else if (is_icmp(&pkt->tuple) && is_icmp_error(&pkt->tuple)) {
		pkt->is_uncacheable = true;
		if (!(pkt->flags & PACKET_LATER_FRAGMENT) && parse_quoted(frame, cpu))
			pkt->exemptions |= (__u8)quoted_exemptions(cpu, config);
		return;
	} else {
		may_be_reply = is_icmp(&pkt->tuple) && is_echo_reply(&pkt->tuple);
	}
	if (may_be_reply && HAS(FEATURE_REPLIES))
		pkt->exemptions |= (__u8)flow_exemptions(cpu, config);
}
