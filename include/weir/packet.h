/* A packet, as the parser leaves it. */
#pragma once

#include "weir/address.h"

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

struct packet {
	struct tuple tuple;
	__u32 bytes;	/* of IP, summed over the segments */
	__u32 segments; /* 1, but for an aggregate */
	__u32 network_offset;
	__u32 transport_offset;
	__u32 payload_offset;
	__u32 end_offset;
	__u32 fragment_id;
	__u32 ifindex;
	__u32 sequence; /* of TCP */
	__u32 acknowledged;
	__u8 flags;
	__u8 exemptions;     /* bits of enum exemption */
	__u8 is_uncacheable; /* its verdict depends on more than the drop cache compares */
	__u8 is_for_tc;	     /* XDP may drop it, but only tc may pass it */
	__u8 fragment_proto; /* as every fragment names it */
	__u8 hop_limit;
};
