/* Carries stored times from the boot in which they were written to this one. */
#pragma once

#include <stdint.h>

/* Both clocks at one moment, and which boot it was in. */
struct stamp {
	char boot_id[40];
	uint64_t boot_ns;
	uint64_t utc_ns;
};

struct stamp stamp_now(void);

/* UTC counts only if the boots differ. */
uint64_t stamp_passed_ns(const struct stamp *then, const struct stamp *now);

/* A time on the boot clock of `then`, on that of `now`. */
uint64_t stamp_translate(const struct stamp *then, const struct stamp *now, uint64_t time_ns);
