/* The limit for each source holds every source, however little memory follows them. */
#include "unit/support/check.h"

#include <sys/param.h>

#include "suggest/traffic_stats.h"

#define SOURCES 3000
#define PACKETS 40000

struct arrival {
	uint64_t source;
	uint64_t time_ns;
};

/* A few sources send half of the packets, and some gaps are 0. */
static struct arrival next_arrival(uint64_t *seed, struct arrival last, uint64_t gap_ns)
{
	return (struct arrival){random_below(seed, random_below(seed, 2) ? SOURCES : 30),
				last.time_ns + random_below(seed, 3) * gap_ns};
}

static struct sizing size_for(uint64_t seed, uint64_t gap_ns, size_t spare_bytes, bool *crowded)
{
	struct traffic_stats stats = {0};
	struct arrival arrival = {0};
	struct sizing sizing;

	for (int i = 0; i < PACKETS; i++) {
		arrival = next_arrival(&seed, arrival, gap_ns);
		traffic_stats_add_source(
			&stats,
			&(struct packet){.tuple.source.high = arrival.source << 32, .segments = 1},
			arrival.time_ns, &spare_bytes);
	}
	sizing = envelope_size(&stats.each_source, arrival.time_ns, 0);
	*crowded = stats.crowded;
	traffic_stats_clear(&stats, &spare_bytes);
	return sizing;
}

/* The least burst at that rate, by a bucket for each source. */
static double deepest_bucket(uint64_t seed, uint64_t gap_ns, struct sizing sizing)
{
	double per_ns = (double)sizing.rate / SECOND_NS / (sizing.period == PERIOD_MINUTE ? 60 : 1);
	double levels[SOURCES] = {0}, deepest = 0;
	uint64_t times_ns[SOURCES] = {0};
	struct arrival arrival = {0};

	for (int i = 0; i < PACKETS; i++) {
		arrival = next_arrival(&seed, arrival, gap_ns);
		double *level = &levels[arrival.source];

		*level = MAX(*level - per_ns * (double)(arrival.time_ns - times_ns[arrival.source]),
			     0) +
			 1;
		times_ns[arrival.source] = arrival.time_ns;
		deepest = MAX(deepest, *level);
	}
	return deepest;
}

static void every_source_fits_with_any_memory(void **state)
{
	static const struct {
		uint64_t gap_ns;
		size_t spare_bytes;
		bool crowded;
	} cases[] = {
		{1000, 64 << 20, false}, {1000, 0, true},
		{1000, 100000, true},	 {1000000, 64 << 20, false},
		{1000000, 0, true},	 {1000000, 100000, true},
		{SECOND_NS, 0, true},	 {SECOND_NS, 64 << 20, false},
	};

	for (uint64_t i = 0; i < ARRAY_SIZE(cases); i++) {
		bool crowded;
		struct sizing sizing = size_for(i, cases[i].gap_ns, cases[i].spare_bytes, &crowded);
		double deepest = deepest_bucket(i, cases[i].gap_ns, sizing);

		assert_int_equal(crowded, cases[i].crowded);
		assert_true(deepest <= (double)sizing.needed_burst + 1e-6);
		assert_true(sizing.burst > sizing.needed_burst);
		assert_true(crowded || (double)sizing.needed_burst <= 2 * deepest);
	}
}

static void numbers_round_up(void **state)
{
	static const double cases[][2] = {{1.43, 2}, {10, 10}, {10.1, 12}, {91, 100}, {1429, 1500}};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_int_equal(round_number(cases[i][0]), cases[i][1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_source_fits_with_any_memory),
		cmocka_unit_test(numbers_round_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
