#include <string.h>

#include "policy/override.h"
#include "policy/rule.h"
#include "unit/support/check.h"

#define A "192.0.2.1"
#define B "192.0.2.2"

static void limit_follows_the_group_and_then_the_rule(void **state)
{
	static const char *const cases[][2] = {
		{"rate: 10/s, burst: 3, overrides: {" A ": 100/min}", "100/min, burst 100"},
		{"rate: 10/s, burst: 3, overrides: {" A ": 0.5/s}", "0.5/s, burst 1"},
		{"rate: 10/s, burst: 3, overrides: {" A ": {burst: 7}}", "10/s, burst 7"},
		{"rate: 10/s, burst: 3, overrides: {" A ": {group: g}}", "10/s, burst 3"},
		{"rate: 1/s, overrides: {" A ": {group: g, burst: 2}, " B
		 ": {group: g, rate: 9/s}}",
		 "9/s, burst 2"},
		{"rate: 1/s, overrides: {" A ": {group: g}, " B ": {group: h, rate: 9/s}}",
		 "1/s, burst 1"},
		{"rate: 1mbit, overrides: {" A ": {group: g, rate: 1MB/s}, " B
		 ": {group: g, rate: 8mbit}}",
		 "1MB/s, burst 1MB"},
		{"rate: 1mbit, overrides: {" A ": 0}", "refuses all"},
		{"rate: 0, overrides: {" A ": 8mbit}", "8mbit, burst 1MB"},
		{"rate: 0B, overrides: {" A ": 5/s}", "5/s, burst 5"},
		{"rate: 1/s, algorithm: fixed-window, overrides: {" A ": 5/s}",
		 "5/s, fixed window"},
		{"rate: 1/s, overrides: [{" B ": 2/s}, {'::ffff:" A "': 3/s}]", "3/s, burst 3"},
		{"rate: 1/s, overrides: {<<: [{" A ": 2/s}, {" A ": 3/s}]}", "2/s, burst 2"},
		{"rate: 1/s, overrides: {<<: {" A ": 2/s}, " A ": 4/s}", "4/s, burst 4"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY policy = policy_of_rule(cases[i][0]);
		const struct rule *rule = &policy.rules.items[0];
		const struct override *first = &rule->overrides.items[0];
		AUTO_FREE char *limit = rule_describe_rate(rule, &first->rate, first->burst);

		assert_string_equal(limit, cases[i][1]);
		assert_int_equal(first->rate.unit, rule->rate.unit);
		assert_reads_back(&policy);
	}
}

static void override_that_cannot_work_is_refused(void **state)
{
	static const struct refusal cases[] = {
		{"rate: 1/s, overrides: {192.0.2.0/24: 1/s,\n192.0.2.9/24: 2/s}",
		 "p:2: overrides: 192.0.2.0/24 is given twice"},
		{"rate: 1/s, overrides: {" A ": 1/s,\n" B ": 1mbit}",
		 "p:2: rule \"r\": overrides: " B ": its rate is in bytes, but that of the rule"},
		{"rate: 0, overrides: {" A ": 1/s, " B ": 1mbit}",
		 "but that of " A " is in packets"},
		{"rate: 1/s, overrides: {" A ": {burst: 1KB}}", "the rate is in packets"},
		{"rate: 0, overrides: {" A ": {burst: 5}}", "burst has no effect with rate: 0"},
		{"rate: 1/s, algorithm: fixed-window, overrides: {" A ": 0.5/s}", "whole number"},
		{"rate: 1/s, algorithm: fixed-window, overrides: {" A ": {burst: 5}}",
		 "no effect with fixed-window"},
		{"rate: 1/s, per: total, overrides: {" A ": 5/s}", "can only be unlimited"},
		{"rate: 1/s, overrides: {" A ": {group: g, rate: 1/s}, " B
		 ": {group: g, rate: 2/s}}",
		 "its rate differs from that of " A},
		{"rate: 1/s, overrides: {" A ": {group: g, burst: 1}, " B ": {group: g, burst: 2}}",
		 "its burst differs from that of " A},
		{"overrides: {" A ": unlimted}", "write the word unlimited"},
		{"overrides: {" A ": }", "needs a rate"},
		{"overrides: {" A ": {brust: 5}}", "did you mean \"burst\"?"},
		{"overrides: {" A ": {port: 5}}", "belongs in a rule, not in an override"},
		{"overrides: {" A ": {group: a b}}", "1 to 63 letters"},
		{"overrides: {example.com: 1/s}", "not an IP address"},
		{"overrides: " A, "expected \"prefix: limit\" pairs"},
	};

	assert_rules_refused(cases, ARRAY_SIZE(cases));
}

static void the_most_overrides_load_in_order_with_their_groups(void **state)
{
	AUTO_FREE char *keys = NULL;
	AUTO_POLICY policy = {0};
	size_t size;
	FILE *out = open_memstream(&keys, &size);

	fputs("rate: 1/s, overrides: {", out);
	for (int i = RULE_MAX_OVERRIDES - 1; i >= 0; i--) {
		fprintf(out, "2001:db8:%x::/48: {group: g%d", i, i % 10000);
		fprintf(out, i < 10000 ? ", rate: %d/s},\n" : "},\n", i + 1);
	}
	fputs("}", out);
	assert_int_equal(fclose(out), 0);
	policy = policy_of_rule(keys);
	assert_int_equal(policy.rules.items[0].overrides.count, RULE_MAX_OVERRIDES);
	for (int i = 0; i < RULE_MAX_OVERRIDES; i++)
		assert_int_equal(policy.rules.items[0].overrides.items[i].rate.count,
				 i % 10000 + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(limit_follows_the_group_and_then_the_rule),
		cmocka_unit_test(override_that_cannot_work_is_refused),
		cmocka_unit_test(the_most_overrides_load_in_order_with_their_groups),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
