/* The hash map of earned bans. When it is full, the ban that has been tried least lately goes. */
#pragma once

#include "weir/config.h"
#include "weir/packet.h"

#define MAX_EARNED_BANS 65536

struct ban_key {
	struct address address;
	__u32 rule; /* rule_config.identity */
	__u16 family;
	__u16 length;
};

struct ban {
	__u64 until_ns;
};

/* `override` is the value of the rule's override tree. */
INLINE struct ban_key ban_key_of(const struct rule_config *rule, const struct tuple *tuple,
				 __u32 override)
{
	enum grouping grouping = address_grouping(tuple->family, &tuple->source);
	__u32 length = rule->ban.lengths[grouping];
	__u32 own_length = override >> OVERRIDE_LENGTH_SHIFT & 0xff;
	struct address mask = rule->key_masks[grouping];

	if (unlikely(own_length > length)) {
		length = own_length;
		mask = prefix_mask(length);
	}
	return (struct ban_key){
		.address = {tuple->source.high & mask.high, tuple->source.low & mask.low},
		.rule = rule->identity,
		.family = tuple->family,
		.length = (__u16)length,
	};
}

/* Where the strikes that lead to the ban are counted, and where the ban filter has it. */
INLINE __u64 ban_hash(const struct config *config, const struct ban_key *key)
{
	const __u64 *seed = config->seed.words;

	return hash_finish(seed[SEED_KIND] * (__u32)(key->family << 8 | key->length) +
			   hash_address(seed, key->family, key->address.high, key->address.low));
}

/*
 * Most sources have no ban, and a look-up in the hash map is slow. So each entry of a filter holds
 * when the last of the bans that hash to it ends, in ticks of about a second.
 */
#define BAN_FILTER_ENTRIES    32768
#define BAN_FILTER_TICK_SHIFT 30

INLINE __u64 ban_filter_index(__u64 hash)
{
	return bounded(hash >> 32, BAN_FILTER_ENTRIES);
}

/* Call before the ban is stored or renewed. An entry only grows, so each lost race is progress. */
INLINE void ban_filter_add(__u32 filter[BAN_FILTER_ENTRIES], __u64 hash, __u64 until_ns)
{
	__u32 *entry = &filter[ban_filter_index(hash)];
	__u32 tick = (__u32)(until_ns >> BAN_FILTER_TICK_SHIFT) + 1, seen = READ_ONCE(*entry);

	for (int tries = 0; tries < 16 && seen < tick; tries++) {
		__sync_val_compare_and_swap(entry, seen, tick);
		seen = READ_ONCE(*entry);
	}
}

INLINE bool ban_filter_has(const __u32 filter[BAN_FILTER_ENTRIES], __u64 hash, __u64 now_ns)
{
	return filter[ban_filter_index(hash)] > now_ns >> BAN_FILTER_TICK_SHIFT;
}
