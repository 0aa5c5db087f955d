/* One line of progress on standard error, drawn only for a terminal and only when work is slow. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define PROGRESS_UNKNOWN (-1.0)

/* All zeroes is one that never draws. */
struct progress {
	const char *unit;
	bool enabled;
	bool drawn;
	uint64_t started_ms;
	uint64_t due_ms;
};

/* `unit` is what is being counted, such as "packets". It must outlive the result. */
struct progress progress_start(const char *unit);

/* Whether it is time to call progress_draw(). Cheap enough to ask for every item. */
bool progress_due(const struct progress *progress);

/* `fraction` runs from 0 to 1, or is PROGRESS_UNKNOWN. */
void progress_draw(struct progress *progress, uint64_t count, double fraction);

/* Draws if it is time to. A callback for work that reports to a `struct progress`. */
void progress_update(void *progress, uint64_t count, double fraction);

/* Erases the line. Fits CLEANUP(). */
void progress_finish(struct progress *progress);
