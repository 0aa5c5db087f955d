/* What a rule's match keys say of a packet's protocol, ports and flags. */
#pragma once

#include <netinet/in.h>

#include "policy/policy.h"

#define PROTO_COUNT 256

/* As in bpf/lib/parser.h. */
static inline bool proto_has_ports(unsigned int proto)
{
	return proto == IPPROTO_TCP || proto == IPPROTO_UDP || proto == IPPROTO_SCTP ||
	       proto == IPPROTO_DCCP || proto == IPPROTO_UDPLITE;
}

bool ranges_have(const range_list *ranges, unsigned int value);

bool port_range_is_for(const struct port_range *range, unsigned int proto);
bool ports_have_proto(const port_list *ports, unsigned int proto);
bool ports_have(const port_list *ports, unsigned int proto, uint16_t port);

/* By `proto` and `except-proto` alone. */
bool rule_lists_proto(const struct rule *rule, unsigned int proto);

/* The first key that keeps all packets of this protocol from matching, or NULL. */
const char *rule_key_against_proto(const struct rule *rule, unsigned int proto);
bool rule_takes_proto(const struct rule *rule, unsigned int proto);

/* By `tcp-flags` alone. */
bool rule_takes_tcp_flags(const struct rule *rule, unsigned int flags);

/* Whether a later fragment needs the header of its first to be matched, or given its key. */
bool rule_needs_first_fragment(const struct rule *rule);
