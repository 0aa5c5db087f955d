/* Seeded numbers for property tests. */
#pragma once

#include <stdint.h>

#include "weir/table.h"

static inline uint64_t random_next(uint64_t *state)
{
	return hash_finish(++*state);
}

static inline uint64_t random_below(uint64_t *state, uint64_t bound)
{
	return (random_next(state) >> 8) % bound;
}
