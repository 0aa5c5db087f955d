#include <string.h>

#include "policy/edit.h"
#include "policy/lists/list.h"
#include "unit/support/check.h"

#define R "rate: 1/s, "

static void values_are_read_and_written_back(void **state)
{
	static const char *const cases[][3] = {
		{"icmp-type", "[Echo-Request, pong]", "['echo-request','echo-reply']"},
		{"icmp-type", "[8, 129, 2]",
		 "['ipv4/echo-request','ipv6/echo-reply','packet-too-big']"},
		{"icmp-type", "[200, ipv6/8, IPv4/3]",
		 "[200,'ipv6/8','ipv4/destination-unreachable']"},
		{"icmp-type", "[ipv4/128, 128]", "['ipv4/128','ipv6/echo-request']"},
		{"icmp-type", "nd-redirect", "['ipv6/redirect']"},
		{"payload", "{hex: 0011}", "{'offset':0,'hex':'0011'}"},
		{"payload", "{offset: 9000, hex: 0xFF 0x00 ab:cd}",
		 "{'offset':9000,'hex':'ff00abcd'}"},
		{"payload", "{hex: \\x0b\\x11}", "{'offset':0,'hex':'0b11'}"},
		{"payload", "{text: ' a, '}", "{'offset':0,'hex':'20612c20'}"},
		{"fragment", "no", "false"},
		{"fragment", "true", "true"},
		{"length", "[0-60, 65535]", "['0-60',65535]"},
		{"except-port", "22, 80-90", "[22,'80-90']"},
		{"port", "TCP/22, udp/5060-5061, 80", "['tcp/22','udp/5060-5061',80]"},
		{"except-port", "[sctp / 9]", "['sctp/9']"},
		{"except-proto", "[icmp, 112, ESP]", "['icmp','vrrp','esp']"},
		{"tcp-flags", "[No-Syn, ack]", "['ack','no-syn']"},
		{"tcp-window", "0, 512-1024", "[0,'512-1024']"},
		{"ttl", "[1, 200-255]", "[1,'200-255']"},
		{"except", "192.0.2.9/24", "['192.0.2.0/24']"},
		{"from-files", "/a", "['/a']"},
		{"except-files", "/a, /b", "['/a','/b']"},
		{"interface", "eth0, eth1", "['eth0','eth1']"},
		{"per", "[interface, port]", "['port','interface']"},
		{"exempt", "ongoing", "['ongoing']"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *keys = memory_format(R "%s: %s", cases[i][0], cases[i][1]);
		AUTO_POLICY policy = policy_of_rule(keys);
		AUTO_POLICY copy = policy_copy(&policy);
		json_auto_t *json = rule_to_json(copy.rules.items);
		AUTO_FREE char *text = json_dumps(json_object_get(json, cases[i][0]),
						  JSON_COMPACT | JSON_ENCODE_ANY);

		for (char *at = text; (at = strchr(at, '"'));)
			*at = '\'';
		assert_string_equal(text, cases[i][2]);
		assert_reads_back(&policy);
	}
}

static void icmp_name_is_a_number_in_each_family(void **state)
{
	AUTO_POLICY policy = policy_of_rule(R "icmp-type: echo-request");

	assert_int_equal(policy.rules.items[0].icmp_types.count, 2);
	assert_memory_equal(policy.rules.items[0].icmp_types.items,
			    ((struct range[]){{8, 8}, {384, 384}}), 8);
}

static void bad_values_name_their_cause(void **state)
{
	static const struct refusal cases[] = {
		{"icmp-type: 3", "destination-unreachable in IPv4 and time-exceeded in IPv6"},
		{"icmp-type: 256", "0 to 255"},
		{"port: 22/tcp", "the protocol comes first, by name, as in tcp/22"},
		{"port: icmp/22", "has no ports"},
		{"port: tpc/22", "did you mean \"tcp\""},
		{"port: tcp/", "not a number from 0 to 65535"},
		{"port: /22", "unknown value"},
		{"port: tcp/22 udp/53", "put commas in a list"},
		{"port: 80 tcp/22", "put commas in a list"},
		{"source-port: udp/53", "only port and except-port take a protocol"},
		{"ttl: 256", "0 to 255"},
		{"tcp-flags: [akc]", "did you mean \"ack\""},
		{"tcp-flags: []", "the list is empty"},
		{"icmp-type: echo-requst", "did you mean \"echo-request\""},
		{"icmp-type: ipv4/packet-too-big", "IPv4 has no type"},
		{"length: 65536", "0 to 65535"},
		{"payload: ff", "needs 1 to 16 bytes"},
		{"payload: {offset: 1}", "needs 1 to 16 bytes"},
		{"payload: {hex: fff}", "pairs of hex digits"},
		{"payload: {hex: ffzz}", "pairs of hex digits"},
		{"payload: {text: 12345678901234567}", "limit of 16 bytes"},
		{"payload: {text: \"\\xff\"}", "only ASCII"},
		{"payload: {hex: ff, text: a}", "not both"},
		{"payload: {hex: ff, offset: 9001}", "offset"},
		{"interface: eth*", "is a pattern"},
		{"from-files: []", "the list is empty"},
		{R "per: port, ipv4-prefix: 24", "without source or destination"},
		{R "per: port, overrides: {192.0.2.1: 2/s}", "can only be unlimited"},
		{R "direction: out, exempt: ongoing", "only inbound"},
	};

	assert_rules_refused(cases, ARRAY_SIZE(cases));
}

static void rule_that_can_match_nothing_is_refused(void **state)
{
	static const struct refusal cases[] = {
		{R "proto: tcp, payload: {hex: ff}", "tcp has no UDP payload"},
		{R "tcp-flags: [syn, no-syn]", "both syn and no-syn"},
		{R "tcp-flags: ack, syn: true", "syn: true means syn and no-ack"},
		{R "tcp-flags: ack, proto: [tcp, udp]", "proto udp is not tcp"},
		{R "tcp-window: 0, payload: {hex: ff}", "payload is for udp"},
		{R "tcp-flags: ack, except-proto: tcp",
		 "covers every protocol that the other keys leave"},
		{R "tcp-flags: ack, port: udp/53", "leave out udp"},
		{R "tcp-flags: ack, length: 0-39", "at least 40 bytes"},
		{R "proto: udp, port: [udp/53, tcp/22]", "leave out tcp"},
		{R "proto: [tcp, udp], port: tcp/22", "none is for proto udp"},
		{R "proto: [tcp, udp], except-proto: [udp, tcp]", "covers all of proto"},
		{R "syn: true, except-proto: tcp", "except-proto leaves it out"},
		{R "port: tcp/22, except-port: 22", "covers all of port"},
		{R "proto: tcp, except-port: tcp/0-65535", "covers every port"},
		{"algorithm: connections, limit: 1, ttl: 64", "cannot pick among their packets"},
		{"algorithm: connections, limit: 1, port: udp/53", "leave out udp"},
		{R "syn: true, payload: {hex: ff}", "syn is for tcp"},
		{R "proto: udp, icmp-type: ping", "udp has no ICMP types"},
		{R "port: 1, icmp-type: ping", "ICMP has no ports"},
		{R "payload: {hex: ff}, icmp-type: ping", "payload is for udp"},
		{R "proto: icmpv6, icmp-type: 8", "the ICMP of IPv4"},
		{R "from: 10.0.0.0/8, icmp-type: packet-too-big", "the ICMP of IPv6"},
		{R "except: 0.0.0.0/0, icmp-type: 8", "the ICMP of IPv4"},
		{R "from: 10.0.0.0/8, except: [10.128.0.0/9, 10.0.0.0/9]", "all of from"},
		{R "from: [10.0.0.1, 10.0.0.0/24, '::1'], except: [10.0.0.0/8, '::/0']",
		 "all of from"},
		{R "direction: out, to: 10.0.0.1, except: 10.0.0.0/8", "all of to"},
		{R "except: [0.0.0.0/1, 128.0.0.0/1, '::/0']", "all addresses"},
		{R "to: 10.0.0.1, except: 0.0.0.0/0", "all addresses"},
		{R "from-files: /a, except-files: [/b, /a]", "every file of from-files"},
		{R "port: 10-20, except-port: [16-30, 10-15]", "all of port"},
		{R "proto: tcp, except-port: 0-65535", "every port"},
		{R "length: 0-19", "at least 20 bytes"},
		{R "proto: tcp, length: 0-39", "at least 40 bytes"},
		{R "icmp-type: 128, length: 47", "at least 48 bytes"},
		{R "payload: {offset: 4, hex: ff}, length: 32", "at least 33 bytes"},
		{"algorithm: connections, limit: 1, length: 60", "length: connections"},
		{"algorithm: connections, limit: 1, fragment: false", "fragment: connections"},
		{"algorithm: connections, limit: 1, icmp-type: 8", "icmp-type: connections"},
		{"algorithm: connections, limit: 1, payload: {hex: ff}", "payload: connections"},
	};

	assert_rules_refused(cases, ARRAY_SIZE(cases));
}

static void rule_that_can_just_match_is_accepted(void **state)
{
	static const char *const cases[] = {
		R "from: 10.0.0.0/30, except: [10.0.0.0/31, 10.0.0.3]",
		R "port: 22, except-port: tcp/22",
		R "proto: udp, except-port: tcp/22",
		R "proto: icmp, except-proto: icmpv6",
		R "syn: true, tcp-flags: [syn, no-ece], tcp-window: 0",
		R "from: 10.0.0.1, from-files: /a, except: 10.0.0.1",
		R "from: 10.0.0.1, from-files: /a, to: '::1'",
		R "direction: out, from: 10.0.0.1, except: 10.0.0.1",
		R "except: 0.0.0.0/0",
		R "port: 10-20, except-port: [10-14, 16-20]",
		R "except-port: 0-65535",
		R "proto: tcp, fragment: true, length: 21",
		R "payload: {offset: 4, hex: ff}, length: 33",
		R "payload: {offset: 99, hex: ff}, fragment: true, length: 28",
		R "per: port, overrides: {192.0.2.1: unlimited}",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY policy = policy_of_rule(cases[i]);

		assert_reads_back(&policy);
	}
}

static void keys_of_several_parts_have_their_defaults(void **state)
{
	AUTO_POLICY inward = policy_of_rule(R "per: [source, port, interface]");
	AUTO_POLICY onward = policy_of_rule(R "per: [destination, port]");
	AUTO_FREE char *limit = rule_describe_limit(inward.rules.items);

	assert_string_equal(limit, "1/s, burst 1, per source, port and interface");
	assert_int_equal(inward.rules.items[0].exempt, EXEMPT_REPLIES);
	assert_int_equal(onward.rules.items[0].exempt, 0);
}

static void changed_payload_is_a_difference(void **state)
{
	AUTO_POLICY before = policy_of_rule("rate: 1/s");
	AUTO_POLICY after = policy_of_rule(R "payload: {hex: ff}");
	CLEANUP(strings_free) string_list lines = policy_diff(&before, &after);

	assert_int_equal(lines.count, 1);
	assert_string_equal(lines.items[0],
			    "rule r: payload any -> {\"offset\": 0, \"hex\": \"ff\"}");
}

static void files_tied_to_the_same_interfaces_make_one_list(void **state)
{
	AUTO_POLICY policy = policy_of(
		"{interfaces: eth*, deny-files: [/a, {file: /b, interface: [eth0, eth1]}, {files: "
		"[/c, /d], interface: [eth1, eth0]}, {file: /a, interface: bond0}]}");
	AUTO_POLICY copy = policy_copy(&policy);
	CLEANUP(lists_free) list_set lists = lists_of_policy(&copy);

	assert_int_equal(copy.deny_files.count, 1);
	assert_int_equal(copy.interface_deny_files.count, 2);
	assert_int_equal(lists.count, 2);
	assert_int_equal(lists.items[1].paths.count, 3);
	assert_reads_back(&policy);
}

static void interfaces_must_be_limited_and_few(void **state)
{
	char ties[1024] = "deny-files:",
	     names[2048] = "rules:\n- name: r\n  rate: 0\n  interface: ";

	for (int i = 0; i <= POLICY_MAX_INTERFACE_LISTS; i++)
		sprintf(ties + strlen(ties), "\n- {file: a, interface: e%d}", i);
	for (int i = 0; i <= POLICY_MAX_NAMED_INTERFACES; i++)
		sprintf(names + strlen(names), "e%d,", i);
	assert_policy_refused(ties, "limit of 16 sets");
	assert_policy_refused(names, "limit of 256");
	assert_policy_refused("deny-files: {file: a}", "both keys");
	assert_policy_refused("{interfaces: a, deny-files: {file: a, interface: b}}", "not among");
	assert_policy_refused("{interfaces: a, rules: {name: r, rate: 0, interface: b}}",
			      "not among");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(values_are_read_and_written_back),
		cmocka_unit_test(icmp_name_is_a_number_in_each_family),
		cmocka_unit_test(bad_values_name_their_cause),
		cmocka_unit_test(rule_that_can_match_nothing_is_refused),
		cmocka_unit_test(rule_that_can_just_match_is_accepted),
		cmocka_unit_test(keys_of_several_parts_have_their_defaults),
		cmocka_unit_test(changed_payload_is_a_difference),
		cmocka_unit_test(files_tied_to_the_same_interfaces_make_one_list),
		cmocka_unit_test(interfaces_must_be_limited_and_few),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
