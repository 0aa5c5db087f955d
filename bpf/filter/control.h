/*
 * Recognises the control traffic of weir/control.h. Within its limits such a packet skips the deny
 * lists, and all rules but those that name it. Past them it is a packet like any other.
 */
#pragma once

#include "filter/control_limits.h"
#include "lib/parser.h"

#define MLD_QUERY	     130
#define ND_NEIGHBOUR_SOLICIT 135

#define DHCPV4_SERVER_PORT 67
#define DHCPV6_SERVER_PORT 547

/* A cheap test, which most packets fail. */
INLINE bool may_be_control(const struct config *config, const struct packet *pkt)
{
	const struct tuple *tuple = &pkt->tuple;

	if (tuple->proto == IPPROTO_UDP)
		return port_is_in(config->control_ports, tuple->port);
	if (likely(tuple->proto == IPPROTO_TCP))
		return false;
	if (tuple->proto == IPPROTO_ICMPV6)
		return tuple->icmp_type >= MLD_QUERY;
	return tuple->proto != IPPROTO_ICMP && (pkt->hop_limit == 1 || pkt->hop_limit == 255);
}

INLINE bool is_unspecified(const struct address *address)
{
	return !(address->high | address->low);
}

/* No router forwards such a packet. IGMP goes to any multicast group, with a TTL of 1. */
INLINE bool has_link_scope(const struct tuple *tuple)
{
	__u64 to = tuple->destination.high;

	if (is_unspecified(&tuple->source))
		return true;
	if (tuple->family == FAMILY_IPV6)
		return tuple->source.high >> 54 == 0x3fa;
	return to >> 32 == 0xffffffff || to >> 40 == 0xe00000 ||
	       (tuple->proto == PROTO_IGMP && to >> 60 == 0xe);
}

INLINE bool row_fits(const struct control_row *row, const struct tuple *tuple)
{
	__u16 number = tuple->proto == IPPROTO_UDP ? tuple->port
		       : is_icmp(tuple)		   ? tuple->icmp_type
						   : 0;

	return row->families >> (tuple->family & 1) & 1 && row->proto == tuple->proto &&
	       row->first <= number && number <= row->last &&
	       (!row->source_port || row->source_port == tuple->source_port);
}

/* Whether the packet is of this kind. What leaves has only to look like it. */
GLOBAL int control_is_kind(const struct packet *pkt, const struct config *config, __u32 kind,
			   __u32 direction, __u32 transaction)
{
	const struct control_row *row = control_row(kind);

	if (!pkt || !config || !row_fits(row, &pkt->tuple))
		return false;
	switch (row->proof) {
	case PROOF_HOP_LIMIT_255:
		return pkt->hop_limit == 255;
	case PROOF_LINK_SCOPE:
		return direction == OUTBOUND || has_link_scope(&pkt->tuple);
	case PROOF_255_TO_LINK:
		return pkt->hop_limit == 255 && has_link_scope(&pkt->tuple);
	case PROOF_ONE_HOP:
		return pkt->hop_limit == 1 && has_link_scope(&pkt->tuple);
	case PROOF_OSPF_NEIGHBOUR:
		return pkt->hop_limit == 1 &&
		       (direction == OUTBOUND ||
			sender_read(&config->senders,
				    key_of_sender(config, CONTROL_OSPF, INBOUND, pkt->tuple.family,
						  pkt->tuple.source)));
	case PROOF_BFD_ECHO:
		return pkt->hop_limit +
			       address_equal(&pkt->tuple.source, &pkt->tuple.destination) >=
		       255;
	default:
		return direction == INBOUND && transaction &&
		       global.dhcp_requests[transaction % DHCP_REQUESTS] == transaction;
	}
}

/* The transaction number, if the packet is DHCP. One that leaves for a server is remembered. */
INLINE __u32 dhcp_transaction(struct frame frame, struct cpu_state *cpu, enum direction direction)
{
	const struct packet *pkt = &cpu->packet;
	bool ipv4 = pkt->tuple.family == FAMILY_IPV4;
	const __be32 *word = frame_peek(frame, cpu, pkt->payload_offset + (ipv4 ? 4 : 0), 4);
	__u32 number = word ? bpf_ntohl(*word) & (ipv4 ? ~0u : 0xffffff) : 0;

	if (direction == OUTBOUND && pkt->tuple.proto == IPPROTO_UDP &&
	    pkt->tuple.port == (ipv4 ? DHCPV4_SERVER_PORT : DHCPV6_SERVER_PORT))
		global.dhcp_requests[number % DHCP_REQUESTS] = number;
	return number;
}

/* Whose allowance a packet uses. Machines that have no address yet go by their Ethernet one. */
INLINE struct address control_sender(struct frame frame, struct cpu_state *cpu,
				     enum direction direction)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	const struct ethhdr *ethernet;

	if (direction == OUTBOUND)
		return tuple->destination;
	if (!is_unspecified(&tuple->source) || cpu->packet.is_bare)
		return tuple->source;
	ethernet = frame_peek(frame, cpu, 0, sizeof(*ethernet));
	return (struct address){
		.high = ethernet ? (__u64) * (const __u32 *)(ethernet->h_source + 2) << 32 : 0};
}

/* Whom this host looks for by multicast is a neighbour, so that its answer gets through a flood. */
INLINE void solicitation_send(struct frame frame, struct cpu_state *cpu,
			      const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	const __be64 *words = frame_peek(frame, cpu, pkt->payload_offset, sizeof(struct address));

	if (words && pkt->tuple.icmp_type == ND_NEIGHBOUR_SOLICIT &&
	    pkt->tuple.destination.high >> 56 == 0xff)
		neighbour_add(&config->senders,
			      key_of_sender(config, CONTROL_ND, INBOUND, FAMILY_IPV6,
					    (struct address){bpf_be64_to_cpu(words[0]),
							     bpf_be64_to_cpu(words[1])}),
			      cpu->clock.now_ns);
}

INLINE int control_recognise_in(struct frame frame, struct cpu_state *cpu,
				const struct config *config, enum direction direction)
{
	__u32 transaction, kind = CONTROL_NONE + 1;

	if (!cpu || !config)
		return 0;
	cpu->packet.is_uncacheable = true;
	/* Of these protocols only OSPF is ever that large. */
	if (is_fragment(&cpu->packet) && cpu->packet.tuple.proto != PROTO_OSPF)
		return 0;
	transaction = dhcp_transaction(frame, cpu, direction);
	while (kind < CONTROL_KINDS &&
	       !control_is_kind(&cpu->packet, config, kind, direction, transaction))
		kind++;
	/* Through memory, so that the verifier walks the rest once, and not for each kind. */
	WRITE_ONCE(cpu->packet.control, (__u8)(kind % CONTROL_KINDS));
	kind = READ_ONCE(cpu->packet.control);
	if (kind == CONTROL_ND && direction == OUTBOUND)
		solicitation_send(frame, cpu, config);
	/* With no outbound rule, there is nothing for an outbound packet to skip. */
	if (!kind || cpu->packet.is_for_tc || (direction == OUTBOUND && !HAS(FEATURE_OUTBOUND)))
		return 0;
	if (!control_limits_admit(cpu, config, kind, direction,
				  key_of_sender(config, kind, direction,
						cpu->packet.tuple.family & 1,
						control_sender(frame, cpu, direction))))
		cpu->packet.control = CONTROL_NONE;
	return 0;
}

GLOBAL int control_recognise_at_xdp(struct xdp_md *context, struct cpu_state *cpu,
				    const struct config *config)
{
	return control_recognise_in((struct frame){.context = context, .hook = HOOK_XDP}, cpu,
				    config, INBOUND);
}

GLOBAL int control_recognise_at_tc(struct __sk_buff *context, struct cpu_state *cpu,
				   const struct config *config, __u32 direction)
{
	return control_recognise_in((struct frame){.context = context, .hook = HOOK_TC_INGRESS},
				    cpu, config, direction);
}

/* Sets packet.control, for a packet that may_be_control(). */
INLINE void control_recognise(struct frame frame, struct cpu_state *cpu,
			      const struct config *config)
{
	if (frame.hook == HOOK_XDP)
		control_recognise_at_xdp(frame.context, cpu, config);
	else
		control_recognise_at_tc(frame.context, cpu, config, frame_direction(frame));
}
