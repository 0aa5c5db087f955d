/* Numbers as people read them. */
#pragma once

#include <jansson.h>
#include <stdint.h>

struct figure {
	char text[32];
};

/* "1,234,567" */
struct figure figure_count(uint64_t count);

/* "1.2 MB" */
struct figure figure_bytes(uint64_t bytes);

/* "45s", "9m 58s", "2d 3h" */
struct figure figure_seconds(uint64_t seconds);

/* "0.5", "120", "1.2M" */
struct figure figure_rate(double rate);

/* Of something with "expires_in". */
struct figure figure_time_left(const json_t *entry);
