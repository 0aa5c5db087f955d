/*
 * The express path changes no verdict and no counter. Random policies and packets go through two
 * datapaths, of which one is told that its core is busy. WEIR_EXPRESS_SEEDS=500 searches longer.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include <sched.h>
#include <unistd.h>

#include <bpf/bpf.h>

#include "base/clock.h"
#include "datapath/attach/interfaces.h"
#include "datapath/names.h"
#include "support/generate.h"
#include "support/random.h"
#include "support/rig.h"

#define SEEDS	24
#define PACKETS 6000

struct side {
	struct datapath *datapath;
	struct programs programs;
	struct cpu_state *cpu;
	bool busy;
};

/* What the express path has settled by itself. */
struct tally {
	uint64_t passed;
	uint64_t dropped;
	uint64_t repeated; /* from the memory of the last refusal */
};

static void side_open(struct side *side, const char *text)
{
	CLEANUP(policy_free) struct policy policy = {0};
	CLEANUP(runtime_entries_free) struct runtime_entries runtime = {0};
	struct error err;

	if (datapath_open(NULL, &side->datapath, &err) ||
	    policy_parse(text, strlen(text), "test", &policy, &err) ||
	    lists_load(&policy, &runtime.lists, NULL, NULL, &err) ||
	    datapath_apply(side->datapath, &policy, &runtime, &err))
		fail_msg("%s\n%s", err.text, text);
	/* Without the handover, XDP judges every packet itself. */
	side->programs = programs_for(&side->datapath->maps,
				      side->datapath->config->features & ~FEATURE_HANDOVER);
	side->cpu = &side->datapath->maps.cpus[sched_getcpu()];
	interface_info_note_least_mtu(side->datapath->maps.global);
}

static void side_close(struct side *side)
{
	programs_close(&side->programs);
	datapath_close(side->datapath);
}

static bool side_passes(struct side *side, const struct sketch *sketch)
{
	uint8_t frame[SKETCH_FRAME_BYTES];
	uint32_t link = interface_name_hash(sketch_interface(sketch));
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame,
		    .data_size_in = sketch_frame(sketch, frame));
	bool outbound = sketch_is_outbound(sketch);
	struct error err;
	int fd;

	if (outbound && !(side->programs.features & (FEATURES_OF_EXEMPTIONS | FEATURE_CONNECTIONS)))
		return true;
	fd = programs_get(&side->programs, outbound ? PROGRAM_EGRESS : PROGRAM_XDP, &err);
	if (fd < 0)
		fail_msg("%s", err.text);
	side->datapath->maps.global->interfaces[RIG_IFINDEX] =
		(struct interface_info){.ifindex = RIG_IFINDEX, .group = link, .name_hash = link};
	side->cpu->clock.packets = side->busy ? 1000000 : 0;
	side->cpu->clock.countdown = side->busy ? 1000000 : 0;
	side->cpu->generation = 0; /* only the full path sets it */
	assert_int_equal(bpf_prog_test_run_opts(fd, &run), 0);
	return outbound || run.retval == XDP_PASS;
}

static bool counters_agree(const struct side *a, const struct side *b)
{
	for (size_t i = 0; i < a->datapath->config->rule_count; i++) {
		uint32_t id = a->datapath->config->rules[i].counters;

		if (memcmp(&a->cpu->rules[id], &b->cpu->rules[id], sizeof(struct rule_counters)) !=
		    0)
			return false;
	}
	return !memcmp(a->cpu->other, b->cpu->other, sizeof(a->cpu->other));
}

static void compare_packet(struct side *busy, struct side *idle, const struct sketch *sketch,
			   struct tally *tally, const char *text)
{
	struct global_state *global = busy->datapath->maps.global;
	const struct last_refusal last = busy->cpu->refusal;
	const __u64 *limited = &busy->cpu->rules[last.counters].limited.packets;
	uint64_t bans = global->bans_version, limited_before = *limited;
	bool passed = side_passes(busy, sketch);

	if (passed != side_passes(idle, sketch) || !counters_agree(busy, idle))
		fail_msg("the paths differ on a packet that the busy one %s: %s\n%s",
			 passed ? "passed" : "dropped", sketch_describe(sketch), text);
	if (!sketch_is_outbound(sketch)) {
		assert_true(idle->cpu->generation);
		if (!busy->cpu->generation) {
			tally->passed += passed;
			tally->dropped += !passed;
			tally->repeated += *limited != limited_before &&
					   !memcmp(&last, &busy->cpu->refusal, sizeof(last));
		}
	}
	/* Until the cached clock moves, a repeat is blamed on one rule though another refuses. */
	if (passed || bans != global->bans_version)
		global->cached_ns++;
}

static void compare_policy(uint64_t seed, struct tally *tally)
{
	uint64_t random = seed << 32;
	AUTO_FREE char *text = generate_policy(&random, seed);
	struct side busy = {.busy = true}, idle = {0};
	struct sketch sketch = {0};

	side_open(&busy, text);
	side_open(&idle, text);
	for (int i = 0; i < PACKETS; i++) {
		sketch_vary(&sketch, &random);
		compare_packet(&busy, &idle, &sketch, tally, text);
	}
	side_close(&busy);
	side_close(&idle);
}

static void stay_on_this_core(void)
{
	cpu_set_t here;

	CPU_ZERO(&here);
	CPU_SET((size_t)sched_getcpu(), &here);
	assert_int_equal(sched_setaffinity(0, sizeof(here), &here), 0);
}

static void express_path_agrees_with_the_full_path(void **state)
{
	const char *wanted = getenv("WEIR_EXPRESS_SEEDS");
	uint64_t seeds = wanted ? strtoull(wanted, NULL, 10) : SEEDS;
	struct tally tally = {0};

	(void)state;
	rig_need_root();
	stay_on_this_core();
	for (uint64_t seed = 0; seed < seeds; seed++)
		compare_policy(seed, &tally);
	print_message("the express path passed %lu and dropped %lu, %lu as repeats\n", tally.passed,
		      tally.dropped, tally.repeated);
	assert_true(tally.passed > seeds * PACKETS / 50);
	assert_true(tally.repeated > seeds * PACKETS / 100);
	assert_true(tally.dropped - tally.repeated > seeds * PACKETS / 100);
}

#define LANE_RULE(port)                                                                            \
	"{name: p" #port ", port: " #port ", rate: 1/day, burst: 100, ipv4-prefix: 24}"
#define LANE_BURST 100
#define LANE_KEYS  8 /* two rules, two families, two networks */

struct lane_key {
	uint64_t passed;
	bool first_was_rough;
};

/* Sends a packet of a random key, by a random path. True if the express path dropped it. */
static bool lane_send(struct side *side, struct lane_key keys[LANE_KEYS], uint64_t *random)
{
	uint64_t index = random_below(random, LANE_KEYS);
	struct sketch sketch =
		sketch_of(index & 1, index >> 1 & 1, (uint8_t)random_below(random, 4), index >> 2);
	struct lane_key *key = &keys[index];
	bool passed;

	side->busy = random_below(random, 4);
	side->datapath->maps.global->busy_ns = 0;
	passed = side_passes(side, &sketch);
	if (!side->cpu->generation)
		assert_int_equal(side->cpu->route.kind, ROUTE_LANE);
	if (!key->passed)
		key->first_was_rough = !side->cpu->clock.exact;
	key->passed += passed;
	return !passed && !side->cpu->generation;
}

/* Rates that have a lane refill too fast for exact counts, so a slow one is given their flags. */
static void lane_shares_its_buckets_with_the_full_path(void **state)
{
	uint64_t random = 1, passed = 0, rough = 0, dropped_early = 0;
	const uint64_t rounds = 5, packets = 2 * (uint64_t)LANE_KEYS * LANE_BURST;
	struct rule_counters first, second;
	struct side side = {0};

	(void)state;
	rig_need_root();
	stay_on_this_core();
	side_open(&side, "rules: [" LANE_RULE(53) ", " LANE_RULE(80) "]");
	for (uint64_t round = 0; round < rounds; round++) {
		struct lane_key keys[LANE_KEYS] = {0};

		for (size_t i = 0; i < 2; i++) {
			struct limit *limit = &side.datapath->config->rules[i].limit;

			limit->flags |= LIMIT_ADMITS_ON_CACHED_CLOCK;
			limit->base += 2 * limit->burst;
		}
		side.datapath->maps.global->cached_ns++;
		for (uint64_t i = 0; i < packets; i++)
			dropped_early += lane_send(&side, keys, &random);
		for (size_t i = 0; i < LANE_KEYS; i++) {
			assert_int_equal(keys[i].passed, LANE_BURST - keys[i].first_was_rough);
			passed += keys[i].passed;
			rough += keys[i].first_was_rough;
		}
	}
	first = datapath_rule_counters(side.datapath, 0);
	second = datapath_rule_counters(side.datapath, 1);
	assert_int_equal(first.passed.packets + second.passed.packets, passed);
	assert_int_equal(first.limited.packets + second.limited.packets, rounds * packets - passed);
	assert_true(rough > LANE_KEYS && dropped_early > packets / 2);
	side_close(&side);
}

static uint64_t quiet_burst(struct side *side, bool second_network)
{
	struct sketch sketch = sketch_of(false, second_network, 0, false);
	uint64_t passed = 0;

	for (int i = 0; i < 2 * LANE_BURST; i++)
		passed += side_passes(side, &sketch);
	return passed;
}

/* It may have had a slot with a rough charge, and lost it before that had run out. */
static void new_key_pays_for_a_rough_charge_only_while_a_core_is_busy(void **state)
{
	struct side side = {0};
	struct global_state *global;

	(void)state;
	rig_need_root();
	stay_on_this_core();
	side_open(&side, "rules: " LANE_RULE(53));
	side.datapath->config->rules[0].limit.flags |= LIMIT_ADMITS_ON_CACHED_CLOCK;
	global = side.datapath->maps.global;
	assert_int_equal(quiet_burst(&side, false), LANE_BURST);
	assert_int_equal(global->busy_ns, 0);

	global->busy_ns = boot_ns() + NS_PER_DAY;
	assert_int_equal(quiet_burst(&side, true), LANE_BURST - 1);
	side_close(&side);
}

/* Policies name their list file by a relative path. */
static int enter_folder(void **state)
{
	static char folder[] = "/tmp/weir-express-XXXXXX";
	FILE *list;

	if (!mkdtemp(folder) || chdir(folder) || !(list = fopen(GENERATED_LIST_NAME, "w")))
		return -1;
	*state = folder;
	fputs(GENERATED_LIST, list);
	return fclose(list);
}

static int remove_folder(void **state)
{
	return unlink(GENERATED_LIST_NAME) || rmdir(*state);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(express_path_agrees_with_the_full_path,
						enter_folder, remove_folder),
		cmocka_unit_test(lane_shares_its_buckets_with_the_full_path),
		cmocka_unit_test(new_key_pays_for_a_rough_charge_only_while_a_core_is_busy),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
