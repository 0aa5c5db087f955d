/* What a rule's match keys say of a packet's protocol, ports and flags. */
#pragma once

#include <netinet/in.h>

#include "policy/policy.h"
#include "weir/packet.h"

#define PROTO_COUNT 256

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

/* Whether what it does to a packet needs an skb, and so must be done at tc. */
bool rule_needs_skb(const struct rule *rule);
