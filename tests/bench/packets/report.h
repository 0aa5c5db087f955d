/* What all rows share: the loads, the options, and the file of figures. */
#pragma once

#include <stdio.h>

#include "harness.h"

#define LOAD_COUNT 3

extern const struct named_load {
	const char *name;
	uint32_t sources;
} loads[LOAD_COUNT];

struct options {
	const char *rivals_path;
	const char *only; /* a part of the names of the rows to measure */
	FILE *figures;	  /* may be NULL */
};

void report_figures(const struct options *options, const char *row, int cores,
		    const struct figures of[2]);
