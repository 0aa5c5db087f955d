/* What rules and surveys must agree on with bpf/lib/parser.h about IP protocols. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

static inline bool proto_has_ports(unsigned int proto)
{
	return proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP ||
	       proto == IPPROTO_DCCP || proto == IPPROTO_UDPLITE;
}
