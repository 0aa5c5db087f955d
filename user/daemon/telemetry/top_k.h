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

#define TOP_K_WAYS  8
#define TOP_K_SLOTS 5 /* of time, reused in turn */

struct top_k_key {
	uint64_t value;
	uint32_t kind;
};

struct amount {
	double packets;
	double limited; /* of those packets */
	double bytes;
	double samples;
	double syns; /* of those packets: each asks for a new TCP connection */
};

struct top_k_row {
	struct top_k_key key;
	struct amount amount;
	uint64_t note; /* the last that was not 0 */
};

typedef VECTOR(struct top_k_row) top_k_row_list;

struct top_k {
	struct top_k_set *sets;
	uint32_t set_count;
	uint64_t seed;
	struct amount totals[TOP_K_SLOTS];
};

struct top_k top_k_make(uint32_t places, uint64_t seed);
void top_k_free(struct top_k *top_k);

void top_k_add(struct top_k *top_k, unsigned int slot, struct top_k_key key,
	       const struct amount *amount, uint64_t note);

/* Empties a slot for its next turn, and lets the scores decay. */
void top_k_turn(struct top_k *top_k, unsigned int slot);

/* The keys that stand out in the `slots` whose bits are set, in no order. Free `items`. */
top_k_row_list top_k_rows(const struct top_k *top_k, unsigned int slots);

void amount_add(struct amount *sum, const struct amount *part);
