/* Who stays limited while forged sources fill the table: "A full table" in docs/packet-path.md. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "datapath/simulator.h"
#include "support/random.h"
#include "support/rig.h"

#define START_NS (20000 * NS_PER_DAY)
#define SECONDS	 20
#define SENDERS	 20

/* The forged sources that are sending at one time. */
#define FORGED_AT_ONCE 1000

/* The least max-sources whose table is no larger than it needs to be. */
#define FEW_SOURCES 4096

#define SLOW_BUCKET "rate: 10/min, burst: 5"
#define SLOW_BOUND  (5 + 10 * SECONDS / 60)

/* The limit of examples/ssh. */
#define SSH "algorithm: sliding-log, rate: 5/30s, ban-after: 1/30s, ban-for: 30s, ban-renew: true"

enum stream {
	STREAM_SENDERS,
	STREAM_NEWCOMERS,
	STREAM_SINGLES,
	STREAM_REPEATERS,
	STREAM_COUNT,
};

struct flood {
	const char *limit;
	unsigned int max_sources;
	uint64_t sender_rate; /* of each */
	uint64_t singles;     /* packets a second, each of another source */
	uint64_t repeaters;   /* packets a second, from sources that send `repeats` each */
	uint64_t repeats;
};

struct outcome {
	uint64_t sent[STREAM_COUNT];
	uint64_t passed[STREAM_COUNT];
};

static struct simulator *open_with(const char *limit, unsigned int max_sources)
{
	AUTO_FREE char *text =
		memory_format("rules: {name: r, %s, max-sources: %u}", limit, max_sources);
	CLEANUP(policy_free) struct policy policy = {0};
	struct simulator *simulator = NULL;
	struct error err;

	rig_need_root();
	if (policy_parse(text, strlen(text), "test", &policy, &err) ||
	    simulator_open(&policy, &(struct runtime_entries){0}, &simulator, &err))
		fail_msg("%s", err.text);
	return simulator;
}

static bool passes(struct simulator *simulator, uint32_t source, uint64_t after_ns)
{
	return rig_passes(simulator, source, 0, START_NS + after_ns);
}

/* The number of a packet's source, within its stream. */
static uint64_t source_of(const struct flood *flood, enum stream stream, uint64_t packet)
{
	if (stream == STREAM_SENDERS)
		return packet % SENDERS;
	if (stream != STREAM_REPEATERS)
		return packet;
	return packet / (flood->repeats * FORGED_AT_ONCE) * FORGED_AT_ONCE +
	       packet % FORGED_AT_ONCE;
}

/* The flood has a head start, so that the real sources find the table full. */
static struct outcome run(const struct flood *flood)
{
	const uint64_t rates[] = {SENDERS * flood->sender_rate, 100, flood->singles,
				  flood->repeaters};
	const uint64_t head_start_ns = 2 * NS_PER_SECOND;
	struct simulator *simulator = open_with(flood->limit, flood->max_sources);
	struct outcome outcome = {0};

	for (;;) {
		uint64_t now_ns = head_start_ns + SECONDS * NS_PER_SECOND;
		enum stream next = STREAM_COUNT;

		for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
			uint64_t due_ns =
				rates[stream]
					? outcome.sent[stream] * NS_PER_SECOND / rates[stream] +
						  (stream < STREAM_SINGLES ? head_start_ns : 0)
					: now_ns;

			next = due_ns < now_ns ? stream : next;
			now_ns = due_ns < now_ns ? due_ns : now_ns;
		}
		if (next == STREAM_COUNT)
			break;
		outcome.passed[next] += passes(
			simulator,
			(uint32_t)(next << 26 | source_of(flood, next, outcome.sent[next]++)),
			now_ns);
	}
	simulator_close(simulator);
	return outcome;
}

static void check(struct flood flood, uint64_t bound)
{
	struct outcome outcome = run(&flood);

	print_message("%lu singles and %lu repeats a second on %u keys: %lu of %lu pass, for a "
		      "bound of %lu\n",
		      flood.singles, flood.repeaters, flood.max_sources,
		      outcome.passed[STREAM_SENDERS], outcome.sent[STREAM_SENDERS],
		      SENDERS * bound);
	assert_in_range(outcome.passed[STREAM_SENDERS], SENDERS * bound, SENDERS * bound * 3 / 2);
	assert_true(outcome.passed[STREAM_NEWCOMERS] >= outcome.sent[STREAM_NEWCOMERS] * 99 / 100);
}

static void forged_flood_lifts_no_slow_limit(void **state)
{
	check((struct flood){SLOW_BUCKET, 65536, 5, 100000, 40000, 6}, SLOW_BOUND);
	check((struct flood){SSH, 65536, 5, 100000, 40000, 6}, 5);
}

/*
 * The manual's rule: 5 packets a second, or twice the flood's over max-sources if that is more.
 */
static void sender_as_heavy_as_the_manual_says_stays_limited(void **state)
{
	static const uint64_t rates[] = {5, 12, 25};

	for (size_t i = 0; i < ARRAY_SIZE(rates); i++) {
		uint64_t flood = rates[i] * FEW_SOURCES / 2;

		check((struct flood){SLOW_BUCKET, FEW_SOURCES, rates[i], flood}, SLOW_BOUND);
		check((struct flood){SLOW_BUCKET, FEW_SOURCES, rates[i], 0, flood, 2}, SLOW_BOUND);
		check((struct flood){SLOW_BUCKET, FEW_SOURCES, rates[i], 0, flood, 6}, SLOW_BOUND);
		check((struct flood){SLOW_BUCKET, FEW_SOURCES, rates[i], flood / 2, flood / 2, 6},
		      SLOW_BOUND);
		check((struct flood){SLOW_BUCKET, FEW_SOURCES, rates[i], flood * 3 / 4, flood / 4,
				     3},
		      SLOW_BOUND);
		check((struct flood){SLOW_BUCKET, FEW_SOURCES, rates[i], flood / 2, flood / 2, 30},
		      SLOW_BOUND);
	}
}

static uint64_t passed_behind_refused_keys(bool take_turns)
{
	const uint32_t senders = 200, packets = 50;
	struct simulator *simulator = open_with("rate: 1/day, burst: 3", 1024);
	uint64_t now_ns = 0, passed = 0;

	for (uint32_t i = 0; i < 12000 * 8; i++)
		passes(simulator, i / 8, now_ns += 1000);
	for (uint32_t i = 0; i < senders * packets; i++)
		passed += passes(simulator, 1u << 20 | (take_turns ? i % senders : i / packets),
				 now_ns += 1000);
	simulator_close(simulator);
	return passed * 100 / senders;
}

/* In hundredths of a packet for each. */
static void senders_that_take_turns_are_limited_like_those_in_a_row(void **state)
{
	assert_in_range(passed_behind_refused_keys(false), 300, 310);
	assert_in_range(passed_behind_refused_keys(true), 300, 330);
}

/* Three of 50 bytes and one of 1,400 fit into the burst, and a second large one does not. */
static void untracked_packets_are_charged_at_their_own_size(void **state)
{
	struct simulator *simulator = open_with("rate: 1KB/day, burst: 2000B", 1024);
	uint8_t data[1414] = {0};
	struct simulated_frame large = {data, sizeof(data), sizeof(data), START_NS, INBOUND};
	struct error err;
	bool passed;

	for (uint32_t i = 0; i < 4000 * 64; i++)
		passes(simulator, i / 64, 0);
	for (uint32_t source = 1 << 20; source < (1 << 20) + 50; source++) {
		for (int i = 0; i < 3; i++)
			assert_true(passes(simulator, source, 0));
		rig_frame(data, source, 0);
		data[16] = 1400 >> 8;
		data[17] = 1400 & 0xff;
		for (int i = 0; i < 2; i++) {
			assert_int_equal(simulator_judge(simulator, &large, &passed, &err), 0);
			assert_int_equal(passed, i == 0);
		}
	}
	assert_true(datapath_rule_counters(simulator_datapath(simulator), 0).untracked > 0);
	simulator_close(simulator);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(forged_flood_lifts_no_slow_limit),
		cmocka_unit_test(sender_as_heavy_as_the_manual_says_stays_limited),
		cmocka_unit_test(senders_that_take_turns_are_limited_like_those_in_a_row),
		cmocka_unit_test(untracked_packets_are_charged_at_their_own_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
