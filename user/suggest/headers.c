#include "suggest/headers.h"

#include <sys/param.h>

#include <linux/if_ether.h>
#include <linux/mpls.h>
#include <linux/ppp_defs.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>

#include "policy/match.h"

#define MAX_VLAN_TAGS	      4
#define MAX_EXTENSION_HEADERS 8
#define MAX_MPLS_LABELS	      16
#define MPLS_LABEL_SIZE	      4
#define VLAN_TAG_SIZE	      4
#define PPPOE_HEADER_SIZE     6
#define SHORT_HEADER_SIZE     8 /* UDP, ICMP, and the unit of extension headers */
#define IPV6_MORE_FRAGMENTS   0x0001
#define IPV6_FRAGMENT_OFFSET  0xfff8

struct recorded {
	const uint8_t *data;
	size_t captured;
	uint32_t length;
};

#define FIELD_AT(frame, start, type, member)                                                       \
	number_in(frame, (start) + offsetof(type, member), sizeof(((type *)0)->member))

static uint64_t number_in(const struct recorded *frame, size_t offset, size_t size)
{
	uint64_t number = 0;

	for (size_t i = offset; i < offset + size; i++)
		number = number << 8 | (i < frame->captured ? frame->data[i] : 0);
	return number;
}

/* Returns the type of what follows VLAN tags and PPPoE. */
static uint64_t skip_encapsulation(const struct recorded *frame, uint32_t *offset,
				   unsigned int *tags)
{
	uint64_t type = FIELD_AT(frame, 0, struct ethhdr, h_proto), ppp;

	for (*offset = ETH_HLEN; type == ETH_P_8021Q || type == ETH_P_8021AD || type == ETH_P_QINQ1;
	     *offset += VLAN_TAG_SIZE, ++*tags)
		type = number_in(frame, *offset + 2, 2);
	if (type != ETH_P_PPP_SES)
		return type;

	/* PPP may compress its protocol number to the low byte, which is always odd. */
	*offset += PPPOE_HEADER_SIZE;
	ppp = number_in(frame, (*offset)++, 1);
	if (!(ppp & 1))
		ppp = ppp << 8 | number_in(frame, (*offset)++, 1);
	if (ppp == PPP_IP)
		return ETH_P_IP;
	if (ppp == PPP_MPLS_UC || ppp == PPP_MPLS_MC)
		return ETH_P_MPLS_UC;
	return ppp == PPP_IPV6 ? ETH_P_IPV6 : type;
}

/* Returns the type of what follows MPLS labels. That is `type` again if they hide it. */
static uint64_t skip_labels(const struct recorded *frame, uint32_t *offset, uint64_t type)
{
	for (int i = 0; i < MAX_MPLS_LABELS && *offset + MPLS_LABEL_SIZE < frame->length; i++) {
		bool is_last = number_in(frame, *offset, MPLS_LABEL_SIZE) & MPLS_LS_S_MASK;
		uint8_t first = (uint8_t)number_in(frame, *offset + MPLS_LABEL_SIZE, 1);

		*offset += MPLS_LABEL_SIZE;
		if (is_last)
			return starts_ipv4(first) ? ETH_P_IP : first >> 4 == 6 ? ETH_P_IPV6 : 0;
	}
	return type;
}

static bool is_mpls(uint64_t type)
{
	return type == ETH_P_MPLS_UC || type == ETH_P_MPLS_MC;
}

static void read_addresses(const struct recorded *frame, size_t offset, enum family family,
			   struct headers *headers)
{
	struct tuple *tuple = &headers->packet.tuple;
	unsigned int bits = family_bits(family);
	size_t size = bits / 8;

	tuple->family = (__u8)family;
	if (family == FAMILY_IPV4) {
		tuple->source.high = number_in(frame, offset, size) << 32;
		tuple->destination.high = number_in(frame, offset + size, size) << 32;
	} else {
		tuple->source = (struct address){number_in(frame, offset, 8),
						 number_in(frame, offset + 8, 8)};
		tuple->destination = (struct address){number_in(frame, offset + size, 8),
						      number_in(frame, offset + size + 8, 8)};
	}
	headers->has_addresses = offset + 2 * size <= frame->captured;
	if (headers->has_addresses) {
		headers->source = prefix_from_bytes(family, frame->data + offset, bits);
		headers->destination = prefix_from_bytes(family, frame->data + offset + size, bits);
	}
}

static bool parse_ipv4(const struct recorded *frame, struct headers *headers)
{
	struct packet *pkt = &headers->packet;
	uint32_t start = pkt->network_offset, first = (uint32_t)number_in(frame, start, 1);
	uint32_t claimed = (uint32_t)FIELD_AT(frame, start, struct ip, ip_len);
	uint64_t fragment = FIELD_AT(frame, start, struct ip, ip_off);

	read_addresses(frame, start + offsetof(struct ip, ip_src), FAMILY_IPV4, headers);
	pkt->tuple.proto = (__u8)FIELD_AT(frame, start, struct ip, ip_p);
	pkt->transport_offset = start + (first & 15) * 4;
	pkt->end_offset = claimed ? MIN(start + claimed, frame->length) : frame->length;
	if (fragment & (IP_MF | IP_OFFMASK)) {
		pkt->flags = fragment & IP_OFFMASK ? PACKET_LATER_FRAGMENT : PACKET_FIRST_FRAGMENT;
		pkt->fragment_id = (__u32)FIELD_AT(frame, start, struct ip, ip_id);
		pkt->fragment_proto = pkt->tuple.proto;
	}
	return first >> 4 == 4 && (first & 15) >= 5;
}

static bool is_extension(uint8_t proto)
{
	return proto == IPPROTO_HOPOPTS || proto == IPPROTO_ROUTING || proto == IPPROTO_FRAGMENT ||
	       proto == IPPROTO_DSTOPTS || proto == IPPROTO_AH;
}

static bool skip_extensions(const struct recorded *frame, struct packet *pkt)
{
	for (int i = 0; is_extension(pkt->tuple.proto); i++) {
		uint32_t start = pkt->transport_offset;
		uint32_t words = (uint32_t)FIELD_AT(frame, start, struct ip6_ext, ip6e_len);
		uint64_t fragment = FIELD_AT(frame, start, struct ip6_frag, ip6f_offlg);
		uint8_t kind = pkt->tuple.proto;

		if (i == MAX_EXTENSION_HEADERS)
			return false;
		pkt->tuple.proto = (__u8)FIELD_AT(frame, start, struct ip6_ext, ip6e_nxt);
		pkt->transport_offset += SHORT_HEADER_SIZE;
		if (kind != IPPROTO_FRAGMENT) {
			pkt->transport_offset += words * (kind == IPPROTO_AH ? 4 : 8);
		} else if (fragment & (IPV6_FRAGMENT_OFFSET | IPV6_MORE_FRAGMENTS)) {
			if (pkt->flags)
				return false;
			pkt->fragment_id =
				(__u32)FIELD_AT(frame, start, struct ip6_frag, ip6f_ident);
			pkt->fragment_proto = IPPROTO_FRAGMENT;
			pkt->flags = fragment & IPV6_FRAGMENT_OFFSET ? PACKET_LATER_FRAGMENT
								     : PACKET_FIRST_FRAGMENT;
			if (pkt->flags == PACKET_LATER_FRAGMENT)
				break;
		}
	}
	return true;
}

static bool parse_ipv6(const struct recorded *frame, struct headers *headers)
{
	struct packet *pkt = &headers->packet;
	uint32_t start = pkt->network_offset;
	uint32_t payload = (uint32_t)FIELD_AT(frame, start, struct ip6_hdr, ip6_plen);

	read_addresses(frame, start + offsetof(struct ip6_hdr, ip6_src), FAMILY_IPV6, headers);
	pkt->tuple.proto = (__u8)FIELD_AT(frame, start, struct ip6_hdr, ip6_nxt);
	pkt->transport_offset = start + (uint32_t)sizeof(struct ip6_hdr);
	pkt->end_offset = payload || pkt->tuple.proto == IPPROTO_NONE
				  ? MIN(pkt->transport_offset + payload, frame->length)
				  : frame->length;
	return number_in(frame, start, 1) >> 4 == 6 && skip_extensions(frame, pkt);
}

bool tuple_is_icmp(const struct tuple *tuple)
{
	return tuple->proto == (tuple->family == FAMILY_IPV4 ? IPPROTO_ICMP : IPPROTO_ICMPV6);
}

static bool parse_transport(const struct recorded *frame, struct packet *pkt)
{
	struct tuple *tuple = &pkt->tuple;
	uint32_t start = pkt->transport_offset;

	if (pkt->flags & PACKET_LATER_FRAGMENT ||
	    !(proto_has_ports(tuple->proto) || tuple_is_icmp(tuple)))
		return start <= pkt->end_offset;

	pkt->payload_offset = start + SHORT_HEADER_SIZE;
	if (tuple_is_icmp(tuple)) {
		tuple->icmp_type = (__u8)number_in(frame, start, 1);
		tuple->source_port = tuple->port = (__u16)number_in(frame, start + 4, 2);
		return pkt->payload_offset <= pkt->end_offset;
	}
	tuple->source_port = (__u16)FIELD_AT(frame, start, struct tcphdr, th_sport);
	tuple->port = (__u16)FIELD_AT(frame, start, struct tcphdr, th_dport);
	pkt->flags |= PACKET_HAS_PORTS;
	if (tuple->proto != IPPROTO_TCP)
		return pkt->payload_offset <= pkt->end_offset;

	pkt->sequence = (__u32)FIELD_AT(frame, start, struct tcphdr, th_seq);
	pkt->acknowledged = (__u32)FIELD_AT(frame, start, struct tcphdr, th_ack);
	pkt->payload_offset = start + (uint32_t)(number_in(frame, start + 12, 1) >> 4) * 4;
	tuple->tcp_flags = (__u8)FIELD_AT(frame, start, struct tcphdr, th_flags);
	if ((tuple->tcp_flags & (TH_SYN | TH_ACK)) == TH_SYN)
		pkt->flags |= PACKET_SYN;
	return start + sizeof(struct tcphdr) <= pkt->end_offset;
}

struct headers headers_parse(const uint8_t *frame, size_t captured, size_t length)
{
	struct recorded recorded = {frame, captured, (uint32_t)MIN(length, INT32_MAX)};
	struct headers headers = {.kind = FRAME_MALFORMED, .packet.segments = 1};
	struct packet *pkt = &headers.packet;
	unsigned int tags = 0;
	uint64_t type = skip_encapsulation(&recorded, &pkt->network_offset, &tags);

	if (is_mpls(type))
		type = skip_labels(&recorded, &pkt->network_offset, type);
	if (type != ETH_P_IP && type != ETH_P_IPV6) {
		headers.kind = is_mpls(type) ? FRAME_MALFORMED : FRAME_NOT_IP;
	} else if ((type == ETH_P_IP ? parse_ipv4 : parse_ipv6)(&recorded, &headers) &&
		   parse_transport(&recorded, pkt) && !poses_as_ipv4(pkt)) {
		headers.kind = FRAME_IP;
		pkt->bytes = pkt->end_offset - pkt->network_offset;
	}
	if (tags > MAX_VLAN_TAGS)
		headers.kind = FRAME_MALFORMED;
	return headers;
}

void headers_count_segments(struct headers *headers, uint32_t mtu)
{
	struct packet *pkt = &headers->packet;
	uint32_t overhead = pkt->payload_offset - pkt->network_offset;

	if (pkt->flags & PACKET_HAS_PORTS && pkt->bytes > mtu && mtu > overhead)
		pkt->segments = howmany(pkt->bytes - overhead, mtu - overhead);
}
