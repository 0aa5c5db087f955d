/*
 * Which rules match a packet. Each field is looked up to give the set of rules that it satisfies,
 * and the sets are intersected, so the cost does not grow with the rules.
 */
#pragma once

#include "parse.h"
#include "tree.h"

static __always_inline int rules_at_most(void)
{
	if (HAS(FEATURE_OVER_64_RULES))
		return MAX_RULES;
	return HAS(FEATURE_OVER_16_RULES) ? 64 : 16;
}

static __always_inline void rule_set_keep(struct rule_set *set, const struct rule_set *others)
{
	set->words[0] &= others->words[0];
	if (HAS(FEATURE_OVER_64_RULES))
		for (int i = 1; i < RULE_SET_WORDS; i++)
			set->words[i] &= others->words[i];
}

static __always_inline bool rule_set_is_empty(const struct rule_set *set)
{
	if (!HAS(FEATURE_OVER_64_RULES))
		return !set->words[0];
	return !(set->words[0] | set->words[1] | set->words[2] | set->words[3]);
}

/* Which bit is the only one set: each 6-bit window of the multiplier is different. */
static __always_inline __u32 bit_position(__u64 bit)
{
	static const __u8 positions[64] = {
		0,  1,	2,  7,	3,  13, 8,  19, 4,  25, 14, 28, 9,  34, 20, 40,
		5,  17, 26, 38, 15, 46, 29, 48, 10, 31, 35, 54, 21, 50, 41, 57,
		63, 6,	12, 18, 24, 27, 33, 39, 16, 37, 45, 47, 30, 53, 49, 56,
		62, 11, 23, 32, 36, 44, 52, 55, 61, 22, 43, 51, 60, 42, 59, 58,
	};

	return positions[bit * 0x0218a392cd3d5dbf >> 58];
}

/* Removes the first rule, and returns its index. */
static __always_inline __u32 rule_set_pop(struct rule_set *set)
{
	__u64 word = set->words[0];
	__u32 first = 0;

	set->words[0] &= word - 1;
	if (HAS(FEATURE_OVER_64_RULES)) {
		for (__u32 i = 1; i < RULE_SET_WORDS; i++) {
			if (!word) {
				word = set->words[i];
				set->words[i] &= word - 1;
				first = 64 * i;
			}
		}
	}
	return (__u32)bounded(first + bit_position(word & -word), MAX_RULES);
}

static __always_inline void rule_set_remove(struct rule_set *set, __u32 index)
{
	__u64 bit = 1ull << index % 64;

	if (!HAS(FEATURE_OVER_64_RULES))
		set->words[0] &= ~bit;
	else
		for (__u64 i = 0; i < RULE_SET_WORDS; i++)
			set->words[i] &= ~(bit & sign_mask((index / 64 ^ i) - 1));
}

static __always_inline bool rule_set_is_single(const struct rule_set *set)
{
	struct rule_set rest = *set;

	rule_set_pop(&rest);
	return rule_set_is_empty(&rest);
}

static __always_inline void keep_class(struct rule_set *set, const struct config *config,
				       enum field field, __u32 class)
{
	const __u64 *flipped = config->classes[bounded(class, MAX_CLASSES)].words;
	const __u64 *usual = config->usual[field].words;

	set->words[0] &= usual[0] ^ flipped[0];
	if (HAS(FEATURE_OVER_64_RULES))
		for (int i = 1; i < RULE_SET_WORDS; i++)
			set->words[i] &= usual[i] ^ flipped[i];
}

static __always_inline struct named_interface named_link_find(const struct config *config,
							      __u32 name)
{
	for (__u32 i = 0; i < NAMED_INTERFACE_PROBES; i++) {
		const struct named_interface *link =
			&config->named_interfaces[bounded((name >> 1) + i, NAMED_INTERFACE_SLOTS)];

		if (link->name == name || !link->name)
			return *link;
	}
	return (struct named_interface){0};
}

/* From the bottom, 16 bits each: the class of an interface, that of its bond, and tied lists. */
#define NAMED_BOND_SHIFT  16
#define NAMED_LISTS_SHIFT 32

/* A member of a bond goes by its own name and by the bond's. */
GLOBAL __u64 named_link_search(const struct config *config, __u32 name, __u32 group)
{
	struct named_interface link, bond;

	if (!config)
		return 0;
	link = named_link_find(config, name);
	bond = group == name ? link : named_link_find(config, group);
	return (__u64)(link.tied_lists | bond.tied_lists) << NAMED_LISTS_SHIFT |
	       (__u64)bond.class << NAMED_BOND_SHIFT | link.class;
}

static __always_inline __u64 named_link_of(const struct config *config, const struct tuple *tuple)
{
	const struct named_interface *first = &config->named_interfaces[bounded(
		tuple->interface_name >> 1, NAMED_INTERFACE_SLOTS)];

	if (first->name == tuple->interface_name && tuple->interface_group == tuple->interface_name)
		return (__u64)first->tied_lists << NAMED_LISTS_SHIFT | first->class;
	return named_link_search(config, tuple->interface_name, tuple->interface_group);
}

static __always_inline void keep_interface(struct rule_set *set, const struct config *config,
					   __u64 named)
{
	const __u64 *own = config->classes[bounded((__u16)named, MAX_CLASSES)].words;
	const __u64 *bond =
		config->classes[bounded((__u16)(named >> NAMED_BOND_SHIFT), MAX_CLASSES)].words;
	const __u64 *usual = config->usual[FIELD_INTERFACE].words;

	set->words[0] &= usual[0] | own[0] | bond[0];
	if (HAS(FEATURE_OVER_64_RULES))
		for (int i = 1; i < RULE_SET_WORDS; i++)
			set->words[i] &= usual[i] | own[i] | bond[i];
}

/* An aggregate goes by the mean of its segments. A length of 0 stands for any. */
static __always_inline void keep_rare_fields(struct rule_set *set, const struct config *config,
					     const struct packet *pkt, __u32 length)
{
	const struct tuple *tuple = &pkt->tuple;

	if (HAS(FEATURE_FRAGMENTS))
		rule_set_keep(
			set,
			&config->by_fragment[bounded(
				(pkt->flags & (PACKET_FIRST_FRAGMENT | PACKET_LATER_FRAGMENT)) != 0,
				2)]);
	if (HAS(FEATURE_ICMP_TYPES))
		keep_class(set, config, FIELD_ICMP_TYPE,
			   is_icmp(tuple) ? config->icmp_classes[bounded(tuple->family * 256u +
										 tuple->icmp_type,
									 FAMILY_COUNT * 256)]
					  : 0);
	if (HAS(FEATURE_LENGTHS) && length)
		keep_class(set, config, FIELD_LENGTH,
			   config->length_classes[bounded(
				   length < PORT_COUNT ? length : PORT_COUNT - 1, PORT_COUNT)]);
	if (HAS(FEATURE_INTERFACES))
		keep_interface(set, config, named_link_of(config, tuple));
}

/* By all but files and payloads, which sift.h looks at. */
static __always_inline struct rule_set rules_matching(const struct config *config,
						      const struct packet *pkt,
						      enum direction direction, __u32 length)
{
	const struct tuple *tuple = &pkt->tuple;
	const __u64 *by_proto = config->by_proto[direction][tuple->proto].words;
	struct rule_set set = {{by_proto[0]}};

	if (!HAS(FEATURES_OF_FIELDS | FEATURE_OVER_64_RULES))
		return set;
	if (HAS(FEATURE_OVER_64_RULES))
		set = config->by_proto[direction][tuple->proto];
	if (HAS(FEATURE_SYN) && !(pkt->flags & PACKET_SYN))
		rule_set_keep(&set, &config->without_syn);
	if (HAS(FEATURE_PORTS | FEATURE_SOURCE_PORTS) && !(pkt->flags & PACKET_HAS_PORTS)) {
		rule_set_keep(&set, &config->without_ports);
	} else {
		if (HAS(FEATURE_PORTS))
			keep_class(&set, config, FIELD_PORT,
				   config->port_classes[port_index(tuple->port)]);
		if (HAS(FEATURE_SOURCE_PORTS))
			keep_class(&set, config, FIELD_SOURCE_PORT,
				   config->source_port_classes[port_index(tuple->source_port)]);
	}
	if (HAS(FEATURES_OF_RARE_FIELDS))
		keep_rare_fields(&set, config, pkt, length);
	if (HAS(FEATURE_FROM) && !rule_set_is_empty(&set))
		keep_class(&set, config, FIELD_SOURCE,
			   tree_lookup_copy(config, config->source_classes, tuple->family,
					    &tuple->source));
	if (HAS(FEATURE_TO) && !rule_set_is_empty(&set))
		keep_class(&set, config, FIELD_DESTINATION,
			   tree_lookup_copy(config, config->destination_classes, tuple->family,
					    &tuple->destination));
	return set;
}

/* The value of the rule's override tree. It goes by the key's address, else by the remote one. */
GLOBAL __u32 override_find(const struct config *config, const struct rule_config *rule,
			   const struct tuple *tuple)
{
	bool by_source;

	if (!config || !rule || !tuple)
		return 0;
	if (rule->key_parts & KEY_ADDRESSES)
		by_source = rule->key_parts & KEY_SOURCE;
	else
		by_source = rule->direction == INBOUND;
	return tree_lookup(config, rule->overrides, tuple->family,
			   by_source ? &tuple->source : &tuple->destination);
}
