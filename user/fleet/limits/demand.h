/* Estimates a rate from a counter: steady while the traffic is, and quick when that changes. */
#pragma once

#include <stdint.h>

struct tally {
	double amount;
	double seconds;
};

/* All zeroes has seen nothing. */
struct demand {
	uint64_t counter;
	uint64_t read_ns;
	uint64_t grew_ns;
	struct tally past; /* fades */
	struct tally run;  /* the latest readings that were all above the estimate, or all below */
};

/* `packet` is the size of a typical one in the counter's unit. */
void demand_observe(struct demand *demand, uint64_t counter, double packet, uint64_t now_ns);

/* In the counter's unit a second. */
double demand_rate(const struct demand *demand);
