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
static inline __attribute__((always_inline)) struct ban_key
ban_key_of(const struct rule_config *rule, const struct tuple *tuple, __u32 override)
{
	__u32 length = rule->ban.lengths[tuple->family & 1];
	__u32 own_length = override >> OVERRIDE_LENGTH_SHIFT & 0xff;
	struct address mask;

	length = own_length > length ? own_length : length;
	mask = prefix_mask(length);
	return (struct ban_key){
		.address = {tuple->source.high & mask.high, tuple->source.low & mask.low},
		.rule = rule->identity,
		.family = tuple->family,
		.length = (__u16)length,
	};
}

/* Where the strikes that lead to the ban are counted. */
static inline __attribute__((always_inline)) __u64 ban_strikes_key(const struct config *config,
								   const struct ban_key *key)
{
	const __u64 *seed = config->seed.words;

	return hash_finish(seed[SEED_KIND] * (__u32)(key->family << 8 | key->length) +
			   hash_address(seed, key->family, key->address.high, key->address.low));
}
