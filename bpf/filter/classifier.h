/*
 * Which rules match a packet. Each field is looked up to give the set of rules that it satisfies,
 * and the sets are intersected, so the cost does not grow with the rules.
 */
#pragma once

#include "filter/rule_set.h"
#include "lib/parser.h"
#include "lib/range_tree.h"

INLINE void keep_class(struct rule_set *set, const struct config *config, enum field field,
		       __u32 class)
{
	const __u64 *flipped = config->classes[bounded(class, MAX_CLASSES)].words;

	FOR_EACH_WORD(i, set->words[i] &= config->usual[field].words[i] ^ flipped[i]);
}

INLINE struct named_interface named_interface_find(const struct config *config, __u32 name)
{
	for (__u32 i = 0; i < NAMED_INTERFACE_PROBES; i++) {
		const struct named_interface *info =
			&config->named_interfaces[bounded((name >> 1) + i, NAMED_INTERFACE_SLOTS)];

		if (info->name == name || !info->name)
			return *info;
	}
	return (struct named_interface){0};
}

/* From the bottom, 16 bits each: the class of an interface, that of its bond, and tied lists. */
#define NAMED_BOND_SHIFT  16
#define NAMED_LISTS_SHIFT 32

/* A member of a bond goes by its own name and by the bond's. */
GLOBAL __u64 named_interface_search(const struct config *config, __u32 name, __u32 group)
{
	struct named_interface info, bond;

	if (!config)
		return 0;
	info = named_interface_find(config, name);
	bond = group == name ? info : named_interface_find(config, group);
	return (__u64)(info.interface_lists | bond.interface_lists) << NAMED_LISTS_SHIFT |
	       (__u64)bond.class << NAMED_BOND_SHIFT | info.class;
}

INLINE __u64 named_interface_of(const struct config *config, const struct tuple *tuple)
{
	const struct named_interface *first = &config->named_interfaces[bounded(
		tuple->interface_name >> 1, NAMED_INTERFACE_SLOTS)];

	if (first->name == tuple->interface_name && tuple->interface_group == tuple->interface_name)
		return (__u64)first->interface_lists << NAMED_LISTS_SHIFT | first->class;
	return named_interface_search(config, tuple->interface_name, tuple->interface_group);
}

INLINE void keep_interface(struct rule_set *set, const struct config *config, __u64 named)
{
	const __u64 *own = config->classes[bounded((__u16)named, MAX_CLASSES)].words;
	const __u64 *bond =
		config->classes[bounded((__u16)(named >> NAMED_BOND_SHIFT), MAX_CLASSES)].words;
	const __u64 *usual = config->usual[FIELD_INTERFACE].words;

	FOR_EACH_WORD(i, set->words[i] &= usual[i] | own[i] | bond[i]);
}

INLINE void keep_ports(struct rule_set *set, const struct config *config, const struct packet *pkt)
{
	__u64 table = bounded(config->port_tables[pkt->tuple.proto], PORT_TABLES);

	if (!(pkt->flags & PACKET_HAS_PORTS)) {
		rule_set_keep(set, &config->without_ports);
		return;
	}
	if (HAS(FEATURE_PORTS))
		keep_class(set, config, FIELD_PORT,
			   config->port_classes[table][port_index(pkt->tuple.port)]);
	if (HAS(FEATURE_SOURCE_PORTS))
		keep_class(set, config, FIELD_SOURCE_PORT,
			   config->source_port_classes[port_index(pkt->tuple.source_port)]);
}

INLINE __u32 icmp_class(const struct config *config, const struct tuple *tuple)
{
	__u64 type = bounded(tuple->family * 256u + tuple->icmp_type, FAMILY_COUNT * 256);

	return is_icmp(tuple) ? config->icmp_classes[type] : 0;
}

/* An aggregate goes by the mean of its segments. */
INLINE void keep_length(struct rule_set *set, const struct config *config, const struct packet *pkt)
{
	__u32 length = pkt->bytes / pkt->segments;

	keep_class(
		set, config, FIELD_LENGTH,
		config->length_classes[port_index(length < PORT_COUNT ? (__u16)length : 0xffff)]);
}

/* The match keys that tell the packets of one connection apart. GRO changes some of them. */
INLINE void classify_details(struct rule_set *set, const struct config *config,
			     const struct packet *pkt)
{
	if (HAS(FEATURE_LENGTHS))
		keep_length(set, config, pkt);
	if (HAS(FEATURE_HANDSHAKES) && !pkt->handshake)
		rule_set_keep(set, &config->without_handshake);
	if (HAS(FEATURE_TTLS))
		keep_class(set, config, FIELD_TTL, config->ttl_classes[pkt->hop_limit]);
	if (HAS(FEATURE_TCP_FLAGS))
		rule_set_keep(set, pkt->flags & PACKET_HAS_PORTS
					   ? &config->by_tcp_flags[pkt->tuple.tcp_flags]
					   : &config->without_ports);
	if (HAS(FEATURE_WINDOWS) && pkt->flags & PACKET_LATER_FRAGMENT)
		rule_set_keep(set, &config->without_window);
	else if (HAS(FEATURE_WINDOWS))
		keep_class(set, config, FIELD_WINDOW,
			   config->window_classes[port_index(pkt->window)]);
}

/* Sets `set` to the rules that match the packet in all but classify_details(). */
INLINE void classify_headers(struct rule_set *set, const struct config *config,
			     const struct packet *pkt, enum direction direction)
{
	const struct tuple *tuple = &pkt->tuple;

	rule_set_copy(set, &config->by_proto[direction][tuple->proto]);
	if (HAS(FEATURE_SYN) && !(pkt->flags & PACKET_SYN))
		rule_set_keep(set, &config->without_syn);
	if (HAS(FEATURE_PORTS | FEATURE_SOURCE_PORTS))
		keep_ports(set, config, pkt);
	if (HAS(FEATURE_FRAGMENTS))
		rule_set_keep(set, &config->by_fragment[bounded(is_fragment(pkt), 2)]);
	if (HAS(FEATURE_ICMP_TYPES))
		keep_class(set, config, FIELD_ICMP_TYPE, icmp_class(config, tuple));
	if (HAS(FEATURE_INTERFACES))
		keep_interface(set, config, named_interface_of(config, tuple));
	if (HAS(FEATURE_FROM))
		keep_class(
			set, config, FIELD_SOURCE,
			tree_lookup(config, config->source_classes, tuple->family, &tuple->source));
	if (HAS(FEATURE_TO))
		keep_class(set, config, FIELD_DESTINATION,
			   tree_lookup(config, config->destination_classes, tuple->family,
				       &tuple->destination));
}
