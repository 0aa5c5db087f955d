#include "state/ssh_session.h"
#include "unit/support/check.h"

static void only_a_rule_that_admits_nothing_of_the_session_shuts_it_out(void **state)
{
	static const struct {
		const char *keys;
		bool shuts_out;
	} cases[] = {
		{"rate: 0", true},
		{"rate: 0, port: 2222, syn: true, exempt: established", true},
		{"rate: 0, handshake: true, action: reject", true},
		{"rate: 0, from: 192.0.2.0/24, to: 198.51.100.1", true},
		{"rate: 0, direction: out, source-port: 2222", true},
		{"rate: 5/s, overrides: {192.0.2.7: 0, 192.0.2.0/24: unlimited}", true},
		{"rate: 1/day", false},
		{"rate: 0, action: count", false},
		{"rate: 0, proto: udp", false},
		{"rate: 0, port: 22", false},
		{"rate: 0, except-port: tcp/2222", false},
		{"rate: 0, except: 192.0.2.7", false},
		{"rate: 0, from: 10.0.0.0/8", false},
		{"rate: 0, to: 198.51.100.2", false},
		{"rate: 0, exempt: known", false},
		{"rate: 0, tcp-flags: no-syn, exempt: established", false},
		{"rate: 0, tcp-flags: [syn, fin]", false},
		{"rate: 0, ttl: 1", false},
		{"rate: 0, direction: out, syn: true", false},
		{"rate: 0, overrides: {192.0.2.0/24: 5/s}", false},
	};
	struct ssh_session session;
	struct error err;

	assert_int_equal(ssh_session_parse("192.0.2.7 50000 198.51.100.1 2222", &session, &err), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY policy = policy_of_rule(cases[i].keys);

		if (rule_shuts_out(policy.rules.items, &session) != cases[i].shuts_out)
			fail_msg("%s", cases[i].keys);
	}
}

static void link_local_session_and_bare_address_are_read(void **state)
{
	struct ssh_session session;
	struct error err;

	assert_int_equal(ssh_session_parse("fe80::7%eth0 1 fe80::1%eth0 23", &session, &err), 0);
	assert_string_equal(prefix_format(&session.server).text, "fe80::1");
	assert_int_equal(ssh_session_parse("192.0.2.7", &session, &err), 0);
	assert_int_equal(session.server_port, 22);
	assert_int_not_equal(ssh_session_parse("junk 1", &session, &err), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_rule_that_admits_nothing_of_the_session_shuts_it_out),
		cmocka_unit_test(link_local_session_and_bare_address_are_read),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
