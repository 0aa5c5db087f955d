/* The hashes under which tables know things, for the kernel and the controller alike. */
#pragma once

#include "weir/config.h"
#include "weir/packet.h"

#define PROTO_ICMP   1
#define PROTO_ICMPV6 58

enum key_kind {
	KEY_KIND_FLOW = 1,
	KEY_KIND_FRAGMENT,
	KEY_KIND_CONNECTION,
	KEY_KIND_HANDSHAKE,
	KEY_KIND_ACKS,
	KEY_KIND_ONGOING,
};

#define KEY_ADDRESSES (KEY_SOURCE | KEY_DESTINATION)

/* Packets without ports are one key. ICMP has something else in their place. */
INLINE __u32 key_ports(const struct tuple *tuple, __u32 parts)
{
	if (tuple->proto == PROTO_ICMP || tuple->proto == PROTO_ICMPV6)
		return 0;
	return (parts & KEY_SOURCE_PORT ? (__u32)tuple->source_port << 16 : 0) |
	       (parts & KEY_PORT ? tuple->port : 0);
}

/* `override` is the value of the rule's override tree. */
INLINE __u64 rule_key(const struct config *config, const struct rule_config *rule,
		      const struct tuple *tuple, __u32 override)
{
	enum family family = tuple->family & 1;
	const struct address *mask = &rule->key_masks[family];
	const __u64 *seed = config->seed.words;
	__u32 parts = rule->key_parts;
	__u64 sum = 0;

	/* An override with one bucket for all its addresses stands in for the first address. */
	if (unlikely(override & OVERRIDE_OWN_KEY)) {
		parts &= parts - 1;
		sum = seed[SEED_NUMBER] * OVERRIDE_ID(override);
	}
	if (likely(parts & KEY_SOURCE))
		sum += seed[SEED_FAMILY + (int)family] +
		       hash_address(seed + SEED_FIRST_ADDRESS, family,
				    tuple->source.high & mask->high, tuple->source.low & mask->low);
	if (likely(parts == KEY_SOURCE))
		return hash_finish(sum);
	if (parts & KEY_DESTINATION)
		sum += seed[SEED_FAMILY + (int)family] +
		       hash_address(seed + SEED_SECOND_ADDRESS, family,
				    tuple->destination.high & mask->high,
				    tuple->destination.low & mask->low);
	if (parts & KEY_INTERFACE)
		sum += seed[SEED_INTERFACE] * tuple->interface_group;
	return hash_finish(sum + seed[SEED_KIND] + seed[SEED_PORTS] * key_ports(tuple, parts));
}

/* `tuple` with all that is not part of the rule's key left out. rule_key() is the same for both. */
INLINE struct tuple key_parts_of(const struct rule_config *rule, const struct tuple *tuple,
				 __u32 override)
{
	const struct address *mask = &rule->key_masks[tuple->family & 1];
	__u32 parts = rule->key_parts;
	struct tuple kept = {0};

	if (override & OVERRIDE_OWN_KEY)
		parts &= parts - 1;
	kept.source_port = (__u16)(key_ports(tuple, parts) >> 16);
	kept.port = (__u16)key_ports(tuple, parts);
	kept.interface_group = parts & KEY_INTERFACE ? tuple->interface_group : 0;
	if (parts & KEY_ADDRESSES)
		kept.family = tuple->family;
	if (parts & KEY_SOURCE)
		kept.source = (struct address){tuple->source.high & mask->high,
					       tuple->source.low & mask->low};
	if (parts & KEY_DESTINATION)
		kept.destination = (struct address){tuple->destination.high & mask->high,
						    tuple->destination.low & mask->low};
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

/* The same for both directions of a flow. Not yet finished. */
INLINE __u64 key_of_flow(const struct config *config, enum key_kind kind, const struct tuple *tuple,
			 enum direction direction)
{
	const __u64 *seed = config->seed.words;
	__u64 sum = seed[SEED_KIND] * tuple->proto;

	if (direction == OUTBOUND)
		return sum + seed[SEED_PORTS] * ((__u32)tuple->source_port << 16 | tuple->port) +
		       key_of_pair(config, kind, tuple, &tuple->source, &tuple->destination);
	return sum + seed[SEED_PORTS] * ((__u32)tuple->port << 16 | tuple->source_port) +
	       key_of_pair(config, kind, tuple, &tuple->destination, &tuple->source);
}

/* Known sources are stored under this hash, so it is part of the stored format. */
#define KNOWN_SECRET_WORDS 6

INLINE __u64 key_of_known(const __u64 secret[KNOWN_SECRET_WORDS], enum family family,
			  const struct address *address)
{
	return hash_finish(secret[4 + (family & 1)] +
			   hash_address(secret, family, address->high, 0));
}
