/* When a rule's counters open and end an incident. */
#include "unit/support/check.h"

#include "daemon/incidents/trigger.h"

#define TICK_MS	     100
#define PACKET_BYTES 100

/* Pulses of `on_ms` in each `period_ms`, from the second second until `until_ms`. */
struct traffic {
	uint64_t limited_pps, passed_pps, on_ms, period_ms, until_ms;
};

struct run {
	struct trigger trigger;
	struct rule_counters counters;
	uint64_t now_ms, opened, ended, opened_ms;
};

static void step(struct run *run, uint64_t limited, uint64_t passed, bool drops)
{
	enum trigger_change change;

	run->now_ms += TICK_MS;
	run->counters.limited.packets += limited;
	run->counters.limited.bytes += limited * PACKET_BYTES;
	run->counters.passed.packets += passed;
	run->counters.passed.bytes += passed * PACKET_BYTES;
	change = trigger_step(&run->trigger, &run->counters, drops, run->now_ms * NS_PER_MS);
	run->ended += change == TRIGGER_ENDED;
	if (change == TRIGGER_OPENED && !run->opened++)
		run->opened_ms = run->now_ms;
}

static struct run play(struct traffic traffic)
{
	struct run run = {0};

	while (run.now_ms < 1000)
		step(&run, 0, 0, true);
	for (uint64_t ms = 0; ms < traffic.until_ms + 31000; ms += TICK_MS) {
		bool is_on = ms < traffic.until_ms && ms % traffic.period_ms < traffic.on_ms;

		step(&run, is_on ? traffic.limited_pps * TICK_MS / 1000 : 0,
		     is_on ? traffic.passed_pps * TICK_MS / 1000 : 0, true);
	}
	return run;
}

static void only_heavy_limiting_that_lasts_is_an_incident(void **state)
{
	static const struct {
		const char *name;
		struct traffic traffic;
		uint64_t incidents;
	} cases[] = {
		{"a flood", {100000, 1000, 1000, 1000, 10000}, 1},
		{"a small flood on a small limit", {120, 10, 1000, 1000, 10000}, 1},
		{"a flood beside much more real traffic", {1000, 900000, 1000, 1000, 10000}, 1},
		{"a burst of one second", {1000000, 0, 1000, 1000, 1000}, 0},
		{"short pulses", {50000, 0, 200, 5000, 120000}, 1},
		{"pulses 25 s apart", {50000, 0, 3000, 28000, 120000}, 1},
		{"floods 40 s apart", {50000, 0, 3000, 43000, 120000}, 3},
		{"one fast client", {20, 100, 1000, 1000, 600000}, 0},
		{"a client that sends in clumps", {1500, 100, 100, 5000, 600000}, 0},
		{"a little of a busy host's traffic", {500, 100000, 1000, 1000, 600000}, 0},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct run run = play(cases[i].traffic);

		if (run.opened != cases[i].incidents || run.ended != run.opened)
			fail_msg("%s: %d opened, %d ended", cases[i].name, (int)run.opened,
				 (int)run.ended);
		assert_false(trigger_is_busy(&run.trigger, run.now_ms * NS_PER_MS));
	}
}

static void episode_has_the_floods_times_counts_and_peak(void **state)
{
	struct run run = play((struct traffic){9000, 1000, 1000, 1000, 5000});
	const struct episode *episode = &run.trigger.episode;

	assert_int_equal(run.opened_ms, 2200);
	assert_int_equal(episode->start_ns, 1000 * NS_PER_MS);
	assert_int_equal(episode->last.at_ns, 6000 * NS_PER_MS);
	assert_int_equal(episode->last.dropped - episode->before.dropped, 45000);
	assert_float_equal(episode->peak_pps, 10000, 0.01);
	assert_float_equal(episode->peak_bps, 10000 * 8 * PACKET_BYTES, 1);
}

static void counts_outlast_a_reset_and_leave_out_what_was_not_dropped(void **state)
{
	struct run run = {.counters.limited.packets = 777777}; /* from an earlier controller */

	step(&run, 0, 0, true);
	for (int tick = 0; tick < 30; tick++) {
		if (tick == 15)
			run.counters = (struct rule_counters){0};
		step(&run, 1000, 0, tick < 20);
	}
	assert_int_equal(run.opened, 1);
	assert_int_equal(run.trigger.episode.last.limited.packets, 30000);
	assert_int_equal(run.trigger.episode.last.dropped, 20000);
}

static void burst_during_a_stall_of_the_controller_is_no_incident(void **state)
{
	struct run run = {0};

	step(&run, 0, 0, true);
	run.now_ms += 5000;
	step(&run, 100000, 0, true);
	assert_true(trigger_has_episode(&run.trigger));
	assert_int_equal(run.opened, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_heavy_limiting_that_lasts_is_an_incident),
		cmocka_unit_test(episode_has_the_floods_times_counts_and_peak),
		cmocka_unit_test(counts_outlast_a_reset_and_leave_out_what_was_not_dropped),
		cmocka_unit_test(burst_during_a_stall_of_the_controller_is_no_incident),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
