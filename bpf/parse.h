/* Frame to struct packet: link headers, IP, extension headers, ports and an aggregate's size. */
#pragma once

#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/in6.h>
#include <linux/ip.h>
#include <linux/ipv6.h>

#include "frame.h"

#define MAX_VLAN_TAGS	      4
#define MAX_EXTENSION_HEADERS 8

#define PPP_IPV4 0x0021
#define PPP_IPV6 0x0057

#define IPV4_MORE_FRAGMENTS  0x2000
#define IPV4_FRAGMENT_OFFSET 0x1fff
#define IPV6_MORE_FRAGMENTS  0x0001
#define IPV6_FRAGMENT_OFFSET 0xfff8

#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_ACK 0x10

enum parsed {
	PARSED_IP,
	PARSED_NOT_IP,
	PARSED_MALFORMED,
};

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
	__u8 rest[6];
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

static __always_inline bool proto_has_ports(__u8 proto)
{
	return proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP ||
	       proto == IPPROTO_DCCP || proto == IPPROTO_UDPLITE;
}

static __always_inline bool is_icmp(const struct tuple *tuple)
{
	return tuple->proto == (tuple->family == FAMILY_IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
}

static __always_inline bool is_vlan(__be16 type)
{
	return type == bpf_htons(ETH_P_8021Q) || type == bpf_htons(ETH_P_8021AD) ||
	       type == bpf_htons(ETH_P_QINQ1);
}

static __always_inline bool is_extension(__u8 proto)
{
	return proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING || proto == IPPROTO_FRAGMENT ||
	       proto == IPPROTO_DSTOPTS || proto == IPPROTO_AH;
}

static __always_inline void endpoints_from_ipv4(struct tuple *tuple, const struct iphdr *ip)
{
	tuple->source = (struct address){.high = (__u64)bpf_ntohl(ip->saddr) << 32};
	tuple->destination = (struct address){.high = (__u64)bpf_ntohl(ip->daddr) << 32};
	tuple->family = FAMILY_IPV4;
	tuple->proto = ip->protocol;
}

static __always_inline void endpoints_from_ipv6(struct tuple *tuple, const struct ipv6hdr *ip)
{
	const __be64 *words = (const __be64 *)&ip->saddr;

	tuple->source = (struct address){bpf_be64_to_cpu(words[0]), bpf_be64_to_cpu(words[1])};
	tuple->destination = (struct address){bpf_be64_to_cpu(words[2]), bpf_be64_to_cpu(words[3])};
	tuple->family = FAMILY_IPV6;
	tuple->proto = ip->nexthdr;
}

/* Whether like packets may get different verdicts on two interfaces, exemptions included. */
static __always_inline bool links_matter(void)
{
	return HAS(FEATURE_INTERFACES | FEATURE_KNOWN | FEATURE_ONGOING);
}

static __always_inline void endpoints_set_link(struct tuple *tuple, __u32 ifindex)
{
	const struct interface_info *link = link_find(ifindex);

	tuple->interface_group = link ? link->group : 0;
	tuple->interface_name = link ? link->name_hash : 0;
}

/*
 * Moves `offset` past VLAN tags and PPPoE, and returns the type of what follows. That is a VLAN
 * type again if there are too many tags, or they are cut short.
 */
static __always_inline __be16 skip_encapsulation(struct frame frame, struct cpu_state *cpu,
						 __be16 type, __u32 *offset)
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
	return ppp == PPP_IPV6 ? bpf_htons(ETH_P_IPV6) : type;
}

static __always_inline bool parse_ipv4(struct frame frame, struct cpu_state *cpu, __u32 offset)
{
	const struct iphdr *ip = frame_peek(frame, cpu, offset, sizeof(*ip));
	struct packet *pkt = &cpu->packet;
	__u32 claimed;
	__u16 fragment;

	if (unlikely(!ip || ip->version != 4 || ip->ihl < 5))
		return false;
	endpoints_from_ipv4(&pkt->tuple, ip);
	pkt->transport_offset = offset + ip->ihl * 4u;

	fragment = bpf_ntohs(ip->frag_off);
	if (unlikely(fragment & (IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET))) {
		pkt->flags = fragment & IPV4_FRAGMENT_OFFSET ? PACKET_LATER_FRAGMENT
							     : PACKET_FIRST_FRAGMENT;
		pkt->fragment_id = ip->id;
		pkt->fragment_proto = ip->protocol;
	}
	/* Segmentation offload may leave the length at 0. */
	claimed = bpf_ntohs(ip->tot_len);
	pkt->end_offset = frame_length(frame, claimed ? offset + claimed : ~0u);
	return true;
}

static __always_inline bool skip_extensions(struct frame frame, struct cpu_state *cpu)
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

static __always_inline bool parse_ipv6(struct frame frame, struct cpu_state *cpu, __u32 offset)
{
	const struct ipv6hdr *ip = frame_peek(frame, cpu, offset, sizeof(*ip));
	struct packet *pkt = &cpu->packet;
	__u32 payload;

	if (unlikely(!ip || ip->version != 6))
		return false;
	endpoints_from_ipv6(&pkt->tuple, ip);
	pkt->hop_limit = ip->hop_limit;
	pkt->transport_offset = offset + sizeof(*ip);

	payload = bpf_ntohs(ip->payload_len);
	pkt->end_offset = frame_length(frame, payload || ip->nexthdr == IPPROTO_NONE
						      ? pkt->transport_offset + payload
						      : ~0u);
	return likely(!is_extension(pkt->tuple.proto)) || skip_extensions(frame, cpu);
}

static __always_inline bool parse_transport(struct frame frame, struct cpu_state *cpu)
{
	struct packet *pkt = &cpu->packet;
	struct tuple *tuple = &pkt->tuple;
	__u32 offset = READ_ONCE(pkt->transport_offset);
	const struct ports_header *ports;
	__u32 size = 8;

	if (unlikely(pkt->flags & PACKET_LATER_FRAGMENT))
		return offset <= pkt->end_offset;
	if (tuple->proto == IPPROTO_TCP) {
		const struct tcp_header *tcp = frame_peek(frame, cpu, offset, sizeof(*tcp));

		if (unlikely(!tcp))
			return false;
		ports = &tcp->ports;
		size = sizeof(*tcp);
		pkt->payload_offset = offset + (tcp->words >> 4) * 4u;
		tuple->tcp_flags = tcp->flags;
		if (HAS(FEATURE_ESTABLISHED)) {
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

/* An aggregate costs what its segments would on the wire, each with its own headers. */
static __always_inline void count_segments(struct frame frame, struct packet *pkt)
{
	__u32 headers, segment_size;

	if (frame.hook != HOOK_XDP) {
		segment_size = ((struct __sk_buff *)frame.context)->gso_size;
		if (!segment_size || pkt->flags & PACKET_LATER_FRAGMENT)
			return;
		headers = pkt->payload_offset - pkt->network_offset;
	} else {
		const struct interface_info *link;

		if (likely(pkt->bytes <= global.least_generic_mtu) ||
		    !(pkt->flags & PACKET_HAS_PORTS))
			return;
		link = link_find(pkt->ifindex);
		headers = pkt->payload_offset - pkt->network_offset;
		if (!link || link->ingress != INGRESS_GENERIC || link->mtu <= headers)
			return;
		segment_size = link->mtu - headers;
	}
	if (pkt->bytes <= headers + segment_size)
		return;
	pkt->segments = (pkt->bytes - headers + segment_size - 1) / segment_size;
	pkt->bytes += (pkt->segments - 1) * headers;
}

/* Fills core->packet. Of a frame that is not PARSED_IP, only `segments` and `bytes` hold. */
static __always_inline enum parsed parse(struct frame frame, struct cpu_state *cpu)
{
	struct packet *pkt = &cpu->packet;
	const struct interface_info *link = NULL;
	enum parsed parsed = PARSED_MALFORMED;
	__u32 offset = 0;
	__be16 type;

	pkt->flags = 0;
	pkt->exemptions = 0;
	pkt->segments = 1;
	if (frame.hook == HOOK_XDP) {
		pkt->ifindex = ((struct xdp_md *)frame.context)->ingress_ifindex;
	} else {
		pkt->ifindex = ((struct __sk_buff *)frame.context)->ifindex;
		link = link_find(pkt->ifindex);
	}

	if (HAS(FEATURE_PORT_KEYS))
		pkt->tuple.source_port = pkt->tuple.port = 0;
	if (links_matter())
		endpoints_set_link(&pkt->tuple, pkt->ifindex);

	if (link && link->raw_ip) {
		type = (__be16)((struct __sk_buff *)frame.context)->protocol;
	} else {
		const struct ethhdr *ethernet = frame_peek(frame, cpu, 0, sizeof(*ethernet));

		type = ethernet ? ethernet->h_proto : 0;
		offset = sizeof(*ethernet);
		if (unlikely(type != bpf_htons(ETH_P_IP) && type != bpf_htons(ETH_P_IPV6)))
			type = skip_encapsulation(frame, cpu, type, &offset);
	}
	/* Read back, the offset is unknown to the verifier, which so walks the rest only once. */
	pkt->network_offset = offset;
	offset = READ_ONCE(pkt->network_offset);

	if (type == bpf_htons(ETH_P_IP)) {
		if (parse_ipv4(frame, cpu, offset))
			parsed = PARSED_IP;
	} else if (type == bpf_htons(ETH_P_IPV6)) {
		if (parse_ipv6(frame, cpu, offset))
			parsed = PARSED_IP;
	} else if (!is_vlan(type)) {
		parsed = PARSED_NOT_IP;
	}
	if (likely(parsed == PARSED_IP && parse_transport(frame, cpu))) {
		pkt->bytes = pkt->end_offset - pkt->network_offset;
		count_segments(frame, pkt);
		return PARSED_IP;
	}
	pkt->bytes = frame_length(frame, ~0u);
	pkt->bytes -= pkt->bytes < offset ? pkt->bytes : offset;
	return parsed == PARSED_NOT_IP ? parsed : PARSED_MALFORMED;
}
