/* Counts, sizes, durations and rates as people write them. All arithmetic is exact. */
#pragma once

#include <stdint.h>

#include "policy/policy.h"

struct unit_text {
	char text[96];
};

/* A whole number from `least` to `most`: "65536", "64k", "1.5M". */
int count_parse(const char *text, uint64_t least, uint64_t most, uint64_t *count,
		struct error *err);

/* A whole number of packets ("100", "5k") or of bytes ("64KB", "1MiB", "32kbit"). */
int size_parse(const char *text, enum rate_unit *unit, uint64_t *size, struct error *err);

/* "250ms", "10s", "1.5 hours". */
int duration_parse(const char *text, uint64_t *duration_ns, struct error *err);

/* "1000/s", "10kpps", "100/10s", "0.5/s", "40.96gbit", "5GiB/day", "0". */
int rate_parse(const char *text, struct rate *rate, struct error *err);

/* Each gives text that its parser reads back to the same value. */
struct unit_text size_format(enum rate_unit unit, uint64_t size);
struct unit_text duration_format(uint64_t duration_ns);
struct unit_text rate_format(const struct rate *rate);

/* One period's worth, and at least 1 unless the rate is 0. */
uint64_t rate_default_burst(const struct rate *rate);

/* Whether they are the same count in the same period, in bits or in bytes. */
bool rate_equal(const struct rate *a, const struct rate *b);
