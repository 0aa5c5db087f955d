#include "base/progress.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define INTERVAL_MS 100
#define ERASE_LINE  "\r\033[K"

static uint64_t now_ms(void)
{
	return clock_ns(CLOCK_MONOTONIC_COARSE) / NS_PER_MS;
}

struct progress progress_start(const char *unit)
{
	uint64_t now = now_ms();

	return (struct progress){
		.unit = unit,
		.enabled = isatty(STDERR_FILENO),
		.started_ms = now,
		.due_ms = now + INTERVAL_MS,
	};
}

bool progress_due(const struct progress *progress)
{
	return progress->enabled && now_ms() >= progress->due_ms;
}

void progress_draw(struct progress *progress, uint64_t count, double fraction)
{
	uint64_t now = now_ms();
	double elapsed_s = (double)(now - progress->started_ms) / 1000;

	fprintf(stderr, ERASE_LINE "%" PRIu64 " %s", count, progress->unit);
	if (fraction > 0 && fraction <= 1)
		fprintf(stderr, ", %.0f%%, %.0f s left", fraction * 100,
			elapsed_s * (1 - fraction) / fraction);
	progress->drawn = true;
	progress->due_ms = now + INTERVAL_MS;
}

void progress_update(void *progress, uint64_t count, double fraction)
{
	if (progress_due(progress))
		progress_draw(progress, count, fraction);
}

void progress_finish(struct progress *progress)
{
	if (progress->drawn)
		fputs(ERASE_LINE, stderr);
	progress->drawn = false;
}
