/* Whole policies against LRU limiters: kinds that people write, every recipe, and random ones. */
#pragma once

#include "report.h"

/*
 * On one core, at XDP and at tc, against the one-rule baseline. Ends with the worst of each kind.
 */
void measure_policies(const struct options *options);

/* With sources of their own against one core, and sharing all against an LRU for the same rules. */
void measure_two_cores(const struct options *options);
