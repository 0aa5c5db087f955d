/*
 * The table of control traffic: the protocols that keep a host on its network. A packet is of the
 * first row that it fits. bpf/filter/control.h lets it past lists and rules, within the row's
 * rates.
 */
#pragma once

#include "weir/packet.h"

/* What shows that a packet comes from the link itself, and was not forged from afar. */
enum link_proof {
	PROOF_HOP_LIMIT_255,  /* every router lowers it */
	PROOF_LINK_SCOPE,     /* an address that no router forwards */
	PROOF_255_TO_LINK,    /* both of these */
	PROOF_ONE_HOP,	      /* such an address, and a hop limit of 1 */
	PROOF_OSPF_NEIGHBOUR, /* a hop limit of 1, from a sender whose hellos came from the link */
	PROOF_BFD_ECHO,	      /* 255, or one less where a neighbour has looped ours back */
	PROOF_DHCP_REQUEST,   /* the transaction number of a request that left this host */
	PROOF_QUOTE,	      /* it quotes an exempt flow; the connection tracker sees to that */
};

enum control_kind {
	CONTROL_NONE,
	CONTROL_ND,
	CONTROL_MLD,
	CONTROL_MLD_V2,
	CONTROL_IGMP,
	CONTROL_VRRP,
	CONTROL_VRRP_IN_AH,
	CONTROL_OSPF,
	CONTROL_OSPF_IN_ESP,
	CONTROL_OSPF_SECURED,
	CONTROL_OSPF_UNICAST,
	CONTROL_BFD,
	CONTROL_BFD_ECHO,
	CONTROL_BFD_ON_LAG,
	CONTROL_DHCP_OWN_ANSWER,
	CONTROL_DHCP_ANSWER,
	CONTROL_DHCP_REQUEST,
	CONTROL_DHCPV6_OWN_ANSWER,
	CONTROL_DHCPV6_ANSWER,
	CONTROL_DHCPV6_REQUEST,
	CONTROL_ICMP_ERROR,
	CONTROL_KINDS,
};

#define ONLY_IPV4     (1 << FAMILY_IPV4)
#define ONLY_IPV6     (1 << FAMILY_IPV6)
#define BOTH_FAMILIES (ONLY_IPV4 | ONLY_IPV6)

struct control_row {
	__u8 families;
	__u8 proto;
	__u16 first, last; /* its UDP ports or ICMPv6 types; 0 for another protocol */
	__u16 source_port; /* 0 for any */
	__u16 proof;
	__u16 each;  /* packets a second from each sender */
	__u16 total; /* and from all strangers */
	__u16 burst_seconds;
};

/* The total for neighbours is this many times that for strangers. */
#define CONTROL_NEIGHBOURS_SHARE 4

INLINE const struct control_row *control_row(__u32 kind)
{
	static const struct control_row rows[CONTROL_KINDS] = {
		/* clang-format off */
		[CONTROL_ND]		    = {ONLY_IPV6, PROTO_ICMPV6, 133, 137, 0, PROOF_HOP_LIMIT_255, 100, 500, 2},
		[CONTROL_MLD]		    = {ONLY_IPV6, PROTO_ICMPV6, 130, 132, 0, PROOF_ONE_HOP, 100, 500, 2},
		[CONTROL_MLD_V2]	    = {ONLY_IPV6, PROTO_ICMPV6, 143, 143, 0, PROOF_ONE_HOP, 100, 500, 2},
		[CONTROL_IGMP]		    = {ONLY_IPV4, PROTO_IGMP, 0, 0, 0, PROOF_ONE_HOP, 100, 500, 2},
		[CONTROL_VRRP]		    = {BOTH_FAMILIES, PROTO_VRRP, 0, 0, 0, PROOF_HOP_LIMIT_255, 500, 500, 2},
		[CONTROL_VRRP_IN_AH]	    = {ONLY_IPV4, PROTO_AH, 0, 0, 0, PROOF_255_TO_LINK, 500, 500, 2},
		[CONTROL_OSPF_IN_ESP]	    = {ONLY_IPV6, PROTO_ESP, 0, 0, 0, PROOF_ONE_HOP, 500, 500, 2},
		[CONTROL_OSPF]		    = {BOTH_FAMILIES, PROTO_OSPF, 0, 0, 0, PROOF_ONE_HOP, 500, 500, 2},
		[CONTROL_OSPF_SECURED]	    = {BOTH_FAMILIES, PROTO_OSPF, 0, 0, 0, PROOF_HOP_LIMIT_255, 500, 500, 2},
		[CONTROL_OSPF_UNICAST]	    = {BOTH_FAMILIES, PROTO_OSPF, 0, 0, 0, PROOF_OSPF_NEIGHBOUR, 500, 500, 2},
		[CONTROL_BFD]		    = {BOTH_FAMILIES, PROTO_UDP, 3784, 3784, 0, PROOF_HOP_LIMIT_255, 500, 500, 2},
		[CONTROL_BFD_ECHO]	    = {BOTH_FAMILIES, PROTO_UDP, 3785, 3785, 0, PROOF_BFD_ECHO, 500, 500, 2},
		[CONTROL_BFD_ON_LAG]	    = {BOTH_FAMILIES, PROTO_UDP, 6784, 6784, 0, PROOF_HOP_LIMIT_255, 500, 500, 2},
		[CONTROL_DHCP_OWN_ANSWER]   = {ONLY_IPV4, PROTO_UDP, 67, 68, 67, PROOF_DHCP_REQUEST, 100, 500, 2},
		[CONTROL_DHCP_ANSWER]	    = {ONLY_IPV4, PROTO_UDP, 68, 68, 67, PROOF_LINK_SCOPE, 100, 100, 2},
		[CONTROL_DHCP_REQUEST]	    = {ONLY_IPV4, PROTO_UDP, 67, 67, 68, PROOF_LINK_SCOPE, 100, 500, 2},
		[CONTROL_DHCPV6_OWN_ANSWER] = {ONLY_IPV6, PROTO_UDP, 546, 546, 547, PROOF_DHCP_REQUEST, 100, 500, 2},
		[CONTROL_DHCPV6_ANSWER]	    = {ONLY_IPV6, PROTO_UDP, 546, 546, 547, PROOF_LINK_SCOPE, 100, 100, 2},
		[CONTROL_DHCPV6_REQUEST]    = {ONLY_IPV6, PROTO_UDP, 547, 547, 546, PROOF_LINK_SCOPE, 100, 500, 2},
		[CONTROL_ICMP_ERROR]	    = {0, 0, 0, 0, 0, PROOF_QUOTE, 500, 1000, 1},
		/* clang-format on */
	};

	return &rows[bounded(kind, CONTROL_KINDS)];
}

/*
 * The table of senders has a word for each kind and address: the time at which its allowance is
 * full again, with this for its lowest bit. A neighbour has sent in quiet times, or is one that
 * this host has looked for. Neighbours have a total of their own, which a flood of strangers leaves
 * alone.
 */
#define SENDER_IS_NEIGHBOUR 1ull
