/* Counting in fixed memory: how many keys differ, and which address is the busiest. */
#pragma once

#include <stdint.h>

#include "policy/prefix.h"
#include "weir/table.h"

static inline uint64_t hash_with(uint64_t hash, uint64_t word)
{
	return hash_finish(hash_finish(hash + 1) ^ word);
}

#define DISTINCT_BITS 12

/* HyperLogLog, good to about 2%. All zeroes has seen nothing. */
struct distinct {
	uint8_t ranks[1 << DISTINCT_BITS];
};

void distinct_add(struct distinct *distinct, uint64_t hash);
uint64_t distinct_count(const struct distinct *distinct);

#define BUSIEST_SETS 1024
#define BUSIEST_WAYS 8

/* Misra-Gries in each set, so that rare addresses cancel out. All zeroes has seen nothing. */
struct busiest {
	struct candidate {
		struct prefix address;
		uint64_t votes;
		uint64_t order;
	} sets[BUSIEST_SETS][BUSIEST_WAYS];
	uint64_t inserted;
};

/* Ignores what no host can have, such as a multicast address. */
void busiest_add(struct busiest *busiest, const struct prefix *address);

/* Of equals, the one that came first. NULL if there is none. */
const struct prefix *busiest_find(const struct busiest *busiest);
