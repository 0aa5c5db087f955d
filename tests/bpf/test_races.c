#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include <unistd.h>

#include "base/clock.h"
#include "support/rig.h"

#define RULE(more) "rules: {name: r, rate: 1/day, burst: 3" more "}"

static void finish(struct rig *rig)
{
	struct rule_counters counters;

	rig_stop(rig);
	counters = datapath_rule_counters(rig->datapath, 0);
	assert_int_equal(counters.passed.packets, rig->passed);
	assert_int_equal(counters.passed.packets + counters.limited.packets, rig->sent);
	datapath_close(rig->datapath);
}

/* So many sources fill some primary sets, and so race for overflow sets too. */
static void new_keys_on_two_cores_get_one_burst(void **state)
{
	struct rig rig;

	rig_open(&rig, RULE(", max-sources: 60000"), 0);
	rig_start(&rig, 15000);
	rig_wait_for_packets(&rig, 15000 * 12);
	finish(&rig);
	assert_int_equal(rig.passed, 15000 * 3);
}

/* A busy CPU charges such a limit by the cached clock. */
static void fast_keys_on_two_cores_get_their_rate(void **state)
{
	const uint64_t sources = 500, burst = 100, packet_ns = 10 * NS_PER_MS;
	struct rig rig;
	uint64_t start_ns;

	rig_open(&rig, "rules: {name: r, rate: 100/s, burst: 100}", 0);
	start_ns = boot_ns();
	rig_start(&rig, sources);
	rig_wait_for_packets(&rig, 4 * sources * burst);

	finish(&rig);
	assert_in_range(rig.passed, sources * (burst - 1),
			sources * (burst + (boot_ns() - start_ns) / packet_ns));
}

static void drained_keys_stay_drained_through_changes(void **state)
{
	static const char *const policies[] = {
		RULE(", max-sources: 9000"),
		RULE(", max-sources: 9000, overrides: {10.0.0.0/24: {rate: 2/day, burst: 3}}"),
		RULE(", max-sources: 200000, overrides: {10.0.0.0/23: {rate: 3/day, burst: 3}}"),
		RULE(", max-sources: 4000"),
		RULE(""),
	};
	struct rig rig;

	rig_open(&rig, RULE(""), FEATURE_OVERRIDES | FEATURE_RESIZE);
	rig_start(&rig, 1000);
	rig_wait_for_packets(&rig, 10000);
	for (size_t i = 0; i < 4 * ARRAY_SIZE(policies); i++) {
		rig_apply(&rig, policies[i % ARRAY_SIZE(policies)]);
		rig_wait_for_packets(&rig, i % 2 * 4000);
	}
	finish(&rig);
	assert_int_equal(rig.passed, 1000 * 3);
}

/* Keys that are not being refused are evicted all the time, while other cores charge them. */
static void counters_add_up_while_slots_change_hands(void **state)
{
	struct rig rig;

	rig_open(&rig, RULE(", max-sources: 1024"), 0);
	rig_start(&rig, 12000);
	rig_wait_for_packets(&rig, 300000);
	assert_true(datapath_rule_counters(rig.datapath, 0).evictions > 0);
	finish(&rig);
	assert_true(rig.passed >= 12000 * 3 * 99 / 100);
}

/* A key may pass `count` packets in any span of that length. */
struct promise {
	const char *keys;
	uint64_t count;
	uint64_t span_ms;
};

#define HOUR_MS 3600000

static const struct promise slow_promises[] = {
	{"algorithm: sliding-window, rate: 3/day", 3, HOUR_MS},
	{"algorithm: sliding-window, rate: 150B/day", 3, HOUR_MS},
	{"algorithm: sliding-log, rate: 3/day", 3, HOUR_MS},
	{"algorithm: leaky-bucket, rate: 1/day", 1, HOUR_MS},
	{"warm-up: 1h, rate: 3/day", 1, HOUR_MS},
	{"algorithm: connections, limit: 3", 3, HOUR_MS},
};

static void open_promise(struct rig *rig, const struct promise *promise, const char *more,
			 uint64_t features)
{
	AUTO_FREE char *text = memory_format("rules: {name: r, %s%s}", promise->keys, more);

	rig_open(rig, text, features);
}

static void finish_promise(struct rig *rig, const struct promise *promise, uint64_t start_ns)
{
	uint64_t least = promise->count * rig->sources, spans;

	finish(rig);
	spans = (boot_ns() - start_ns) / (promise->span_ms * NS_PER_MS) + 1;
	if (rig->passed > least * spans || rig->passed < least * 9 / 10)
		fail_msg("%s: %" PRIu64 " packets passed from %u sources in %" PRIu64 " spans",
			 promise->keys, rig->passed, rig->sources, spans);
}

static void race(const struct promise *promise, const char *more, uint32_t sources)
{
	struct rig rig;
	uint64_t start_ns;

	open_promise(&rig, promise, more, 0);
	start_ns = boot_ns();
	rig_start(&rig, sources);
	rig_wait_for_packets(&rig, 60000);
	finish_promise(&rig, promise, start_ns);
}

static void every_algorithm_keeps_its_promise_to_new_keys(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(slow_promises); i++)
		race(&slow_promises[i], "", 4000);
}

/* These are fast, so that both cores charge, and windows roll and logs shift meanwhile. */
static void every_algorithm_keeps_its_promise_on_one_hot_word(void **state)
{
	static const struct promise promises[] = {
		{"algorithm: sliding-window, slots: 10, rate: 1000/10ms", 1000, 9},
		{"algorithm: sliding-log, rate: 100/2ms", 100, 2},
		{"algorithm: leaky-bucket, max-delay: 1ms, rate: 100k/s", 1101, 10},
		{"warm-up: 1h, rate: 100k/s", 350, 10},
		{"algorithm: connections, limit: 10000", 10000, HOUR_MS},
	};

	for (size_t i = 0; i < ARRAY_SIZE(promises); i++) {
		race(&promises[i], "", 1);
		race(&promises[i], ", per: total", 1);
	}
}

static void every_algorithm_keeps_its_keys_through_changes(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(slow_promises); i++) {
		const struct promise *promise = &slow_promises[i];
		const char *limit = strrchr(promise->keys, ',') + 2;
		uint64_t start_ns;
		struct rig rig;

		open_promise(&rig, promise, "", FEATURE_OVERRIDES | FEATURE_RESIZE);
		start_ns = boot_ns();
		rig_start(&rig, 1000);
		for (unsigned int change = 0; change < 4; change++) {
			AUTO_FREE char *overrides = memory_format("10.0.0.0/23: {%s}", limit);
			AUTO_FREE char *text = memory_format(
				"rules: {name: r, %s, max-sources: %u, overrides: {%s}}",
				promise->keys, 5000 + change * 2000, change % 2 ? "" : overrides);

			rig_wait_for_packets(&rig, 10000);
			rig_apply(&rig, text);
		}
		finish_promise(&rig, promise, start_ns);
	}
}

/* Both cores want the one lock of the log all the time, and whoever loses must wait, not refuse. */
static void nothing_is_refused_below_a_contended_limit(void **state)
{
	static const char *const limits[] = {
		"algorithm: sliding-log, rate: 100/1ms, per: total",
		"algorithm: sliding-window, rate: 1000000/s, per: total",
		"rate: 1/day, burst: 1000000, per: total",
	};

	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		struct rig rig;

		open_promise(&rig, &(struct promise){limits[i]}, "", 0);
		/*
		 * No core could keep below a log's 100 packets, so the clock is made to run faster.
		 */
		if (!i)
			rig.datapath->config->rules[0].limit.whole <<= 20;
		rig_start(&rig, 1);
		rig_wait_for_packets(&rig, 200000);
		finish(&rig);
		assert_int_equal(rig.passed, rig.sent);
	}
}

/* The cap is asked first and charged last, and the other core often spends it in between. */
static void packet_that_a_cap_refuses_is_charged_to_no_source(void **state)
{
	const uint32_t sources = 2000;
	struct rig rig;

	rig_open(&rig,
		 "rules: [{name: r, rate: 1/day, burst: 3}, {name: cap, per: total, rate: 20000/s, "
		 "burst: 1}]",
		 0);
	rig_start(&rig, sources);
	for (uint64_t start_ns = boot_ns();
	     __atomic_load_n(&rig.passed, __ATOMIC_RELAXED) < sources * 3 * 99 / 100;)
		if (usleep(1000), boot_ns() - start_ns > 60 * NS_PER_SECOND)
			break;
	rig_wait_for_packets(&rig, 100000);
	rig_stop(&rig);
	assert_in_range(rig.passed, sources * 3 * 99 / 100, sources * 3);
	assert_int_equal(datapath_rule_counters(rig.datapath, 1).passed.packets, rig.passed);
	datapath_close(rig.datapath);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_keys_on_two_cores_get_one_burst),
		cmocka_unit_test(fast_keys_on_two_cores_get_their_rate),
		cmocka_unit_test(drained_keys_stay_drained_through_changes),
		cmocka_unit_test(counters_add_up_while_slots_change_hands),
		cmocka_unit_test(every_algorithm_keeps_its_promise_to_new_keys),
		cmocka_unit_test(every_algorithm_keeps_its_promise_on_one_hot_word),
		cmocka_unit_test(every_algorithm_keeps_its_keys_through_changes),
		cmocka_unit_test(nothing_is_refused_below_a_contended_limit),
		cmocka_unit_test(packet_that_a_cap_refuses_is_charged_to_no_source),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
