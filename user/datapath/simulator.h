/* Runs frames through the real BPF programs, attached to nothing, on the caller's clock. */
#pragma once

#include "datapath/datapath.h"

struct simulator;

struct simulated_frame {
	const void *data; /* Ethernet */
	size_t captured;  /* bytes at `data`; the rest reads as zeroes */
	size_t length;	  /* on the wire */
	uint64_t utc_ns;  /* never less than that of the frame before */
	enum direction direction;
};

/* Needs privilege to load BPF. The hash seed is fixed, so equal input gives equal verdicts. */
int simulator_open(const struct policy *policy, const struct runtime_entries *runtime,
		   struct simulator **simulator, struct error *err);

/* What was to be done with the last frame, besides passing or dropping it. */
struct effects simulator_effects(const struct simulator *simulator);

int simulator_judge(struct simulator *simulator, const struct simulated_frame *frame, bool *passed,
		    struct error *err);

/* For its counters; the simulator owns it. */
struct datapath *simulator_datapath(const struct simulator *simulator);

/* Takes NULL too. */
void simulator_close(struct simulator *simulator);
