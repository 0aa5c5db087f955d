/* The estimate of a rate from a counter. */
#include "unit/support/check.h"

#include <math.h>

#include "fleet/limits/demand.h"

#define STEP_NS (SECOND_NS / 10)

struct sender {
	struct demand demand;
	double sent;
	uint64_t now_ns;
};

static double send_for(struct sender *sender, double rate, int steps, double packet)
{
	for (int i = 0; i < steps; i++) {
		sender->sent += rate / 10;
		sender->now_ns += STEP_NS;
		demand_observe(&sender->demand, (uint64_t)(floor(sender->sent / packet) * packet),
			       packet, sender->now_ns);
	}
	return demand_rate(&sender->demand);
}

static void estimate_follows_a_change(void **state)
{
	static const struct {
		double before, after, packet;
		int steps;
	} cases[] = {
		{0, 1000, 1, 1}, {1000, 5000, 1, 1},   {5000, 1000, 1, 3},
		{1000, 0, 1, 3}, {1000, 1050, 1, 60},  {3, 3, 1, 60},
		{2, 0, 1, 25},	 {1e6, 4e10, 1500, 1}, {4e10, 1e6, 1500, 3},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct sender sender = {.sent = 1e12};
		double rate;

		send_for(&sender, cases[i].before, 50, cases[i].packet);
		rate = send_for(&sender, cases[i].after, cases[i].steps, cases[i].packet);
		if (fabs(rate - cases[i].after) >
		    cases[i].after * (cases[i].after < 10 ? 0.2 : 0.02))
			fail_msg("from %g to %g a second: %g", cases[i].before, cases[i].after,
				 rate);
	}
}

static void random_arrivals_give_a_steady_estimate(void **state)
{
	struct sender sender = {0};
	uint64_t seed = 1;

	send_for(&sender, 1000, 30, 1);
	for (int step = 0; step < 300; step++) {
		int packets = 0;

		for (int i = 0; i < 1000; i++)
			packets += !random_below(&seed, 10);
		assert_in_range(send_for(&sender, packets * 10, 1, 1), 900, 1100);
	}
}

static void odd_readings_are_no_flood(void **state)
{
	struct sender sender = {.sent = 1e12};

	assert_true(send_for(&sender, 1000, 1, 1) == 0);
	send_for(&sender, 1000, 30, 1);
	demand_observe(&sender.demand, (uint64_t)sender.sent + 50, 1, sender.now_ns + 1);
	assert_in_range(demand_rate(&sender.demand), 990, 1010);
	assert_in_range(send_for(&sender, -10, 1, 1), 900, 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(estimate_follows_a_change),
		cmocka_unit_test(random_arrivals_give_a_steady_estimate),
		cmocka_unit_test(odd_readings_are_no_flood),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
