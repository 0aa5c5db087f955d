/* Carries stored times from the boot in which they were written to this one. */
#pragma once

#include "state/record.h"

/* Both clocks at one moment, and which boot it was in. */
struct clock_anchor {
	char boot_id[40];
	uint64_t boot_ns;
	uint64_t utc_ns;
};

extern const struct stored_field anchor_fields[];

struct clock_anchor anchor_now(void);

bool anchor_is_same_boot(const struct clock_anchor *then, const struct clock_anchor *now);

/* UTC counts only if the boots differ. */
uint64_t anchor_passed_ns(const struct clock_anchor *then, const struct clock_anchor *now);

/* A time on the boot clock of `then`, on that of `now`. */
uint64_t anchor_translate(const struct clock_anchor *then, const struct clock_anchor *now,
			  uint64_t time_ns);
