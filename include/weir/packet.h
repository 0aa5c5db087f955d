/* A packet, as the parser leaves it. */
#pragma once

#include "weir/address.h"

#define PORT_COUNT 65536

/*
 * Linux's ephemeral ports start here. Other systems, which may be behind this host, start higher.
 */
#define FIRST_CLIENT_PORT 32768

#define PROTO_ICMP    1
#define PROTO_IGMP    2
#define PROTO_TCP     6
#define PROTO_UDP     17
#define PROTO_DCCP    33
#define PROTO_ESP     50
#define PROTO_AH      51
#define PROTO_ICMPV6  58
#define PROTO_OSPF    89
#define PROTO_VRRP    112
#define PROTO_SCTP    132
#define PROTO_UDPLITE 136

#define ICMPV6_FIRST_INFORMATIONAL 128

/*
 * MPLS labels do not say what follows, so like Linux this goes by its first byte. The Ethernet
 * frame of a pseudowire may start with a 4 too, but seldom with a header length that IPv4 could
 * have.
 */
INLINE bool starts_ipv4(__u8 first)
{
	return first >= 0x45 && first <= 0x4f;
}

INLINE bool proto_has_ports(unsigned int proto)
{
	return proto == PROTO_TCP || proto == PROTO_UDP || proto == PROTO_SCTP ||
	       proto == PROTO_DCCP || proto == PROTO_UDPLITE;
}

enum parsed {
	PARSED_IP,
	PARSED_NOT_IP,
	PARSED_MALFORMED, /* dropped under any policy */
};

enum packet_flag {
	PACKET_HAS_PORTS = 1 << 0,
	PACKET_SYN = 1 << 1, /* and no ACK */
	PACKET_FIRST_FRAGMENT = 1 << 2,
	PACKET_LATER_FRAGMENT = 1 << 3,
};

/* Addresses and ports as they are in a header. An ICMP echo has its identifier for both ports. */
struct tuple {
	struct address source;
	struct address destination;
	__u16 source_port;
	__u16 port;
	__u8 proto;
	__u8 family;
	__u8 icmp_type;
	__u8 tcp_flags;
	__u32 interface_group; /* these two as in struct interface_info */
	__u32 interface_name;
};

INLINE bool is_icmp(const struct tuple *tuple)
{
	return tuple->proto == (tuple->family == FAMILY_IPV4 ? PROTO_ICMP : PROTO_ICMPV6);
}

/*
 * Bits of an index into packet.charges. Later fragments that come before their first one have no
 * ports, so a rule that needs those charges the first fragment for them.
 */
enum charge_basis {
	BASIS_BYTES = 1 << 0,
	BASIS_NEEDS_FIRST_FRAGMENT = 1 << 1,
	BASIS_COUNT = 1 << 2,
};

/* Which handshake a packet completes. The connection is recorded only if the packet passes. */
enum handshake {
	HANDSHAKE_NONE,
	HANDSHAKE_OF_HOST,
	HANDSHAKE_COOKIE,
};

/* Whether a challenge has dropped the same SYN before. */
enum syn_history {
	SYN_NEW,
	SYN_TOO_SOON,
	SYN_RETRANSMITTED,
};

struct packet {
	struct tuple tuple;
	__u32 charges[BASIS_COUNT]; /* what it costs a rule, in packets or bytes */
	__u32 bytes;		    /* of IP, summed over the segments */
	__u32 segments;		    /* 1, but for an aggregate */
	__u32 network_offset;
	__u32 transport_offset;
	__u32 payload_offset;
	__u32 end_offset;
	__u32 fragment_id;
	__u32 ifindex;
	__u32 sequence; /* of TCP */
	__u32 acknowledged;
	__u16 window;
	__u8 flags;
	__u8 exemptions;     /* bits of enum exemption */
	__u8 is_uncacheable; /* its verdict depends on more than the drop cache compares */
	__u8 is_for_tc;	     /* XDP may drop it, but only tc may pass it */
	__u8 control;	     /* enum control_kind, if it is within that kind's limits */
	__u8 is_bare;	     /* it has no Ethernet header */
	__u8 handshake;
	__u8 syn_history;
	__u8 fragment_proto; /* as every fragment names it */
	__u8 is_orphan;	     /* of a later fragment: its first has not been seen */
	__u8 hop_limit;
	__u8 has_labels; /* of MPLS */
};

/*
 * A socket takes an IPv6 packet from ::ffff:192.0.2.1 for one from 192.0.2.1, which lists and bans
 * would not. Only routers have a use for such a source, in their errors (RFC 4798).
 */
INLINE bool poses_as_ipv4(const struct packet *pkt)
{
	const struct tuple *tuple = &pkt->tuple;

	return unlikely(!tuple->source.high) && tuple->source.low >> 32 == 0xffff &&
	       !(tuple->proto == PROTO_ICMPV6 && tuple->icmp_type < ICMPV6_FIRST_INFORMATIONAL &&
		 !(pkt->flags & PACKET_LATER_FRAGMENT));
}
