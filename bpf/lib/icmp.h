/*
 * The ICMP messages that weir tells apart, in both families, and the packet that an error quotes.
 */
#pragma once

#include "lib/parser.h"

#define ICMPV4_ECHO_REPLY    0
#define ICMPV4_UNREACHABLE   3
#define ICMPV4_ECHO_REQUEST  8
#define ICMPV4_TIME_EXCEEDED 11
#define ICMPV4_BAD_PARAMETER 12
#define ICMPV6_UNREACHABLE   1
#define ICMPV6_LAST_ERROR    4
#define ICMPV6_ECHO_REQUEST  128
#define ICMPV6_ECHO_REPLY    129

INLINE bool is_icmp_of_type(const struct tuple *tuple, __u8 ipv4_type, __u8 ipv6_type)
{
	return is_icmp(tuple) &&
	       tuple->icmp_type == (tuple->family == FAMILY_IPV4 ? ipv4_type : ipv6_type);
}

INLINE bool is_echo_request(const struct tuple *tuple)
{
	return is_icmp_of_type(tuple, ICMPV4_ECHO_REQUEST, ICMPV6_ECHO_REQUEST);
}

INLINE bool is_echo_reply(const struct tuple *tuple)
{
	return is_icmp_of_type(tuple, ICMPV4_ECHO_REPLY, ICMPV6_ECHO_REPLY);
}

INLINE bool is_icmp_unreachable(const struct tuple *tuple)
{
	return is_icmp_of_type(tuple, ICMPV4_UNREACHABLE, ICMPV6_UNREACHABLE);
}

/* For a packet that is_icmp(). */
INLINE bool is_icmp_error(const struct tuple *tuple)
{
	__u8 type = tuple->icmp_type;

	if (tuple->family == FAMILY_IPV6)
		return type && type <= ICMPV6_LAST_ERROR;
	return type == ICMPV4_UNREACHABLE || type == ICMPV4_TIME_EXCEEDED ||
	       type == ICMPV4_BAD_PARAMETER;
}

/* Fills cpu->quoted. False unless the error goes to the sender of the packet that it quotes. */
INLINE bool parse_quoted(struct frame frame, struct cpu_state *cpu)
{
	const struct packet *pkt = &cpu->packet;
	struct tuple *quoted = &cpu->quoted;
	__u32 offset = pkt->payload_offset;
	const struct icmp_header *start;

	if (pkt->flags & PACKET_LATER_FRAGMENT)
		return false;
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
	quoted->source_port = quoted->port = is_icmp(quoted) ? bpf_ntohs(start->echo_id) : 0;
	if (proto_has_ports(quoted->proto)) {
		quoted->source_port = bpf_ntohs(((const struct ports_header *)start)->source_port);
		quoted->port = bpf_ntohs(((const struct ports_header *)start)->port);
	}
	return address_equal(&quoted->source, &pkt->tuple.destination);
}
