/*
 * The kernel's token bucket, on a cached clock that lags by any amount that it may, against an
 * exact one in plain arithmetic.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/param.h>

#include <cmocka.h>

#include "../../bpf/support/random.h"
#include "algo/token_bucket.h"
#include "base/clock.h"
#include "datapath/compile/limit.h"

#define SEEDS	3000
#define PACKETS 2000
#define PACKET	(1ull << PACKET_SHIFT)

struct world {
	uint64_t random;
	struct limit limit;
	uint64_t interval_ns; /* of one packet */
	uint64_t most_lag_ns;
	uint64_t exact_one_in; /* packets, for which the clock is read anyway */

	uint64_t now_ns;
	uint64_t cached_ns;
	__u64 tat;
	uint64_t true_tat; /* of the packets that passed, at the times when they came */
	uint64_t estimates;
};

static struct world world_of(uint64_t seed)
{
	static const uint64_t rates[] = {1, 10, 100, 130, 250, 1000, 5000, 100000, 3000000};
	static const uint64_t bursts[] = {1, 2, 5, 99, 100, 101, 1000, 100000};
	static const struct rule rule = {.algorithm = ALGORITHM_TOKEN_BUCKET};
	struct world world = {.random = seed << 32, .now_ns = NS_PER_DAY, .cached_ns = NS_PER_DAY};
	struct allowance allowance = {
		{.count = rates[random_below(&world.random, ARRAY_SIZE(rates))],
		 .period_ns = NS_PER_SECOND},
		bursts[random_below(&world.random, ARRAY_SIZE(bursts))],
		&rule};

	world.limit = limit_plan(&allowance, NULL, (struct moment){1, 1});
	world.tat = world.true_tat = token_clock(&world.limit, world.now_ns);
	world.interval_ns = NS_PER_SECOND / allowance.rate.count;
	world.most_lag_ns = (1ull << world.limit.lag_shift) >> random_below(&world.random, 3) * 4;
	world.exact_one_in = 1ull << random_below(&world.random, 12);
	return world;
}

/* A reading may have been published at any time since the last packet, and must be in time. */
static void advance(struct world *world, uint64_t step_ns)
{
	world->now_ns += step_ns;
	if (world->now_ns - world->cached_ns >= world->most_lag_ns ||
	    !random_below(&world->random, 3))
		world->cached_ns =
			world->now_ns -
			random_below(&world->random, MIN(step_ns + 1, world->most_lag_ns));
}

static uint64_t true_debt(const struct world *world)
{
	return tat_ahead(world->true_tat, token_clock(&world->limit, world->now_ns));
}

static bool passes(struct world *world)
{
	struct request req = {.limit = &world->limit, .cost = PACKET, .seen = world->tat};
	enum take_outcome outcome = OUTCOME_NEEDS_CLOCK;

	req.now_ns = world->cached_ns;
	req.now_tokens = token_clock(req.limit, req.now_ns);
	if (random_below(&world->random, world->exact_one_in))
		outcome = token_bucket_take_cached(&req);
	if (outcome == OUTCOME_NEEDS_CLOCK) {
		req.now_tokens = token_clock(req.limit, world->now_ns);
		outcome = token_bucket_take(&req);
	}
	if (outcome == OUTCOME_REFUSED) {
		world->tat |= TAT_REFUSED;
		return false;
	}
	world->tat = req.next;
	world->estimates += !!(req.next & TAT_ESTIMATED);
	world->true_tat = token_clock(req.limit, world->now_ns) + true_debt(world) + PACKET;
	return true;
}

/* Runs of packets at once, near the rate, and far apart. */
static uint64_t random_gap_ns(struct world *world, int packet)
{
	static const uint64_t hundredths[] = {0, 10, 100, 200, 220, 2000};
	uint64_t of_run = (uint64_t)packet / 150 + (world->random >> 32 << 8);

	return random_below(
		&world->random,
		1 + world->interval_ns * hundredths[random_below(&of_run, ARRAY_SIZE(hundredths))] /
				100);
}

static void no_key_gets_more_than_its_bound(void **state)
{
	uint64_t estimates = 0, refused = 0;

	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct world world = world_of(seed);

		for (int i = 0; i < PACKETS; i++) {
			advance(&world, random_gap_ns(&world, i));
			refused += !passes(&world);
			if (true_debt(&world) > world.limit.burst)
				fail_msg("seed %lu, packet %d: over by %g packets", seed, i,
					 (double)(true_debt(&world) - world.limit.burst) / PACKET);
		}
		estimates += world.estimates;
	}
	assert_true(estimates > SEEDS * PACKETS / 50 && refused > SEEDS * PACKETS / 50);
}

static void sender_that_leaves_a_hundredth_of_its_burst_is_never_refused(void **state)
{
	for (uint64_t seed = 0; seed < SEEDS; seed++) {
		struct world world = world_of(seed);
		uint64_t spare = world.limit.flags & LIMIT_ESTIMATES
					 ? MIN(PACKET, world.limit.burst / 100)
					 : 0;

		for (int i = 0; i < PACKETS; i++) {
			advance(&world, random_gap_ns(&world, i));
			if (true_debt(&world) + PACKET + spare <= world.limit.burst &&
			    !passes(&world))
				fail_msg("seed %lu, packet %d", seed, i);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_key_gets_more_than_its_bound),
		cmocka_unit_test(sender_that_leaves_a_hundredth_of_its_burst_is_never_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
