#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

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

/* So many sources fill some homes, and so race for spill sets too. */
static void new_keys_on_two_cores_get_one_burst(void **state)
{
	struct rig rig;

	rig_open(&rig, RULE(", max-sources: 60000"), 0);
	rig_start(&rig, 15000);
	rig_wait_for_packets(&rig, 15000 * 12);
	finish(&rig);
	assert_int_equal(rig.passed, 15000 * 3);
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

	rig_open(&rig, RULE(""), FEATURE_OVERRIDES | FEATURE_MOVING);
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

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(new_keys_on_two_cores_get_one_burst),
		cmocka_unit_test(drained_keys_stay_drained_through_changes),
		cmocka_unit_test(counters_add_up_while_slots_change_hands),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
