#include "detect/baseline.h"

#include <stdlib.h>
#include <sys/param.h>

/* At 200 samples a second, the last six hours or so count. */
#define MOST_OFFERED (200ull * 6 * 3600)

/* A time counts as busy from this many times the rate of the quietest quarter. */
#define BUSY_FACTOR 1.5

void baseline_offer(struct baseline *baseline, const struct usual_packet *packet, uint64_t random)
{
	uint64_t index;

	baseline->offered = MIN(baseline->offered + 1, MOST_OFFERED);
	if (baseline->packets.count < BASELINE_PACKETS)
		*vector_add(&baseline->packets) = *packet;
	else if ((index = random % baseline->offered) < BASELINE_PACKETS)
		baseline->packets.items[index] = *packet;
}

static int compare_numbers(const void *a, const void *b)
{
	uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;

	return (first > second) - (first < second);
}

struct usual baseline_usual(const struct baseline *baseline)
{
	size_t count = baseline->packets.count, quartile = count / 4;
	AUTO_FREE uint64_t *numbers = memory_zeroed(count, sizeof(*numbers));
	struct usual usual = {0};
	double most;

	for (size_t i = 0; i < count; i++)
		numbers[i] = baseline->packets.items[i].rate;
	qsort(numbers, count, sizeof(*numbers), compare_numbers);
	most = BUSY_FACTOR * (double)numbers[quartile];
	for (size_t i = 0; i < count; i++) {
		const struct usual_packet *packet = &baseline->packets.items[i];

		if ((double)packet->rate > most)
			continue;
		numbers[usual.prints.count] = packet->print.source;
		*vector_add(&usual.prints) = packet->print;
	}
	qsort(numbers, usual.prints.count, sizeof(*numbers), compare_numbers);
	for (size_t i = 0; i < usual.prints.count; i++)
		usual.sources += !i || numbers[i] != numbers[i - 1];
	return usual;
}

/* The prior weighs as much as one source. */
double usual_share(const struct usual *usual, size_t hits, const struct pattern *pattern)
{
	double sources = (double)usual->sources;

	return ((double)hits / (double)MAX(usual->prints.count, 1) * sources +
		pattern_prior(pattern)) /
	       (sources + 1);
}

double usual_share_of(const struct usual *usual, const struct pattern *pattern)
{
	struct signature signature = pattern_signature(pattern);
	size_t hits = 0;

	for (size_t i = 0; i < usual->prints.count; i++)
		hits += signature_fits(&signature, &usual->prints.items[i]);
	return usual_share(usual, hits, pattern);
}
