/* Counters that are moved to just before a wrap, and windows under a wall clock that steps. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/clock.h"
#include "daemon/control/report.h"
#include "datapath/maps/ban_table.h"
#include "datapath/maps/tables.h"
#include "datapath/simulator.h"
#include "state/change.h"
#include "state/timed.h"
#include "support/random.h"
#include "support/rig.h"
#include "weir/timestamp.h"

#define HOUR_NS (3600 * NS_PER_SECOND)
#define DAY_NS	(24 * HOUR_NS)
#define BURST	10
#define PACKETS 15
#define POLICY	"rules: {name: r, rate: 1/day, burst: 10, max-sources: 1024}"

static int passed_from(const struct rig *rig, uint32_t source)
{
	uint8_t frame[RIG_FRAME_BYTES];
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame));
	uint64_t before = datapath_rule_counters(rig->datapath, 0).passed.packets;

	rig_frame(frame, source, 0);
	for (int i = 0; i < PACKETS; i++)
		assert_int_equal(bpf_prog_test_run_opts(rig->program_fd, &run), 0);
	return (int)(datapath_rule_counters(rig->datapath, 0).passed.packets - before);
}

static struct view view_of(const struct datapath *datapath, const struct rule_config *rule)
{
	const struct table_ref *table = &rule->tables.table;
	struct view view = {0};
	struct error err;

	if (view_table(&datapath->maps, table, TABLE_LINES(table->sets), &view, &err))
		fail_msg("%s", err.text);
	return view;
}

static void age_token_clock(struct datapath *datapath)
{
	datapath->config->rules[0].limit.base = -(5ull << PACKET_SHIFT);
}

static void age_set_versions(struct datapath *datapath)
{
	const struct rule_config *rule = datapath_rule_at(datapath, 0);
	CLEANUP(view_close) struct view view = view_of(datapath, rule);

	for (uint32_t line = 0; line < rule->tables.table.sets; line++)
		((struct table_set *)view.data)[line].header = SET_VERSION;
}

static void age_generation(struct datapath *datapath)
{
	datapath->maps.global->generation |= UINT32_MAX - 1;
}

static void age_cores(struct datapath *datapath)
{
	for (int i = 0; i < libbpf_num_possible_cpus(); i++) {
		struct cpu_state *cpu = &datapath->maps.cpus[i];
		struct rule_counters *counters =
			&cpu->counters[datapath->config->rules[0].counters];

		cpu->clock = (struct cpu_clock){.jiffy = UINT32_MAX, .packets = UINT32_MAX};
		counters->passed = counters->limited = (struct counter){UINT64_MAX, UINT64_MAX};
	}
}

static void each_source_gets_its_burst_once_across_a_wrap(void **state)
{
	static void (*const agings[])(struct datapath *) = {age_token_clock, age_set_versions,
							    age_generation, age_cores};
	struct rig rig;

	rig_open(&rig, POLICY, 0);
	for (size_t i = 0; i < ARRAY_SIZE(agings); i++) {
		rig_apply(&rig, "rules: {name: other, rate: 1/day}");
		rig_apply(&rig, POLICY);
		agings[i](rig.datapath);
		for (int round = 0; round < 2; round++) {
			for (uint32_t source = 0; source < 200; source++)
				assert_int_equal(passed_from(&rig, source), round ? 0 : BURST);
			rig_apply(&rig, POLICY);
			rig_apply(&rig, POLICY);
		}
	}
	close(rig.program_fd);
	datapath_close(rig.datapath);
}

static void counter_in_json_is_exact_and_never_negative(void **state)
{
	static const uint64_t starts[] = {UINT32_MAX, 1ull << 53, INT64_MAX, UINT64_MAX};
	struct rig rig;

	rig_open(&rig, POLICY, 0);
	for (uint32_t i = 0; i < ARRAY_SIZE(starts); i++) {
		uint64_t now = datapath_rule_counters(rig.datapath, 0).passed.packets;
		json_auto_t *report = NULL;
		json_int_t packets = -1;

		rig.datapath->maps.cpus->counters[datapath_rule_at(rig.datapath, 0)->counters]
			.passed.packets += starts[i] - now;
		assert_int_equal(passed_from(&rig, i), BURST);
		report = report_counters(rig.datapath);
		json_unpack(report, "{s[{s{sI}}]}", "rules", "passed", "packets", &packets);
		assert_int_equal(packets, (starts[i] + BURST) & INT64_MAX);
	}
	close(rig.program_fd);
	datapath_close(rig.datapath);
}

/* Ticks of the controller, at which every sweep is due. */
static void maintain(struct datapath *datapath)
{
	struct error err;

	datapath->config->rules[0].sweep_period_ns = 0;
	datapath->timestamps_swept_ns = boot_ns() - 30 * DAY_NS;
	for (int tick = 0; tick < 3; tick++)
		if (datapath_maintain(datapath, &err))
			fail_msg("%s", err.text);
}

static void controller_keeps_idle_keys_ahead_of_a_wrapping_token_clock(void **state)
{
	struct rule_config *rules;
	struct global_state *global;
	struct rig rig;

	rig_open(&rig, POLICY, 0);
	global = rig.datapath->maps.global;
	rules = rig.datapath->config->rules;
	global->unsolicited[0][0] =
		((boot_ns() >> UNSOLICITED_EPOCH_SHIFT) + 100) << 2 * UNSOLICITED_BITS | 1;
	assert_int_equal(passed_from(&rig, 1), BURST);

	for (int quarter = 0; quarter < 4; quarter++) {
		rules[0].limit.base += 1ull << 62;
		if (quarter < 3)
			maintain(rig.datapath);
	}
	assert_int_equal(passed_from(&rig, 1), BURST);
	assert_in_range((uint16_t)((boot_ns() >> UNSOLICITED_EPOCH_SHIFT) -
				   (global->unsolicited[0][0] >> 2 * UNSOLICITED_BITS)),
			2, 100);
	close(rig.program_fd);
	datapath_close(rig.datapath);
}

/*
 * With no controller. Source `i` is banned, and source 256 + `i` let past a ban, until ends_ns[i].
 */
static void bans_and_allows_end_on_time_and_never_come_round(void **state)
{
	static const uint64_t ends_ns[] = {HOUR_NS, CHANGE_MAX_NS, FOREVER_NS};
	static const uint64_t times_ns[] = {HOUR_NS - 1,
					    HOUR_NS + RUNTIME_TICK_NS,
					    CHANGE_MAX_NS - 1,
					    CHANGE_MAX_NS + RUNTIME_TICK_NS,
					    (RUNTIME_TICK_NS << 32) + 1,
					    (RUNTIME_TICK_NS << 33) + 1};
	CLEANUP(policy_free) struct policy policy = {0};
	CLEANUP(runtime_entries_free) struct runtime_entries runtime = {0};
	CLEANUP(timed_free) timed_prefix_list bans = {0};
	struct ban_table *table;
	struct simulator *simulator = NULL;
	struct error err;

	rig_need_root();
	for (uint8_t i = 0; i < 3; i++) {
		struct prefix banned = prefix_from_bytes(FAMILY_IPV4, (uint8_t[]){10, 0, 0, i}, 32);
		struct prefix allowed =
			prefix_from_bytes(FAMILY_IPV4, (uint8_t[]){10, 0, 1, i}, 32);

		*vector_add(&bans) = (struct timed_prefix){banned, ends_ns[i]};
		*vector_add(&bans) = (struct timed_prefix){allowed, FOREVER_NS};
		*vector_add(&runtime.allows) = (struct timed_prefix){allowed, ends_ns[i]};
	}
	if (policy_parse(POLICY, strlen(POLICY), "test", &policy, &err) ||
	    simulator_open(&policy, &runtime, &simulator, &err))
		fail_msg("%s", err.text);
	table = ban_table_new(simulator_datapath(simulator), bans.count, &err);
	for (size_t i = 0; i < bans.count; i++)
		assert_true(ban_table_set(table, &bans.items[i].prefix, bans.items[i].until_ns));
	assert_int_equal(ban_table_install(table, &err), 0);
	ban_table_free(&table);
	for (size_t at = 0; at < ARRAY_SIZE(times_ns); at++) {
		for (uint32_t i = 0; i < ARRAY_SIZE(ends_ns); i++) {
			bool holds = times_ns[at] < ends_ns[i];

			assert_int_equal(rig_passes(simulator, i, 0, times_ns[at]), !holds);
			assert_int_equal(rig_passes(simulator, 256 + i, 0, times_ns[at]), holds);
		}
	}
	simulator_close(simulator);
}

/* A year of uptime, in which UTC steps several times a window, and the controller follows it. */
static void stepping_clock_neither_adds_windows_nor_holds_one_open(void **state)
{
	const struct rule rule = {.algorithm = ALGORITHM_FIXED_WINDOW};
	const struct allowance daily = {{.count = 10, .period_ns = DAY_NS}, 10, &rule};
	struct moment now = {365 * DAY_NS, 20000 * DAY_NS};
	struct limit limit = limit_plan(&daily, NULL, now);
	uint64_t seed = 1, opened = 0, opened_at_hour = 0;

	for (uint64_t hour = 1; hour <= 365 * 24ull; hour++) {
		uint64_t windows;

		now.boot_ns += HOUR_NS;
		now.utc_ns += HOUR_NS;
		if (!random_below(&seed, 4))
			now.utc_ns += (random_below(&seed, 200000) - 100000) * NS_PER_SECOND;
		limit = limit_plan(&daily, &limit, now);
		assert_false(limit_is_misaligned(&limit, now));

		windows = token_clock(&limit, now.boot_ns) / limit.whole;
		assert_in_range(windows, opened, hour / 24);
		opened_at_hour = windows > opened ? hour : opened_at_hour;
		opened = windows;
		assert_in_range(hour - opened_at_hour, 0, 48);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_source_gets_its_burst_once_across_a_wrap),
		cmocka_unit_test(counter_in_json_is_exact_and_never_negative),
		cmocka_unit_test(controller_keeps_idle_keys_ahead_of_a_wrapping_token_clock),
		cmocka_unit_test(bans_and_allows_end_on_time_and_never_come_round),
		cmocka_unit_test(stepping_clock_neither_adds_windows_nor_holds_one_open),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
