/* The hashes under which tables know things, for the kernel and the controller alike. */
#pragma once

#include "weir/config.h"
#include "weir/packet.h"

enum key_kind {
	KEY_KIND_FLOW = 1,
	KEY_KIND_FRAGMENT,
	KEY_KIND_STREAM,
};

/* Packets without ports are one key. ICMP has something else in their place. */
INLINE __u32 key_ports(const struct tuple *tuple, __u32 parts)
{
	if (tuple->proto == PROTO_ICMP || tuple->proto == PROTO_ICMPV6)
		return 0;
	return (parts & PER_SOURCE_PORT ? (__u32)tuple->source_port << 16 : 0) |
	       (parts & PER_PORT ? tuple->port : 0);
}

/* The bits of an address that count in a rule's key. */
INLINE struct address key_address(const struct rule_config *rule, enum family family,
				  const struct address *address)
{
	const struct address *mask = &rule->key_masks[address_grouping(family, address)];

	return (struct address){address->high & mask->high, address->low & mask->low};
}

INLINE __u64 key_of_address(const struct config *config, enum seed_word first_word,
			    enum family family, struct address address)
{
	const __u64 *seed = config->seed.words;

	return seed[SEED_FAMILY + (int)family] +
	       hash_address(seed + first_word, family, address.high, address.low);
}

/* `override` is the value of the rule's override tree. */
INLINE __u64 rule_key(const struct config *config, const struct rule_config *rule,
		      const struct tuple *tuple, __u32 override)
{
	enum family family = tuple->family & 1;
	const __u64 *seed = config->seed.words;
	__u32 parts = rule->key_parts;
	__u64 sum = 0;

	/* An override with one bucket for all its addresses stands in for the first address. */
	if (unlikely(override & OVERRIDE_OWN_KEY)) {
		parts &= parts - 1;
		sum = seed[SEED_NUMBER] * OVERRIDE_ID(override);
	}
	if (likely(parts & PER_SOURCE))
		sum += key_of_address(config, SEED_FIRST_ADDRESS, family,
				      key_address(rule, family, &tuple->source));
	if (likely(parts == PER_SOURCE))
		return hash_finish(sum);
	if (parts & PER_DESTINATION)
		sum += key_of_address(config, SEED_SECOND_ADDRESS, family,
				      key_address(rule, family, &tuple->destination));
	if (parts & PER_INTERFACE)
		sum += seed[SEED_INTERFACE] * tuple->interface_group;
	return hash_finish(sum + seed[SEED_KIND] + seed[SEED_PORTS] * key_ports(tuple, parts));
}

/* `tuple` with all that is not part of the rule's key left out. rule_key() is the same for both. */
INLINE struct tuple key_parts_of(const struct rule_config *rule, const struct tuple *tuple,
				 __u32 override)
{
	__u32 parts = rule->key_parts;
	struct tuple kept = {0};

	if (override & OVERRIDE_OWN_KEY)
		parts &= parts - 1;
	kept.source_port = (__u16)(key_ports(tuple, parts) >> 16);
	kept.port = (__u16)key_ports(tuple, parts);
	kept.interface_group = parts & PER_INTERFACE ? tuple->interface_group : 0;
	if (parts & PER_ADDRESSES)
		kept.family = tuple->family;
	if (parts & PER_SOURCE)
		kept.source = key_address(rule, tuple->family, &tuple->source);
	if (parts & PER_DESTINATION)
		kept.destination = key_address(rule, tuple->family, &tuple->destination);
	return kept;
}

/* The part of a key that two addresses make; add the rest, and hash_finish() it. */
INLINE __u64 key_of_pair(const struct config *config, enum key_kind kind, const struct tuple *tuple,
			 const struct address *first, const struct address *second)
{
	const __u64 *seed = config->seed.words;
	enum family family = tuple->family;

	return hash_address(seed + SEED_FIRST_ADDRESS, family, first->high, first->low) +
	       hash_address(seed + SEED_SECOND_ADDRESS, family, second->high, second->low) +
	       seed[SEED_KIND] * (kind << 16 | family << 8);
}

/* The same for both directions of a flow, and on every interface. */
INLINE __u64 key_of_flow(const struct config *config, enum key_kind kind, const struct tuple *tuple,
			 enum direction direction)
{
	const __u64 *seed = config->seed.words;
	__u64 sum = seed[SEED_KIND] * tuple->proto;

	if (direction == OUTBOUND)
		return hash_finish(
			sum + seed[SEED_PORTS] * ((__u32)tuple->source_port << 16 | tuple->port) +
			key_of_pair(config, kind, tuple, &tuple->source, &tuple->destination));
	return hash_finish(sum +
			   seed[SEED_PORTS] * ((__u32)tuple->port << 16 | tuple->source_port) +
			   key_of_pair(config, kind, tuple, &tuple->destination, &tuple->source));
}

/* Of the other end of control traffic. */
INLINE __u64 key_of_sender(const struct config *config, enum control_kind kind,
			   enum direction direction, enum family family, struct address address)
{
	return hash_finish(key_of_address(config, SEED_FIRST_ADDRESS, family, address) +
			   config->seed.words[SEED_KIND] * (kind << 1 | direction));
}

/* Known sources are stored under this hash, so it is part of the stored format. */
#define KNOWN_SECRET_WORDS 6

INLINE __u64 key_of_known(const __u64 secret[KNOWN_SECRET_WORDS], enum family family,
			  const struct address *address)
{
	__u64 low = address_grouping(family, address) == GROUPING_SHARED_IPV6 ? address->low : 0;

	return hash_finish(secret[4 + (family & 1)] +
			   hash_address(secret, family, address->high, low));
}
