/*
 * Adaptive caps against generated floods, through the real programs and the real detector.
 *
 * WEIR_SEED=N scores on other traffic, and WEIR_VERBOSE=1 prints the signatures.
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <wordexp.h>

#include <cmocka.h>

#include "base/json.h"
#include "detect/adaptive.h"
#include "support/random.h"
#include "support/rig.h"
#include "support/traffic.h"

#define CAP	   2000
#define START_NS   (1800000000 * NS_PER_SECOND)
#define MOST_KINDS 3
#define TARGET	   0.99

struct scene {
	const char *keys; /* of the rule, if not those of a cap of CAP packets */
	bool is_plain;
	double quiet_s;
	double flood_s;
	double real_load;  /* of the cap; 0.5 if 0 */
	double flood_load; /* likewise 20 */
	double ramp_s;
	double pulse_s;	 /* it is on for so long, and then off for so long */
	double change_s; /* it moves on to another kind so often */
	bool is_ipv6;
	size_t kind_count;
	enum flood_kind kinds[MOST_KINDS];
};

struct score {
	double real_share; /* that passed, from a second after each start or change */
	uint64_t passed;
	uint64_t quiet_drops;
	size_t signatures;
};

static uint64_t seed;

static void assert_keys_make_a_rule(const char *keys)
{
	AUTO_FREE char *line = memory_format("rate=0 %s", keys);
	CLEANUP(policy_free) struct policy policy = {0};
	CLEANUP(wordfree) wordexp_t words = {0};
	struct error err;

	assert_int_equal(wordexp(line, &words, WRDE_NOCMD), 0);
	if (policy_from_arguments(NULL, words.we_wordv, words.we_wordc, &policy, &err))
		fail_msg("%s: %s", keys, err.text);
}

static void on_found(void *context, const char *rule, const json_t *signature, uint64_t now_ns)
{
	((struct score *)context)->signatures++;
	assert_keys_make_a_rule(text_at(signature, "keys"));
	if (getenv("WEIR_VERBOSE"))
		print_message("    %.2f s: %s\n", seconds_of(now_ns - START_NS),
			      text_at(signature, "words"));
}

static struct simulator *open_rule(const struct scene *scene)
{
	AUTO_FREE char *text = memory_format("rules: {name: r, exempt: [], adaptive: %s, %s}",
					     scene->is_plain ? "false" : "true",
					     scene->keys ?: "per: total, rate: 2000/s");
	CLEANUP(policy_free) struct policy policy = {0};
	struct simulator *simulator = NULL;
	struct error err;

	rig_need_root();
	if (policy_parse(text, strlen(text), "test", &policy, &err) ||
	    simulator_open(&policy, &(struct runtime_entries){0}, &simulator, &err))
		fail_msg("%s", err.text);
	return simulator;
}

/* In packets a second, so long after the flood began. */
static double flood_rate(const struct scene *scene, double time_s)
{
	double rate = (scene->flood_load ?: 20) * CAP;

	if (time_s < 0 || (scene->pulse_s && (int)(time_s / scene->pulse_s) % 2))
		return 0;
	return time_s < scene->ramp_s ? rate * time_s / scene->ramp_s : rate;
}

static struct score play(const struct scene *scene, uint64_t salt)
{
	struct clients clients = {seed + salt, hash_finish(seed + salt), scene->is_ipv6 ? 70 : 10};
	struct simulator *simulator = open_rule(scene);
	struct datapath *datapath = simulator_datapath(simulator);
	struct score score = {0};
	struct adaptive *adaptive = adaptive_open(datapath, &(baseline_list){0}, on_found, &score);
	double real_rate = (scene->real_load ?: 0.5) * CAP, real = 0, real_passed = 0;
	struct flood floods[MOST_KINDS];
	uint64_t random = hash_finish(~clients.random), due_ns = 0, phase = UINT64_MAX;

	for (double time_s = -scene->quiet_s; time_s < scene->flood_s;) {
		double rate = real_rate + flood_rate(scene, time_s),
		       period_s = scene->change_s ?: scene->flood_s;
		uint64_t now_ns = START_NS + (uint64_t)((time_s + scene->quiet_s) * 1e9),
			 turn = (uint64_t)(MAX(time_s, 0) / period_s);
		bool is_real = (double)random_below(&random, 1000000) < 1e6 * real_rate / rate,
		     passed;
		struct made_frame frame;
		struct error err;

		for (size_t i = 0; turn != phase && i < scene->kind_count; i++)
			floods[i] = (struct flood){
				turn ? random_below(&random, FLOOD_KINDS) : scene->kinds[i],
				random_next(&random), random_next(&random), scene->is_ipv6};
		phase = turn;
		frame = is_real ? real_packet(&clients)
				: flood_packet(&floods[random_below(&random, scene->kind_count)],
					       &clients);
		assert_int_equal(
			simulator_judge(simulator,
					&(struct simulated_frame){
						frame.bytes, MIN(frame.length, MADE_FRAME_BYTES),
						frame.length, now_ns},
					&passed, &err),
			0);
		score.passed += passed && time_s >= 0;
		score.quiet_drops += !passed && time_s < 0;
		if (is_real && time_s - (double)turn * period_s >= 1) {
			real++;
			real_passed += passed;
		}
		if (now_ns >= due_ns) {
			events_read(datapath, NULL, NULL, NULL);
			adaptive_tick(adaptive, now_ns);
			due_ns = now_ns + ADAPTIVE_TICK_NS;
		}
		time_s += 2 * (double)random_below(&random, 1000000) / 1e6 / rate;
	}
	adaptive_close(adaptive);
	simulator_close(simulator);
	score.real_share = real_passed / real;
	assert_int_equal(score.quiet_drops, 0);
	if (!scene->keys)
		assert_in_range(score.passed, 0, CAP * (1 + scene->flood_s));
	return score;
}

static bool meets(double target, const char *name, const struct scene *scene, uint64_t salt)
{
	struct score score = play(scene, salt);

	print_message("%-20s %6.2f%% of real packets, %zu signatures\n", name,
		      100 * score.real_share, score.signatures);
	return score.real_share >= target;
}

static void each_kind(struct scene scene, uint64_t salt)
{
	bool all = true;

	scene.flood_s = 2;
	scene.kind_count = 1;
	for (scene.kinds[0] = 0; scene.kinds[0] < FLOOD_KINDS; scene.kinds[0]++)
		all &= meets(TARGET, flood_names[scene.kinds[0]], &scene, salt + scene.kinds[0]);
	assert_true(all);
}

static void real_packets_pass_each_kind_of_flood(void **state)
{
	each_kind((struct scene){.quiet_s = 12}, 100);
}

static void so_they_do_over_ipv6(void **state)
{
	each_kind((struct scene){.quiet_s = 12, .is_ipv6 = true}, 200);
}

static void so_they_do_with_nothing_learnt(void **state)
{
	each_kind((struct scene){0}, 300);
}

static void so_they_do_in_floods_that_are_not_steady(void **state)
{
	static const struct {
		const char *name;
		struct scene scene;
	} cases[] = {
		{"three kinds",
		 {.flood_s = 3,
		  .kind_count = 3,
		  .kinds = {FLOOD_BARE_SYN, FLOOD_REFLECTED_UDP, FLOOD_FRAGMENTS}}},
		{"three others",
		 {.flood_s = 3,
		  .kind_count = 3,
		  .kinds = {FLOOD_REFLECTED_TCP, FLOOD_DNS_QUERIES, FLOOD_JUNK_AT_SERVICE}}},
		{"pulses",
		 {.flood_s = 8, .pulse_s = 1, .kind_count = 1, .kinds = {FLOOD_REFLECTED_UDP}}},
		{"slow ramp",
		 {.flood_s = 20, .ramp_s = 30, .kind_count = 1, .kinds = {FLOOD_RANDOM_SYN}}},
		{"changing", {.flood_s = 20, .change_s = 5, .kind_count = 1, .kinds = {FLOOD_ACK}}},
		{"twice the cap",
		 {.flood_s = 5, .flood_load = 2, .kind_count = 1, .kinds = {FLOOD_LINUX_SYN}}},
		{"a busy host",
		 {.flood_s = 3,
		  .real_load = 0.85,
		  .kind_count = 1,
		  .kinds = {FLOOD_REFLECTED_UDP}}},
		{"bytes",
		 {"per: total, rate: 1MB/s", .flood_s = 3, .kind_count = 1,
		  .kinds = {FLOOD_FRAGMENTS}}},
		{"each port",
		 {"per: port, rate: 2000/s", .flood_s = 3, .kind_count = 1,
		  .kinds = {FLOOD_DNS_QUERIES}}},
	};
	bool all = true;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct scene scene = cases[i].scene;

		scene.quiet_s = 12;
		all &= meets(TARGET, cases[i].name, &scene, 400 + i);
	}
	assert_true(all);
}

static void a_flood_that_counts_through_its_sources_needs_one_signature(void **state)
{
	for (int is_ipv6 = 0; is_ipv6 <= 1; is_ipv6++) {
		struct scene scene = {
			.flood_s = 4, .is_ipv6 = is_ipv6, .kind_count = 1, .kinds = {FLOOD_SWEEP}};
		struct score score = play(&scene, 600);

		assert_int_equal(score.signatures, 1);
		assert_true(score.real_share >= TARGET);
	}
}

static void what_nothing_sets_apart_meets_a_plain_cap(void **state)
{
	for (int quiet_s = 0; quiet_s <= 12; quiet_s += 12) {
		struct scene scene = {.quiet_s = quiet_s,
				      .flood_s = 6,
				      .flood_load = 5,
				      .kind_count = 1,
				      .kinds = {FLOOD_COPY}};
		struct score adaptive = play(&scene, 500), plain;

		scene.is_plain = true;
		plain = play(&scene, 500);
		print_message("a copy after %2d s    %6.2f%%, and %.2f%% with a plain cap; %zu "
			      "signatures\n",
			      quiet_s, 100 * adaptive.real_share, 100 * plain.real_share,
			      adaptive.signatures);
		assert_true(adaptive.real_share > 0.8 * plain.real_share);
		assert_true(!quiet_s || (!adaptive.signatures && adaptive.passed == plain.passed));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(real_packets_pass_each_kind_of_flood),
		cmocka_unit_test(so_they_do_over_ipv6),
		cmocka_unit_test(so_they_do_with_nothing_learnt),
		cmocka_unit_test(so_they_do_in_floods_that_are_not_steady),
		cmocka_unit_test(a_flood_that_counts_through_its_sources_needs_one_signature),
		cmocka_unit_test(what_nothing_sets_apart_meets_a_plain_cap),
	};

	seed = 1000 * strtoull(getenv("WEIR_SEED") ?: "0", NULL, 10);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
