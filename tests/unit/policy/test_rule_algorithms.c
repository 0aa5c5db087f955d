/* The keys of each algorithm and action. */
#include "policy/rule.h"
#include "unit/support/check.h"

#define A	    "192.0.2.1"
#define B	    "192.0.2.2"
#define WINDOW	    "algorithm: sliding-window, "
#define LOG	    "algorithm: sliding-log, "
#define LEAKY	    "algorithm: leaky-bucket, "
#define CONNECTIONS "algorithm: connections, "
#define MARK	    "rate: 1/s, action: mark, mark: "

static void each_has_its_defaults_and_reads_back(void **state)
{
	static const struct {
		const char *keys;
		uint64_t burst;
		unsigned int exempt;
		const char *limit;
	} cases[] = {
		{WINDOW "rate: 10/10ms", 10, EXEMPT_REPLIES,
		 "10/10ms, sliding window of 10 slots, per source"},
		{WINDOW "rate: 1MB/min, slots: 60", 1000000, 0,
		 "1MB/min, sliding window of 60 slots, per source"},
		{WINDOW "rate: 1/s, slots: 28, max-sources: 10M", 1, EXEMPT_REPLIES,
		 "1/s, sliding window of 28 slots, per source"},
		{LOG "rate: 100/day", 100, EXEMPT_REPLIES, "100/day, sliding log, per source"},
		{LEAKY "rate: 0.5/s", 1, EXEMPT_REPLIES,
		 "0.5/s, paced for up to 100ms, per source"},
		{LEAKY "rate: 8mbit, max-delay: 5s", 1000000, 0,
		 "8mbit, paced for up to 5s, per source"},
		{"rate: 9/s, warm-up: 24h", 9, EXEMPT_REPLIES,
		 "9/s, burst 9, warm-up 1day, per source"},
		{CONNECTIONS "limit: 1", 1, 0, "1 connection, per source"},
		{CONNECTIONS "limit: 10M, per: total, proto: tcp, exempt: known", 10000000,
		 EXEMPT_KNOWN, "10000000 connections, in total"},
		{"rate: 1/s, action: reject, ban-after: 5/s", 1, EXEMPT_REPLIES,
		 "1/s, burst 1, per source, reject, ban after 5/s"},
		{MARK "16", 1, EXEMPT_REPLIES, "1/s, burst 1, per source, mark 0x10"},
		{MARK "0x10/240", 1, EXEMPT_REPLIES, "1/s, burst 1, per source, mark 0x10/0xf0"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY policy = policy_of_rule(cases[i].keys);
		const struct rule *rule = &policy.rules.items[0];
		AUTO_FREE char *limit = rule_describe_limit(rule);

		assert_string_equal(limit, cases[i].limit);
		assert_int_equal(rule->burst, cases[i].burst);
		assert_int_equal(rule->exempt, cases[i].exempt);
		assert_reads_back(&policy);
	}
}

static void limit_is_held_as_a_rate_and_a_burst(void **state)
{
	AUTO_POLICY policy =
		policy_of_rule(CONNECTIONS "limit: 20, overrides: {" A ": 1k, " B
					   ": {group: g}, '::1': {limit: 3, group: g}, '::2': {}}");
	const struct rule *rule = &policy.rules.items[0];
	static const uint64_t limits[] = {1000, 3, 3, 20};

	assert_int_equal(rule->rate.count, 20);
	assert_int_equal(rule->rate.period_ns, SECOND_NS);
	assert_int_equal(rule->idle_timeout_ns, 600 * SECOND_NS);
	assert_int_equal(rule->overrides.count, ARRAY_SIZE(limits));
	for (size_t i = 0; i < ARRAY_SIZE(limits); i++) {
		assert_int_equal(rule->overrides.items[i].rate.count, limits[i]);
		assert_int_equal(rule->overrides.items[i].burst, limits[i]);
	}
	assert_reads_back(&policy);
}

static void marks_as_people_type_them(void **state)
{
	static const struct {
		const char *keys;
		uint32_t mark, mask;
	} cases[] = {
		{MARK "010", 10, UINT32_MAX},
		{MARK "0XfF", 255, UINT32_MAX},
		{MARK "4294967295", UINT32_MAX, UINT32_MAX},
		{MARK "0x100 / 0xf00", 0x100, 0xf00},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY policy = policy_of_rule(cases[i].keys);

		assert_int_equal(policy.rules.items[0].mark, cases[i].mark);
		assert_int_equal(policy.rules.items[0].mark_mask, cases[i].mask);
	}
}

static void what_an_algorithm_cannot_do_is_refused(void **state)
{
	static const struct refusal cases[] = {
		{WINDOW "rate: 1/s, slots: 1", "from 2 to 60"},
		{WINDOW "rate: 1/s, slots: 61", "from 2 to 60"},
		{WINDOW "rate: 1/9ms", "a slot must last at least 1ms"},
		{WINDOW "rate: 1/s, overrides: {" A ": 1/9ms}", "a slot must last at least 1ms"},
		{WINDOW "rate: 2.5/s", "sliding-window needs a whole number of packets"},
		{WINDOW "rate: 1/s, burst: 2", "no effect with sliding-window"},
		{WINDOW "rate: 1/s, slots: 29, max-sources: 10M",
		 "29 slots for each of 10000000 sources need 4.1 GiB"},
		{LOG "rate: 101/s", "at most 100 packets, and 101/s is more; use sliding-window"},
		{LOG "rate: 1/s, overrides: {" A ": 101/s}", "use sliding-window"},
		{LOG "rate: 50B/s", "only packets; for bytes, use sliding-window"},
		{LOG "rate: 0, overrides: {" A ": 50B/s}", "only packets"},
		{LOG "rate: 0.5/s", "sliding-log needs a whole number"},
		{LOG "rate: 1/s, burst: 2", "no effect with sliding-log"},
		{LOG "rate: 1/s, max-sources: 3M, overrides: {" A ": 100/s}",
		 "lower max-sources to 2863311"},
		{LEAKY "rate: 1/s, burst: 2", "no effect with leaky-bucket"},
		{LEAKY "rate: 1/s, max-delay: 999us", "not from 1ms to 5s"},
		{LEAKY "rate: 1/s, max-delay: 6s", "not from 1ms to 5s"},
		{LEAKY "rate: 1G/s, max-delay: 5s", "shorten max-delay"},
		{LEAKY "rate: 1/s, warm-up: 1s", "no effect without algorithm: token-bucket"},
		{"rate: 1/s, warm-up: 99ms", "not from 100ms to 1day"},
		{"rate: 1/s, warm-up: 25h", "not from 100ms to 1day"},
		{"rate: 1M/s, warm-up: 4001s", "more than the limit of 4000000000 packets"},
		{"rate: 1mbit, warm-up: 1d, overrides: {" A ": 2gbit}", "limit of 16TB"},
		{"rate: 1/s, slots: 4", "no effect without algorithm: sliding-window"},
		{"rate: 1/s, max-delay: 1s", "no effect without algorithm: leaky-bucket"},
		{"rate: 1/s, idle-timeout: 1m", "no effect without algorithm: connections"},
		{"limit: 20", "limit has no effect without algorithm: connections"},
		{"rate: 1/s, overrides: {" A ": 50}", "50 has no period"},
		{"rate: 1/s, overrides: {" A ": {limit: 5}}", "only for algorithm: connections"},
		{CONNECTIONS "port: 22", "\"limit\" is required with algorithm: connections"},
		{CONNECTIONS "rate: 20/s", "takes limit in its place"},
		{CONNECTIONS "limit: 0", "from 1 to 10000000"},
		{CONNECTIONS "limit: 10000001", "from 1 to 10000000"},
		{CONNECTIONS "limit: 1, idle-timeout: 9s", "not from 10s to 1day"},
		{CONNECTIONS "limit: 1, burst: 2", "burst has no effect with connections"},
		{CONNECTIONS "limit: 1, syn: true", "syn has no effect with connections"},
		{CONNECTIONS "limit: 1, proto: [tcp, udp]", "counts only tcp"},
		{CONNECTIONS "limit: 1, exempt: [known, established]", "only known"},
		{CONNECTIONS "limit: 1, scope: fleet", "only with per: total"},
		{CONNECTIONS "limit: 1, overrides: {" A ": 5/s}", "connections takes a limit"},
		{CONNECTIONS "limit: 1, overrides: {" A ": {limit: 1, rate: 1/s}}",
		 "connections takes a limit"},
		{CONNECTIONS "limit: 1, overrides: {" A ": 11M}", "from 1 to 10000000"},
		{CONNECTIONS "limit: 1, overrides: {" A ": {group: g, limit: 1}, " B
			     ": {group: g, limit: 2}}",
		 "its limit differs"},
	};

	assert_rules_refused(cases, ARRAY_SIZE(cases));
}

static void bad_marks_name_their_cause(void **state)
{
	static const struct refusal cases[] = {
		{"rate: 1/s, action: mark", "\"mark\" is required with action: mark"},
		{"rate: 1/s, mark: 1", "no effect without action: mark"},
		{MARK "1, ban-after: 5/s", "no effect with action: mark"},
		{MARK "0", "must not be 0"},
		{MARK "0x11/0xf0", "bits outside its mask"},
		{MARK "1/0", "bits outside its mask"},
		{MARK "0x100000000", "not a 32-bit number"},
		{MARK "-1", "not a 32-bit number"},
		{MARK "0x", "not a 32-bit number"},
		{MARK "ff", "not a 32-bit number"},
		{MARK "1/", "not a 32-bit number"},
		{MARK "1/1/1", "not a 32-bit number"},
	};

	assert_rules_refused(cases, ARRAY_SIZE(cases));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_has_its_defaults_and_reads_back),
		cmocka_unit_test(limit_is_held_as_a_rate_and_a_burst),
		cmocka_unit_test(marks_as_people_type_them),
		cmocka_unit_test(what_an_algorithm_cannot_do_is_refused),
		cmocka_unit_test(bad_marks_name_their_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
