#include <string.h>

#include "policy/keys/keys.h"
#include "policy/rule.h"
#include "unit/support/check.h"

static void every_key_reaches_its_field(void **state)
{
	AUTO_POLICY policy = policy_of_rule(
		"direction: out, proto: tcp, port: [22, 8000-8100], source-port: 53, syn: true, "
		"from: 192.0.2.0/24, to: [198.51.100.7, '::1'], per: [source, destination], "
		"ipv4-prefix: 24, ipv6-prefix: 48, rate: 2MB/s, burst: 64KB, action: count, "
		"max-sources: 1k");
	const struct rule *rule = policy_find_rule(&policy, "r");

	assert_int_equal(rule->direction, OUTBOUND);
	assert_memory_equal(rule->protos.items, ((struct range[]){{6, 6}}), 4);
	assert_memory_equal(&rule->ports.items[0].ports, (&(struct range){22, 22}), 4);
	assert_memory_equal(&rule->ports.items[1].ports, (&(struct range){8000, 8100}), 4);
	assert_memory_equal(rule->source_ports.items, ((struct range[]){{53, 53}}), 4);
	assert_true(rule->syn);
	assert_string_equal(prefix_format(&rule->from.items[0]).text, "192.0.2.0/24");
	assert_string_equal(prefix_format(&rule->to.items[1]).text, "::1");
	assert_int_equal(rule->per, PER_SOURCE | PER_DESTINATION);
	assert_int_equal(rule->prefix_length[FAMILY_IPV4], 24);
	assert_int_equal(rule->prefix_length[FAMILY_IPV6], 48);
	assert_int_equal(rule->rate.count, 2000000);
	assert_int_equal(rule->burst, 64000);
	assert_int_equal(rule->action, ACTION_COUNT);
	assert_int_equal(rule->max_sources, 1000);
	assert_null(policy_find_rule(&policy, "R"));
}

static void ban_keys_and_their_defaults(void **state)
{
	AUTO_POLICY bare = policy_of_rule("rate: 1/s, ban-after: 1000/10s");
	AUTO_POLICY full = policy_of_rule(
		"rate: 1MB/s, ban-after: 10M/day, ban-for: 366d, ban-scope: all, ban-renew: true");

	assert_int_equal(bare.rules.items[0].ban_after.count, 1000);
	assert_int_equal(bare.rules.items[0].ban_after.period_ns, 10 * SECOND_NS);
	assert_int_equal(bare.rules.items[0].ban_for_ns, 600 * SECOND_NS);
	assert_int_equal(bare.rules.items[0].ban_scope, BAN_RULE);
	assert_false(bare.rules.items[0].ban_renew);
	assert_int_equal(full.rules.items[0].ban_for_ns, 366 * DAY_NS);
	assert_int_equal(full.rules.items[0].ban_scope, BAN_ALL);
	assert_true(full.rules.items[0].ban_renew);
}

static void defaults_follow_the_other_keys(void **state)
{
	static const struct {
		const char *keys;
		unsigned int exempt;
		const char *limit;
	} cases[] = {
		{"rate: 1000/s", EXEMPT_REPLIES, "1000/s, burst 1000, per source"},
		{"rate: 100/10s, per: total", EXEMPT_REPLIES, "100/10s, burst 100, in total"},
		{"rate: 2.5/s, exempt: []", 0, "2.5/s, burst 2, per source"},
		{"rate: 0.5/s, per: destination", 0, "0.5/s, burst 1, per destination"},
		{"rate: 9/s, per: 'source, destination'", 0,
		 "9/s, burst 9, per source and destination"},
		{"rate: 9/s, direction: out", 0, "9/s, burst 9, per destination"},
		{"rate: 9/s, direction: out, per: total", 0, "9/s, burst 9, in total"},
		{"rate: 8mbit", 0, "8mbit, burst 1MB, per source"},
		{"rate: 8mbit, exempt: replies", EXEMPT_REPLIES, "8mbit, burst 1MB, per source"},
		{"rate: 5GiB/day, algorithm: fixed-window", 0,
		 "5GiB/day, fixed window, per source"},
		{"rate: 0", EXEMPT_REPLIES, "refuses all"},
		{"rate: 1/s, per: total, exempt: [established, known]",
		 EXEMPT_ESTABLISHED | EXEMPT_KNOWN, "1/s, burst 1, in total"},
		{"rate: 1/s, ban-after: 1k/10s, overrides: {192.0.2.1: 2/s}", EXEMPT_REPLIES,
		 "1/s, burst 1, per source, 1 override, ban after 1000/10s"},
		{"rate: 0, overrides: {192.0.2.1: 1mbit, 192.0.2.2: 0}", EXEMPT_REPLIES,
		 "refuses all, 2 overrides"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY policy = policy_of_rule(cases[i].keys);
		const struct rule *rule = &policy.rules.items[0];
		AUTO_FREE char *limit = rule_describe_limit(rule);

		assert_string_equal(limit, cases[i].limit);
		assert_int_equal(rule->exempt, cases[i].exempt);
		assert_int_equal(rule->prefix_length[FAMILY_IPV4], 32);
		assert_int_equal(rule->prefix_length[FAMILY_IPV6], 64);
		assert_int_equal(rule->max_sources, 65536);
	}
}

static void changed_rule_equals_one_written_so(void **state)
{
	static const char *const cases[][3] = {
		{"rate: 10/s", "rate: 8mbit", "rate: 8mbit"},
		{"rate: 10/s, burst: 10", "rate: 99/s", "rate: 99/s, burst: 10"},
		{"rate: 1/s", "direction: out", "rate: 1/s, direction: out"},
		{"rate: 1/s, port: 22, per: total", "{port: 80, per: source}",
		 "rate: 1/s, port: 80, per: source"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY changed = policy_of_rule(cases[i][0]);
		AUTO_POLICY wanted = policy_of_rule(cases[i][2]);
		CLEANUP(document_free) struct document document = {0};
		const char *text = cases[i][1];
		const struct node *change;
		struct fault fault = NO_FAULT;

		assert_int_equal(document_read(&document, text, strlen(text), &change, &fault), 0);
		assert_int_equal(rule_read(&changed.rules.items[0], change, &fault), 0);
		assert_same_policy(&changed, &wanted);
	}
}

static void keys_as_people_type_them(void **state)
{
	static const char *const cases[][2] = {
		{"proto: TCP", "proto: [6]"},
		{"proto: icmp", "proto: [1, 58]"},
		{"proto: tcp, udp, port: 22, 80", "proto: [tcp, udp], port: [22, 80]"},
		{"port: '22, 80,'", "port: [22, 80]"},
		{"port: 8000 - 8100", "port: [8000-8100]"},
		{"port: [[22, 80], 443]", "port: [22, 80, 443]"},
		{"from: 192.0.2.1, 2001:db8::/32", "from: [192.0.2.1, 2001:db8::/32]"},
		{"port: 22.0, burst: 5.0", "port: 22, burst: 5"},
		{"syn: Yes", "syn: true"},
		{"syn: no, proto: udp", "syn: false, proto: udp"},
		{"ipv4-prefix: /24", "ipv4-prefix: 24"},
		{"action: ' Count '", "action: count"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *typed = memory_format("%s, rate: 1/s", cases[i][0]);
		AUTO_FREE char *clean = memory_format("%s, rate: 1/s", cases[i][1]);
		AUTO_POLICY a = policy_of_rule(typed);
		AUTO_POLICY b = policy_of_rule(clean);

		assert_same_policy(&a, &b);
	}
}

static void rule_that_cannot_work_is_refused(void **state)
{
	static const struct refusal cases[] = {
		{"port: 22", "\"rate\" is required"},
		{"rate: 1/s, burst: 0", "at least 1"},
		{"rate: 1/s, burst: 64KB", "rate is in packets"},
		{"rate: 1mbit, burst: 1500", "rate is in bytes"},
		{"rate: 0, burst: 5", "burst has no effect with rate: 0"},
		{"rate: 1/s, burst: 5, algorithm: fixed-window", "no effect with fixed-window"},
		{"rate: 100bit, algorithm: fixed-window", "whole number of bytes"},
		{"rate: 0.5/s, algorithm: fixed-window", "whole number of packets"},
		{"rate: 1/s, proto: icmp, port: 22", "proto icmp has no ports"},
		{"rate: 1/s, proto: [tcp, 89], source-port: 22", "proto ospf has no ports"},
		{"rate: 1/s, proto: udp, syn: true", "only tcp"},
		{"rate: 1/s, from: 192.0.2.1, to: '::1'", "from IPv4 to IPv6"},
		{"rate: 1/s, direction: out, exempt: replies", "only inbound"},
		{"rate: 1/s, per: total, ipv4-prefix: 24", "ipv4-prefix has no effect"},
		{"rate: 1/s, per: total, ipv6-prefix: 48", "ipv6-prefix has no effect"},
		{"rate: 1/s, per: total, max-sources: 9", "max-sources has no effect"},
		{"rate: 1/s, direction: out, exempt: known", "only inbound"},
		{"rate: 1/s, ban-after: 5/s, per: total", "no effect without per: source"},
		{"rate: 1/s, ban-after: 5/s, per: [source, destination]", "without per: source"},
		{"rate: 1/s, ban-after: 5/s, direction: out, per: source", "with direction: out"},
		{"rate: 1/s, ban-after: 5/s, action: mark, mark: 1", "no effect with action: mark"},
		{"rate: 1/s, ban-for: 1h", "ban-for has no effect without ban-after"},
		{"rate: 1/s, ban-scope: all", "ban-scope has no effect without ban-after"},
		{"rate: 1/s, ban-renew: true", "ban-renew has no effect without ban-after"},
		{"rate: 1/s, per: [source, total]", "total stands alone"},
	};

	assert_rules_refused(cases, ARRAY_SIZE(cases));
}

static void bad_values_name_their_cause(void **state)
{
	static const struct refusal cases[] = {
		{"proto: []", "proto: the list is empty"},
		{"port: ", "port: the list is empty"},
		{"source-port: ''", "source-port: the list is empty"},
		{"from: [[]]", "from: the list is empty"},
		{"to: ','", "to: the list is empty"},
		{"per: []", "per: needs a value"},
		{"exempt: ", "write [] for none"},
		{"port: [22, ~]", "item of the list is empty"},
		{"port: 65536", "from 0 to 65535"},
		{"port: -1", "from 0 to 65535"},
		{"port: 22 80", "put commas"},
		{"port: 90-80", "write 80-90"},
		{"port: ! 22", "does not negate"},
		{"proto: any", "leave the key out"},
		{"proto: 256", "from 0 to 255"},
		{"proto: tpc", "did you mean \"tcp\"?"},
		{"algorithm: token_bucket", "did you mean \"token-bucket\"?"},
		{"direction: inbound", "did you mean \"in\"?"},
		{"action: explode", "the choices are drop, count"},
		{"ipv4-prefix: 33", "from 0 to 32"},
		{"max-sources: 0", "from 1 to 10000000"},
		{"max-sources: 10000001", "from 1 to 10000000"},
		{"max-sources: 64KB", "not a whole number"},
		{"ban-after: 1000", "has no period"},
		{"ban-after: 0", "whole number of packets from 1"},
		{"ban-after: 2.5/s", "whole number of packets from 1"},
		{"ban-after: 1MB/s", "whole number of packets from 1"},
		{"ban-after: 10000001/s", "from 1 to 10000000"},
		{"ban-for: 999ms", "not from 1s to 366 days"},
		{"ban-for: 367d", "not from 1s to 366 days"},
		{"ban-for: 600", "needs a unit of time"},
		{"rate: [1/s]", "not a list"},
		{"rate: {a: b}", "no keys of its own"},
		{"rate: 1,000/s", "without commas"},
		{"rate: 1/s, burst: 1,000", "without commas"},
		{"port: 22, rate:1/s", "a colon and a space"},
		{"port: 22, syn", "syn: needs a value"},
	};

	assert_rules_refused(cases, ARRAY_SIZE(cases));
}

static void help_lists_keys_with_their_defaults(void **state)
{
	AUTO_FREE char *help = NULL;
	size_t size;
	FILE *out = open_memstream(&help, &size);

	rule_print_keys(out);
	keys_print(&policy_keys, out);
	assert_int_equal(fclose(out), 0);
	assert_non_null(strstr(help, "(default: one period's worth)"));
	assert_non_null(strstr(help, "max-flows"));
	assert_non_null(strstr(help, "(required with action: mark)"));
	assert_non_null(strstr(help, "payload"));
	assert_non_null(strstr(help, "metrics"));
	assert_null(strstr(help, "(null)"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_key_reaches_its_field),
		cmocka_unit_test(ban_keys_and_their_defaults),
		cmocka_unit_test(defaults_follow_the_other_keys),
		cmocka_unit_test(changed_rule_equals_one_written_so),
		cmocka_unit_test(keys_as_people_type_them),
		cmocka_unit_test(rule_that_cannot_work_is_refused),
		cmocka_unit_test(bad_values_name_their_cause),
		cmocka_unit_test(help_lists_keys_with_their_defaults),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
