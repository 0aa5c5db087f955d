/*
 * Counts the packets of keys that have found no slot, for one epoch of the weights. An entry is
 *
 *   63                     40 39     32 31                            0
 *   +------------------------+---------+-------------------------------+
 *   | hash of key and epoch  | packets | their sum, in the rule's unit |
 *   +------------------------+---------+-------------------------------+
 *
 * A new entry replaces any other, and CPUs may lose each other's counts.
 */
#pragma once

#include "filter/eviction.h"

#define MISS_NAME   (~0ull << 40)
#define MISS_PACKET (1ull << 32)
#define MISS_WAYS   4

struct misses {
	__u64 *entry; /* the key's, or one that it may take */
	__u64 word;
};

INLINE struct misses misses_find(struct cpu_state *cpu, const struct rule_config *rule, __u64 hash)
{
	__u64 *entries;

	hash = hash_finish(hash + rule->identity + (cpu->clock.now_ns >> WEIGHT_EPOCH_SHIFT));
	entries = &global.misses[bounded(hash >> 16, MISS_ENTRIES / MISS_WAYS) * MISS_WAYS];
	for (int i = 0; i < MISS_WAYS; i++) {
		__u64 word = READ_ONCE(entries[i]);

		if (!((word ^ hash) & MISS_NAME))
			return (struct misses){&entries[i], word};
	}
	return (struct misses){&entries[bounded(cpu_random(cpu) >> 30, MISS_WAYS)],
			       hash & MISS_NAME};
}

INLINE __u64 misses_packets(struct misses misses)
{
	return (__u8)(misses.word / MISS_PACKET);
}

INLINE void misses_add(struct misses misses, __u32 amount)
{
	if (misses_packets(misses) < 1u << MAX_WEIGHT)
		WRITE_ONCE(*misses.entry, misses.word + MISS_PACKET + amount);
}
