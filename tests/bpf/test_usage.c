/* What a key has used, as the controller reads it, and as it raises it for a fleet. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>

#include "algo/warm_up.h"
#include "base/clock.h"
#include "datapath/inspect/usage.h"
#include "datapath/maps/maintenance.h"
#include "datapath/simulator.h"
#include "support/random.h"
#include "support/rig.h"

#define START_NS  (1700000000 * NS_PER_SECOND)
#define MINUTE_NS (60 * NS_PER_SECOND)
#define STEPS	  10

/* A datapath alone never connects. */
#define FLEET_RULE(keys) "redis: redis://localhost\nrules: {name: r, scope: fleet, " keys "}"

static struct key_usage read_at(const struct datapath *datapath, uint64_t hash, uint64_t now_ns)
{
	const struct rule_config *rule = datapath_rule_at(datapath, 0);
	CLEANUP(rule_view_close) struct rule_view view = {0};
	struct error err;
	ssize_t slot;

	if (rule_view_open(&datapath->maps, rule, &view, &err))
		fail_msg("%s", err.text);
	slot = rule->key_parts ? table_search(&view.sets, &rule->tables.table, hash) : 0;
	return slot < 0 ? usage_outlook(&view, slot, 0, now_ns)
			: usage_read(&view, (size_t)slot, now_ns);
}

static bool passes(struct simulator *simulator, uint64_t now_ns)
{
	static uint32_t calls;

	return rig_passes(simulator, 7, calls++, now_ns);
}

static void check_readings(const char *keys, struct simulator *simulator)
{
	const struct datapath *datapath = simulator_datapath(simulator);
	uint64_t now_ns = START_NS, seed = 1;

	assert_true(passes(simulator, now_ns));
	for (int round = 0; round < 100; round++) {
		struct key_usage usage;
		int packets = 0;

		now_ns += random_below(&seed, 3000) * NS_PER_MS;
		passes(simulator, now_ns);
		now_ns += random_below(&seed, 700) * NS_PER_MS;
		usage = read_at(datapath, 0, now_ns);
		while (passes(simulator, now_ns))
			packets++;
		if (strstr(keys, "warm-up")
			    ? packets > MAX(usage.remaining + 0.01, 0) ||
				      (!packets && usage.remaining > 1)
			    : packets != MAX(floor(usage.remaining) + !!strstr(keys, "leaky"), 0))
			fail_msg("%s: %g remained, and %d passed", keys, usage.remaining, packets);

		usage = read_at(datapath, 0, now_ns);
		assert_true(read_at(datapath, 0, now_ns + usage.reset_after_ns - 1000).used > 0);
		assert_true(read_at(datapath, 0, now_ns + usage.reset_after_ns + 1).used == 0);
		now_ns += usage.retry_after_ns;
		if (usage.retry_after_ns > 1000 && passes(simulator, now_ns - 1000))
			fail_msg("%s: a packet passed before its time", keys);
		if (!passes(simulator, ++now_ns))
			fail_msg("%s: a packet was refused after its time", keys);
	}
}

static void reading_foretells_what_the_kernel_does(void **state)
{
	static const char *const rules[] = {
		"rate: 3/s, burst: 7",
		"rate: 3/s, burst: 7, warm-up: 5s",
		"rate: 7/2s, algorithm: fixed-window",
		"rate: 7/5s, algorithm: sliding-window",
		"rate: 7/5s, algorithm: sliding-window, slots: 2",
		"rate: 7/5s, algorithm: sliding-log",
		"rate: 3/s, algorithm: leaky-bucket, max-delay: 2s",
		"limit: 7, algorithm: connections",
	};

	rig_need_root();
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		AUTO_FREE char *text = memory_format("rules: {name: r, per: total, %s}", rules[i]);
		CLEANUP(policy_free) struct policy policy = {0};
		struct simulator *simulator = NULL;
		struct error err;

		if (policy_parse(text, strlen(text), "test", &policy, &err) ||
		    simulator_open(&policy, &(struct runtime_entries){0}, &simulator, &err))
			fail_msg("%s", err.text);
		check_readings(rules[i], simulator);
		simulator_close(simulator);
	}
}

static void raise_key(struct datapath *datapath, struct job_debt debt)
{
	struct error err;

	if (maintenance_raise_debts(datapath, &debt, 1, &err))
		fail_msg("%s", err.text);
}

/* Times lie an hour apart, and are counted from the start of a slot, where there are any. */
static void check_raises(struct datapath *datapath, uint64_t *seed)
{
	const struct limit *limit = &datapath_rule_at(datapath, 0)->limit;
	uint64_t hash = random_next(seed), start_ns = boot_ns(), wanted[STEPS + 1] = {0};

	if (limit->window_ns)
		start_ns -= (start_ns - limit->since_ns) % limit->window_ns;
	for (int i = 0; i < 6; i++) {
		uint64_t amount = 1 + random_below(seed, 20), hours = random_below(seed, STEPS + 1);

		raise_key(datapath, (struct job_debt){hash, amount << COUNT_SHIFT,
						      start_ns + hours * 60 * MINUTE_NS});
		for (uint64_t hour = 0; hour <= STEPS; hour++) {
			wanted[hour] = MAX(wanted[hour], hour < hours ? amount : 0);
			assert_int_equal(
				read_at(datapath, hash, start_ns + (hour * 60 + 59) * MINUTE_NS)
					.used,
				wanted[hour]);
		}
	}
}

static void raised_key_holds_the_most_that_it_was_told(void **state)
{
	static const char *const policies[] = {
		FLEET_RULE("rate: 20/10h, algorithm: sliding-window"),
		FLEET_RULE("rate: 20/10h, algorithm: sliding-log"),
	};
	struct rig rig = {0};
	struct error err;
	uint64_t seed = 1;

	rig_need_root();
	if (datapath_open(NULL, &rig.datapath, &err))
		fail_msg("%s", err.text);
	for (size_t i = 0; i < ARRAY_SIZE(policies); i++) {
		rig_apply(&rig, policies[i]);
		for (int key = 0; key < 30; key++)
			check_raises(rig.datapath, &seed);
	}

	rig_apply(&rig, FLEET_RULE("rate: 1/hour, burst: 101, warm-up: 10h"));
	assert_int_equal(round(read_at(rig.datapath, 1, boot_ns()).remaining), 1);
	raise_key(rig.datapath, (struct job_debt){1, 30ull << PACKET_SHIFT, .warmth = WARM});
	raise_key(rig.datapath, (struct job_debt){1, 40ull << PACKET_SHIFT, .warmth = 1});
	assert_int_equal(round(read_at(rig.datapath, 1, boot_ns()).remaining), 61);
	datapath_close(rig.datapath);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(reading_foretells_what_the_kernel_does),
		cmocka_unit_test(raised_key_holds_the_most_that_it_was_told),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
