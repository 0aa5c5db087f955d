/*
 * Frame to struct packet: link headers, IP, extension headers, ports and an aggregate's size.
 *
 * The parser is compiled twice. Inline it reads plain frames, whose headers are at fixed offsets,
 * and gives up at tags, options, fragments and the like. Those frames go through it again, as a
 * function of its own.
 */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "lib/frame.h"
#include "lib/interface.h"

#define MAX_VLAN_TAGS	      4
#define MAX_MPLS_LABELS	      16
#define MAX_EXTENSION_HEADERS 8
#define MAX_BARE_OFFSET	      256

#define PPP_IPV4	   0x0021
#define PPP_IPV6	   0x0057
#define PPP_MPLS	   0x0281
#define PPP_MPLS_MULTICAST 0x0283

#define MPLS_LABEL_BYTES 4
#define MPLS_LAST_LABEL	 0x01 /* in its third byte */

#define IPV4_MORE_FRAGMENTS  0x2000
#define IPV4_FRAGMENT_OFFSET 0x1fff
#define IPV6_MORE_FRAGMENTS  0x0001
#define IPV6_FRAGMENT_OFFSET 0xfff8

#define UDP_HEADER_BYTES 8

#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_ACK 0x10

/* The start of TCP, UDP and the like. */
struct ports_header {
	__be16 source_port;
	__be16 port;
};

struct tcp_header {
	struct ports_header ports;
	__be32 sequence;
	__be32 acknowledged;
	__u8 words; /* in the top four bits */
	__u8 flags;
	__be16 window;
	__u8 rest[4];
};

struct icmp_header {
	__u8 type;
	__u8 code;
	__be16 checksum;
	__be16 echo_id;
	__be16 echo_sequence;
};

struct extension_header {
	__u8 next;
	__u8 length;
	__be16 fragment_offset;
	__be32 fragment_id;
};

INLINE bool is_fragment(const struct packet *pkt)
{
	return pkt->flags & (PACKET_FIRST_FRAGMENT | PACKET_LATER_FRAGMENT);
}

INLINE bool is_vlan(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD) ||
	       type == bpf_htons(ETH_P_QINQ1);
}

INLINE bool is_mpls(__be16 type)
{
	return type == bpf_htons(ETH_P_MPLS_UC) || type == bpf_htons(ETH_P_MPLS_MC);
}

INLINE bool is_extension(__u8 proto)
{
	return proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING || proto == IPPROTO_FRAGMENT ||
	       proto == IPPROTO_DSTOPTS || proto == IPPROTO_AH;
}

INLINE void tuple_from_ipv4(struct tuple *tuple, const struct iphdr *ip)
{
	tuple->source = (struct address){.high = (__u64)bpf_ntohl(ip->saddr) << 32};
	tuple->destination = (struct address){.high = (__u64)bpf_ntohl(ip->daddr) << 32};
	tuple->family = FAMILY_IPV4;
	tuple->proto = ip->protocol;
}

INLINE void tuple_from_ipv6(struct tuple *tuple, const struct ipv6hdr *ip)
{
	const __be64 *words = (const __be64 *)&ip->saddr;

	tuple->source = (struct address){bpf_be64_to_cpu(words[0]), bpf_be64_to_cpu(words[1])};
	tuple->destination = (struct address){bpf_be64_to_cpu(words[2]), bpf_be64_to_cpu(words[3])};
	tuple->family = FAMILY_IPV6;
	tuple->proto = ip->nexthdr;
}

/*
 * Moves `offset` past VLAN tags and PPPoE, and returns the type of what follows. That is a VLAN
 * type again if there are too many tags, or they are cut short.
 */
INLINE __be16 skip_encapsulation(struct frame frame, struct cpu_state *cpu, __be16 type,
				 __u32 *offset)
{
	/* Before tc, the kernel has moved the outer tag out of the frame. */
	__u32 tags = frame.hook != HOOK_XDP && ((struct __sk_buff *)frame.context)->vlan_present;
	const __be16 *words;

	for (; tags < MAX_VLAN_TAGS && is_vlan(type); tags++) {
		words = frame_peek(frame, cpu, *offset, 4);
		if (!words)
			return type;
		type = words[1];
		*offset += 4;
	}
	if (type != bpf_htons(ETH_P_PPP_SES))
		return type;
	words = frame_peek(frame, cpu, *offset, 8);
	if (!words)
		return type;
	/* PPP may compress its protocol number to the low byte, which is always odd. */
	__u16 ppp = bpf_ntohs(words[3]);
	bool compressed = ppp & 0x100;

	*offset += compressed ? 7 : 8;
	ppp = compressed ? ppp >> 8 : ppp;
	if (ppp == PPP_IPV4)
		return bpf_htons(ETH_P_IP);
	if (ppp == PPP_MPLS || ppp == PPP_MPLS_MULTICAST)
		return bpf_htons(ETH_P_MPLS_UC);
	return ppp == PPP_IPV6 ? bpf_htons(ETH_P_IPV6) : type;
}

/*
 * Moves network_offset past MPLS labels. Returns the type of what follows, or `type` again if there
 * are too many labels, or they are cut short.
 */
INLINE __be16 skip_labels(struct frame frame, struct cpu_state *cpu, __be16 type)
{
	struct packet *pkt = &cpu->packet;

	pkt->has_labels = true;
	for (int i = 0; i < MAX_MPLS_LABELS; i++) {
		const __u8 *label = frame_peek(frame, cpu, READ_ONCE(pkt->network_offset),
					       MPLS_LABEL_BYTES + 1);
		__u8 first;

		if (!label)
			break;
		pkt->network_offset += MPLS_LABEL_BYTES;
		if (!(label[2] & MPLS_LAST_LABEL))
			continue;
		first = label[MPLS_LABEL_BYTES];
		if (frame_length(frame, pkt->network_offset + 1) <= pkt->network_offset)
			break;
		return starts_ipv4(first) ? bpf_htons(ETH_P_IP)
		       : first >> 4 == 6  ? bpf_htons(ETH_P_IPV6)
					  : 0;
	}
	return type;
}

/* A packet ends where its header says, or with the frame. Segmentation offload may not say. */
INLINE bool parse_length(struct frame frame, struct packet *pkt, __u32 start, __u32 claimed,
			 bool is_unsaid)
{
	if (!frame.is_plain) {
		pkt->end_offset = frame_length(frame, is_unsaid ? ~0u : start + claimed);
		return true;
	}
	pkt->end_offset = start + claimed;
	return likely(!is_unsaid && frame_length(frame, ~0u) >= start + claimed);
}

INLINE bool parse_ipv4(struct frame frame, struct cpu_state *cpu, __u32 offset)
{
	const struct iphdr *ip = frame_peek(frame, cpu, offset, sizeof(*ip));
	struct packet *pkt = &cpu->packet;

	if (unlikely(!ip || ip->version != 4 || (frame.is_plain ? ip->ihl != 5 : ip->ihl < 5)))
		return false;
	tuple_from_ipv4(&pkt->tuple, ip);
	pkt->hop_limit = ip->ttl;
	pkt->transport_offset = offset + (frame.is_plain ? 5 : ip->ihl) * 4u;

	if (unlikely(ip->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET))) {
		if (frame.is_plain)
			return false;
		pkt->flags = ip->frag_off & bpf_htons(IPV4_FRAGMENT_OFFSET) ? PACKET_LATER_FRAGMENT
									    : PACKET_FIRST_FRAGMENT;
		pkt->fragment_id = ip->id;
		pkt->fragment_proto = ip->protocol;
	}
	return parse_length(frame, pkt, offset, bpf_ntohs(ip->tot_len), !ip->tot_len);
}

INLINE bool skip_extensions(struct frame frame, struct cpu_state *cpu)
{
	struct packet *pkt = &cpu->packet;

	for (int i = 0; i < MAX_EXTENSION_HEADERS; i++) {
		__u32 offset = READ_ONCE(pkt->transport_offset);
		const struct extension_header *header = frame_peek(frame, cpu, offset, 8);
		__u8 kind = READ_ONCE(pkt->tuple.proto);

		if (!header)
			return false;
		pkt->tuple.proto = header->next;
		if (kind == IPPROTO_FRAGMENT) {
			__u16 fragment = bpf_ntohs(header->fragment_offset);

			pkt->transport_offset = offset + 8;
			if (fragment & (IPV6_FRAGMENT_OFFSET | IPV6_MORE_FRAGMENTS)) {
				/* A second would hide the ports in a later piece of the first. */
				if (READ_ONCE(pkt->flags))
					return false;
				pkt->fragment_id = header->fragment_id;
				pkt->fragment_proto = IPPROTO_FRAGMENT;
				pkt->flags = PACKET_FIRST_FRAGMENT;
			}
			if (fragment & IPV6_FRAGMENT_OFFSET) {
				pkt->flags = PACKET_LATER_FRAGMENT;
				return true;
			}
		} else {
			pkt->transport_offset =
				offset + 8 + header->length * (kind == IPPROTO_AH ? 4u : 8u);
		}
		if (!is_extension(header->next))
			return true;
	}
	return false;
}

INLINE bool parse_ipv6(struct frame frame, struct cpu_state *cpu, __u32 offset)
{
	const struct ipv6hdr *ip = frame_peek(frame, cpu, offset, sizeof(*ip));
	struct packet *pkt = &cpu->packet;

	if (unlikely(!ip || ip->version != 6))
		return false;
	tuple_from_ipv6(&pkt->tuple, ip);
	pkt->hop_limit = ip->hop_limit;
	pkt->transport_offset = offset + sizeof(*ip);

	if (!parse_length(frame, pkt, offset + sizeof(*ip), bpf_ntohs(ip->payload_len),
			  !ip->payload_len && ip->nexthdr != IPPROTO_NONE))
		return false;
	return likely(!is_extension(pkt->tuple.proto)) ||
	       (!frame.is_plain && skip_extensions(frame, cpu));
}

INLINE bool parse_transport(struct frame frame, struct cpu_state *cpu, __u32 plain_offset)
{
	struct packet *pkt = &cpu->packet;
	struct tuple *tuple = &pkt->tuple;
	__u32 offset = frame.is_plain ? plain_offset : READ_ONCE(pkt->transport_offset);
	const struct ports_header *ports;
	__u32 size = 8;

	if (!frame.is_plain && pkt->flags & PACKET_LATER_FRAGMENT)
		return offset <= pkt->end_offset;
	if (tuple->proto == IPPROTO_TCP) {
		const struct tcp_header *tcp = frame_peek(frame, cpu, offset, sizeof(*tcp));

		if (unlikely(!tcp))
			return false;
		ports = &tcp->ports;
		size = sizeof(*tcp);
		pkt->payload_offset = offset + (tcp->words >> 4) * 4u;
		tuple->tcp_flags = tcp->flags;
		if (HAS(FEATURE_WINDOWS | FEATURE_CHALLENGE | FEATURE_ADAPTIVE))
			pkt->window = bpf_ntohs(tcp->window);
		if (!frame.is_plain || frame.hook == HOOK_TC_EGRESS || HAS(FEATURE_ESTABLISHED)) {
			pkt->sequence = bpf_ntohl(tcp->sequence);
			pkt->acknowledged = bpf_ntohl(tcp->acknowledged);
		}
		if ((tcp->flags & (TCP_SYN | TCP_ACK)) == TCP_SYN)
			pkt->flags |= PACKET_SYN;
	} else if (likely(tuple->proto == IPPROTO_UDP) || proto_has_ports(tuple->proto)) {
		ports = frame_peek(frame, cpu, offset, sizeof(*ports));
		if (unlikely(!ports))
			return false;
		pkt->payload_offset = offset + size;
	} else if (is_icmp(tuple)) {
		const struct icmp_header *icmp = frame_peek(frame, cpu, offset, sizeof(*icmp));

		if (unlikely(!icmp))
			return false;
		tuple->icmp_type = icmp->type;
		tuple->source_port = tuple->port = bpf_ntohs(icmp->echo_id);
		pkt->payload_offset = offset + size;
		return offset + size <= pkt->end_offset;
	} else {
		pkt->payload_offset = offset;
		return offset <= pkt->end_offset;
	}
	tuple->source_port = bpf_ntohs(ports->source_port);
	tuple->port = bpf_ntohs(ports->port);
	pkt->flags |= PACKET_HAS_PORTS;
	return offset + size <= pkt->end_offset;
}

/* The payload of each segment, if the packet is an aggregate; else 0. */
INLINE __u32 segment_size(struct frame frame, const struct packet *pkt, __u32 headers)
{
	const struct interface_info *info;

	if (frame.hook != HOOK_XDP)
		return ((struct __sk_buff *)frame.context)->gso_size;
	/* Only generic XDP sees aggregates, and it is not told of them. */
	info = pkt->flags & PACKET_HAS_PORTS ? interface_find(pkt->ifindex) : NULL;
	return info && info->ingress == INGRESS_GENERIC && info->mtu > headers ? info->mtu - headers
									       : 0;
}

/* An aggregate costs what its segments would on the wire, each with its own headers. */
INLINE bool count_segments(struct frame frame, struct packet *pkt)
{
	__u32 headers = pkt->payload_offset - pkt->network_offset, size;

	pkt->bytes = pkt->end_offset - pkt->network_offset;
	if (frame.hook == HOOK_XDP && likely(pkt->bytes <= global.least_generic_mtu))
		return true;
	if (frame.hook == HOOK_XDP && frame.is_plain)
		return false;
	size = segment_size(frame, pkt, headers);
	if (size && !(pkt->flags & PACKET_LATER_FRAGMENT) && pkt->bytes > headers + size) {
		pkt->segments = (pkt->bytes - headers + size - 1) / size;
		pkt->bytes += (pkt->segments - 1) * headers;
	}
	return true;
}

/* Whether the first buffer has as many bytes after the network header's start as after `offset`. */
INLINE bool network_starts_by(struct frame frame, __u32 offset)
{
	__u32 linear = (__u32)(frame_end(frame) - frame_start(frame));
	__u8 last;

	return offset >= linear ||
	       !bpf_skb_load_bytes_relative(frame.context, linear - offset - 1, &last, sizeof(last),
					    BPF_HDR_START_NET);
}

/*
 * At tc, a device with no Ethernet header may still have another before IP: xfrm and vti keep that
 * of the outer frame, multipoint GRE has the outer packet's, and IPoIB its own. The kernel knows
 * where IP starts, but tells only whether a byte can be read from there. So this is a binary
 * search.
 */
INLINE void find_bare_network(struct frame frame, struct packet *pkt)
{
	/* Through memory, so that the verifier takes each turn as one state. */
	__u32 *before = &pkt->network_offset;

	*before = 0;
	if (likely(network_starts_by(frame, 0)))
		return;
	for (__u32 step = MAX_BARE_OFFSET / 2; step; step /= 2)
		WRITE_ONCE(*before,
			   READ_ONCE(*before) + (network_starts_by(frame, READ_ONCE(*before) + step)
							 ? 0
							 : step));
	++*before;
}

/* Returns the type of what follows the link headers, and sets pkt->network_offset. */
INLINE __be16 parse_link(struct frame frame, struct cpu_state *cpu)
{
	struct packet *pkt = &cpu->packet;
	__u32 offset = sizeof(struct ethhdr);
	const struct interface_info *info;
	const __be16 *ethernet;
	__be16 type;

	if (frame.hook != HOOK_XDP && unlikely(global.has_raw_ip) &&
	    (info = interface_find(pkt->ifindex)) && info->raw_ip) {
		if (frame.is_plain)
			return 0;
		pkt->is_bare = true;
		find_bare_network(frame, pkt);
		return (__be16)((struct __sk_buff *)frame.context)->protocol;
	}
	pkt->is_bare = false;
	ethernet = frame_peek(frame, cpu, 0, offset);
	type = ethernet ? ethernet[ETH_ALEN] : 0;
	if (!frame.is_plain)
		type = skip_encapsulation(frame, cpu, type, &offset);
	pkt->network_offset = offset;
	return type;
}

INLINE enum parsed parse_headers(struct frame frame, struct cpu_state *cpu)
{
	struct packet *pkt = &cpu->packet;
	__be16 type = parse_link(frame, cpu);
	__u32 offset;

	pkt->flags = pkt->exemptions = pkt->is_uncacheable = pkt->is_for_tc = pkt->control = 0;
	pkt->handshake = pkt->syn_history = pkt->has_labels = 0;
	if (!frame.is_plain && is_mpls(type))
		type = skip_labels(frame, cpu, type);
	/* Read back, the offset is unknown to the verifier, which so walks the rest only once. */
	offset = frame.is_plain ? sizeof(struct ethhdr) : READ_ONCE(pkt->network_offset);
	pkt->tuple.source_port = pkt->tuple.port = 0;
	pkt->tuple.icmp_type = pkt->tuple.tcp_flags = 0;
	pkt->segments = 1;
	if (likely(type == bpf_htons(ETH_P_IP)))
		return likely(parse_ipv4(frame, cpu, offset) &&
			      parse_transport(frame, cpu, offset + sizeof(struct iphdr)) &&
			      count_segments(frame, pkt))
			       ? PARSED_IP
			       : PARSED_MALFORMED;
	if (type == bpf_htons(ETH_P_IPV6))
		return likely(parse_ipv6(frame, cpu, offset) &&
			      parse_transport(frame, cpu, offset + sizeof(struct ipv6hdr)) &&
			      !poses_as_ipv4(pkt) && count_segments(frame, pkt))
			       ? PARSED_IP
			       : PARSED_MALFORMED;
	return is_vlan(type) || is_mpls(type) ? PARSED_MALFORMED : PARSED_NOT_IP;
}

INLINE int parse_any(struct frame frame, struct cpu_state *cpu)
{
	enum parsed parsed;

	if (!cpu)
		return PARSED_NOT_IP;
	parsed = parse_headers(frame, cpu);
	if (parsed != PARSED_IP)
		cpu->packet.bytes = (__u32)subtract_or_zero(frame_length(frame, ~0u),
							    cpu->packet.network_offset);
	return (int)parsed;
}

GLOBAL int parse_any_at_xdp(struct xdp_md *context, struct cpu_state *cpu)
{
	return parse_any((struct frame){.context = context, .hook = HOOK_XDP}, cpu);
}

GLOBAL int parse_any_at_tc(struct __sk_buff *context, struct cpu_state *cpu)
{
	return parse_any((struct frame){.context = context, .hook = HOOK_TC_INGRESS}, cpu);
}

/* Fills cpu->packet. Of a frame that is not PARSED_IP, only `segments` and `bytes` hold. */
INLINE enum parsed parse(struct frame frame, struct cpu_state *cpu)
{
	bool at_xdp = frame.hook == HOOK_XDP;

	cpu->packet.ifindex = at_xdp ? ((struct xdp_md *)frame.context)->ingress_ifindex
				     : ((struct __sk_buff *)frame.context)->ifindex;
	if (likely(parse_headers((struct frame){frame.context, frame.hook, true}, cpu) ==
		   PARSED_IP))
		return PARSED_IP;
	return (enum parsed)(at_xdp ? parse_any_at_xdp(frame.context, cpu)
				    : parse_any_at_tc(frame.context, cpu));
}
