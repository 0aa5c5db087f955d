/*
 * Finds the heaviest keys in a stream of samples, in fixed memory. Needs no kernel or clock.
 *
 * It is Space-Saving within each set of a hash table: a newcomer takes the place with the lowest
 * score, and inherits that score. Scores only decide who stays. What is reported is what a key has
 * brought since it came, so a crowd of strangers adds nothing to any of them.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/memory.h"

#define CENSUS_WAYS  8
#define CENSUS_SLOTS 5 /* of time, reused in turn */

struct census_key {
	uint64_t value;
	uint32_t kind;
};

struct amount {
	double packets;
	double limited; /* of those packets */
	double bytes;
	double samples;
};

struct census_row {
	struct census_key key;
	struct amount amount;
	uint64_t note; /* the last that was not 0 */
};

typedef VECTOR(struct census_row) census_row_list;

struct census {
	struct census_set *sets;
	uint32_t set_count;
	uint64_t seed;
	struct amount totals[CENSUS_SLOTS];
};

struct census census_make(uint32_t places, uint64_t seed);
void census_free(struct census *census);

void census_add(struct census *census, unsigned int slot, struct census_key key,
		const struct amount *amount, uint64_t note);

/* Empties a slot for its next turn, and lets the scores decay. */
void census_turn(struct census *census, unsigned int slot);

/* The keys that stand out in the `slots` whose bits are set, in no order. Free `items`. */
census_row_list census_rows(const struct census *census, unsigned int slots);

void amount_add(struct amount *sum, const struct amount *part);
