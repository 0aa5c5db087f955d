/* Turns a rate into the struct limit of weir/limit.h. Needs no kernel. */
#pragma once

#include "algo/algorithm.h"

/*
 * With a `previous` limit the token clock goes on from where that one stands, so every key keeps
 * what it has used. If the allowance differs, the result needs trimming.
 */
struct limit limit_plan(const struct allowance *allowance, const struct limit *previous,
			struct moment now);

/* How often idle keys must be moved up, so that the token clock cannot wrap around to them. */
uint64_t limit_sweep_period_ns(const struct limit *limit);

/* Call when no key owes more than the burst any longer. */
void limit_mark_trimmed(struct limit *limit);

/* UTC has stepped, and limit_plan() would move the edges of this limit's windows. */
bool limit_is_misaligned(const struct limit *limit, struct moment now);

/* Slows an even token clock, and shrinks its bucket, to parts from 0 to 1 of what they were. */
void limit_scale(struct limit *limit, double rate_part, double burst_part);
