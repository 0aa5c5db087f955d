/* Estimates a rate from a counter: steady while the traffic is, and quick when that changes. */
#pragma once

#include <stdint.h>

struct demand_sample {
	double amount;
	double seconds;
};

/* All zeroes has seen nothing. */
struct demand {
	uint64_t counter;
	uint64_t read_ns;
	uint64_t grew_ns;
	struct demand_sample past; /* a moving average, with exponential decay */
	struct demand_sample
		run; /* the latest readings that were all above the estimate, or all below */
};

/* Adds a reading of the counter. `packet` is a typical packet's size, in the counter's unit. */
void demand_observe(struct demand *demand, uint64_t counter, double packet, uint64_t now_ns);

/* The estimated rate, in the counter's unit per second. */
double demand_rate(const struct demand *demand);
