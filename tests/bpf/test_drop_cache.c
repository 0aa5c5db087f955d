/*
 * The drop cache and the cached clock change no verdict and no counter. Random policies and packets
 * go through two datapaths, of which one is told that its CPU is busy, and the other that it is
 * idle. WEIR_CACHE_SEEDS=500 searches longer.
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

struct tally {
	uint64_t passed;
	uint64_t dropped;
	uint64_t cached; /* of the dropped */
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
	/*
	 * A test run has one ifindex, so a packet of another interface cannot show that it differs.
	 */
	if (side->datapath->maps.global->interfaces[RIG_IFINDEX].group != link || !side->busy)
		side->cpu->drop_cache.epoch = 0;
	side->datapath->maps.global->interfaces[RIG_IFINDEX] =
		(struct interface_info){.ifindex = RIG_IFINDEX, .group = link, .name_hash = link};
	side->cpu->clock.packets = side->busy ? 1000000 : 0;
	side->cpu->clock.countdown = side->busy ? 1000000 : 0;
	side->cpu->drop_cache.next_epoch = 0; /* only a miss sets it */
	assert_int_equal(bpf_prog_test_run_opts(fd, &run), 0);
	return outbound || run.retval == XDP_PASS;
}

static void compare_packet(struct side *busy, struct side *idle, const struct sketch *sketch,
			   struct tally *tally, const char *text)
{
	uint64_t malformed =
		busy->cpu->counters[COUNTERS_OF_OTHER + OTHER_MALFORMED].limited.packets;
	bool passed = side_passes(busy, sketch);

	if (passed != side_passes(idle, sketch) ||
	    memcmp(busy->cpu->counters, idle->cpu->counters, sizeof(idle->cpu->counters)) != 0)
		fail_msg("they differ on a packet that the busy one %s: %s\n%s",
			 passed ? "passed" : "dropped", sketch_describe(sketch), text);
	if (sketch_is_outbound(sketch) ||
	    malformed != busy->cpu->counters[COUNTERS_OF_OTHER + OTHER_MALFORMED].limited.packets)
		return;
	tally->passed += passed;
	tally->dropped += !passed;
	tally->cached += !passed && !busy->cpu->drop_cache.next_epoch;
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

static void busy_cpu_agrees_with_an_idle_one(void **state)
{
	const char *wanted = getenv("WEIR_CACHE_SEEDS");
	uint64_t seeds = wanted ? strtoull(wanted, NULL, 10) : SEEDS;
	struct tally tally = {0};

	(void)state;
	rig_need_root();
	stay_on_this_core();
	for (uint64_t seed = 0; seed < seeds; seed++)
		compare_policy(seed, &tally);
	print_message("%lu passed and %lu were dropped, %lu by the cache\n", tally.passed,
		      tally.dropped, tally.cached);
	assert_true(tally.passed > seeds * PACKETS / 50);
	assert_true(tally.cached > seeds * PACKETS / 100);
	assert_true(tally.dropped - tally.cached > seeds * PACKETS / 100);
}

/* Policies name their list file by a relative path. */
static int enter_folder(void **state)
{
	static char folder[] = "/tmp/weir-cache-XXXXXX";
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
		cmocka_unit_test_setup_teardown(busy_cpu_agrees_with_an_idle_one, enter_folder,
						remove_folder),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
