/* What a key has used stays with it through changes of policy, to the packet and the moment. */

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "datapath/simulator.h"
#include "policy/values/values.h"
#include "support/rig.h"

#define START_NS      (20000 * NS_PER_DAY)
#define OVERRIDE(how) ", overrides: {10.0.0.0/24: {" how "}}"

/* At that time the rule gets these keys, unless NULL, and one source's packets these verdicts. */
struct stage {
	uint64_t at_ms;
	const char *keys;
	const char *verdicts;
};

static void change(struct simulator **simulator, const char *algorithm, const struct stage *stage)
{
	AUTO_FREE char *text = memory_format("rules: {name: r, %s, %s}", algorithm, stage->keys);
	CLEANUP(policy_free) struct policy policy = {0};
	struct error err;

	if (*simulator) {
		struct datapath *datapath = simulator_datapath(*simulator);

		datapath->maps.global->replay_ns = START_NS + stage->at_ms * NS_PER_MS;
		rig_apply(&(struct rig){.datapath = datapath}, text);
	} else if (policy_parse(text, strlen(text), "test", &policy, &err) ||
		   simulator_open(&policy, &(struct runtime_entries){0}, simulator, &err)) {
		fail_msg("%s", err.text);
	}
}

static void check_stages(const char *algorithm, const struct stage *stages, size_t count)
{
	struct simulator *simulator = NULL;
	uint32_t calls = 0;

	rig_need_root();
	for (const struct stage *stage = stages; stage < stages + count; stage++) {
		if (stage->keys)
			change(&simulator, algorithm, stage);
		for (const char *verdict = stage->verdicts; *verdict; verdict++) {
			if (rig_passes(simulator, 7, calls++,
				       START_NS + stage->at_ms * NS_PER_MS) != (*verdict == '+'))
				fail_msg("%s: packet %td of stage %td", algorithm,
					 verdict - stage->verdicts, stage - stages);
		}
	}
	simulator_close(simulator);
}

/* Each packet must run out at its own time, which only the key's extension knows. */
static void sliding_algorithms_keep_their_extensions(void **state)
{
	static const struct stage stages[] = {
		{0, "rate: 4/10s", "+"},
		{2000, NULL, "++"},
		{4000, NULL, "+-"},
		{5000, "rate: 4/10s, max-sources: 5000", "-"},
		{6000, "rate: 9/10s, max-sources: 5000", "+++++-"},
		{7000, "rate: 9/10s, max-sources: 5000" OVERRIDE("rate: 14/10s"), "+++++-"},
		{9999, NULL, "-"},
		{10001, NULL, "+-"},
		{11000, "rate: 13/10s", "-"},
		{12001, NULL, "+-"},
		{14001, NULL, "+-"},
		{16001, NULL, "+++++-"},
		{16500, "rate: 2/10s", "-"},
		{25999, NULL, "-"},
		{26002, NULL, "++-"},
		{27000, "rate: 2/hour", "-"},
		{3000000, NULL, "-"},
		{3600000, NULL, "++-"},
	};

	check_stages("algorithm: sliding-window", stages, ARRAY_SIZE(stages));
	check_stages("algorithm: sliding-log", stages, ARRAY_SIZE(stages));
}

static void a_full_queue_stays_full(void **state)
{
	static const struct stage stages[] = {
		{0, "rate: 25/s", "+++-"},
		{0, "rate: 25/s, max-sources: 5000", "-"},
		{0, "rate: 45/s", "++-"},
		{0, "rate: 1/min", "-"},
		{0, "rate: 1/min" OVERRIDE("rate: 2/min"), "-"},
		{29000, NULL, "-"},
		{31000, NULL, "+-"},
		{31000, "rate: 1/min", "-"},
	};

	check_stages("algorithm: leaky-bucket", stages, ARRAY_SIZE(stages));
}

/* Packets 100 ms apart pass only a key that is warm. */
static void a_warm_key_stays_warm(void **state)
{
	static const struct stage stages[] = {
		{0, "rate: 12/s, burst: 1", "+-"},
		{100, NULL, "-"},
		{251, NULL, "+-"},
		{502, NULL, "+-"},
		{753, NULL, "+-"},
		{1004, NULL, "+-"},
		{1104, NULL, "+-"},
		{1104, "rate: 12/s, burst: 1, max-sources: 5000", "-"},
		{1204, NULL, "+-"},
		{1204, "rate: 12/s, burst: 1" OVERRIDE("rate: 13/s, burst: 1"), "-"},
		{1304, NULL, "+-"},
		{1304, "rate: 11/s, burst: 1", "-"},
		{1404, NULL, "+-"},
		{1504, NULL, "+-"},
		{5000, NULL, "+-"},
		{5100, NULL, "-"},
	};

	check_stages("warm-up: 1s", stages, ARRAY_SIZE(stages));
}

static void connections_stay_counted(void **state)
{
	static const struct stage stages[] = {
		{0, "limit: 2", "++-"},
		{2200, "limit: 3", "+-"},
		{2200, "limit: 3, max-sources: 5000", "-"},
		{2200, "limit: 3, max-sources: 5000" OVERRIDE("limit: 5"), "++-"},
		{2200, "limit: 4", "-"},
		{4300, NULL, "-"},
		{3600000, NULL, "++++-"},
	};

	check_stages("algorithm: connections", stages, ARRAY_SIZE(stages));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sliding_algorithms_keep_their_extensions),
		cmocka_unit_test(a_full_queue_stays_full),
		cmocka_unit_test(a_warm_key_stays_warm),
		cmocka_unit_test(connections_stay_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
