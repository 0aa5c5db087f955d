/*
 * Finds a pattern that much of a flood fits, and little of the usual traffic. Needs no kernel or
 * clock.
 *
 * A pattern grows round one sampled packet, from everything to ever less:
 *
 * 1. It takes on each field that nearly all the packets in it share. That loses none of the flood,
 *    and spares real traffic, even of kinds that have not been seen.
 * 2. While usual traffic still fits, it takes on the one field that best trades flood for that, and
 *    goes back to 1.
 *
 * Of the patterns round a few packets, the best wins. It must be clearly more common now than
 * usual.
 */
#pragma once

#include "detect/baseline.h"

struct weighted_print {
	union fingerprint print;
	double weight; /* what it stands for, in the rule's unit */
};

/* So little of the usual traffic fits that a narrower pattern would gain nothing. */
#define HARMLESS_SHARE 0.002

/*
 * False if nothing sets any part of the samples apart. They are in order of time, either way round.
 * `random` is the state of a generator.
 */
bool pattern_search(const struct weighted_print *samples, size_t count, const struct usual *usual,
		    uint64_t *random, struct pattern *found);

static inline uint64_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005ull + 1442695040888963407ull;
	return *state >> 24;
}
