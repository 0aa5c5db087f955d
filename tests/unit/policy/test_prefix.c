#include "unit/support/check.h"

static void prefixes_have_one_form(void **state)
{
	static const char *const cases[][2] = {
		{"192.0.2.1/32", "192.0.2.1"},
		{"192.0.2.9/24", "192.0.2.0/24"},
		{"192.0.2.9 / 29", "192.0.2.8/29"},
		{"192.0.2.9/0", "0.0.0.0/0"},
		{"2001:0DB8:0::1", "2001:db8::1"},
		{"2001:db8::ffff:0:0:1/65", "2001:db8:0:0:8000::/65"},
		{"2001:db8:1:2:3::/64", "2001:db8:1:2::/64"},
		{"::ffff:192.0.2.1", "192.0.2.1"},
		{"::ffff:c000:209/120", "192.0.2.0/24"},
		{"::ffff:0:0/96", "0.0.0.0/0"},
		{"::ffff:0:0/95", "::fffe:0:0/95"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct prefix prefix = prefix_of(cases[i][0]);

		assert_string_equal(prefix_format(&prefix).text, cases[i][1]);
	}
}

static void bad_prefixes_name_their_cause(void **state)
{
	static const struct refusal cases[] = {
		{"192.0.2.010", "leading zero as octal"},
		{"::ffff:192.0.02.1", "leading zero as octal"},
		{"192.0.2.0/024", "no leading zero"},
		{"192.0.2.0/33", "from 0 to 32"},
		{"192.0.2.0/", "from 0 to 32"},
		{"192.0.2.0/-0", "from 0 to 32"},
		{"192.0.2.0/4294967320", "from 0 to 32"},
		{"198.51.100.0/222001:db8::/32", "from 0 to 32"},
		{"2001:db8::/129", "from 0 to 128"},
		{"192.0.2.1-192.0.2.9", "is a range"},
		{"fe80::1%eth0", "has a zone"},
		{"192.0.2", "not an IP address"},
		{"example.org", "not an IP address"},
		{"", "not an IP address"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct prefix prefix;
		struct error err;

		assert_refused(&cases[i], prefix_parse(cases[i].input, &prefix, &err), &err);
	}
}

static void prefix_is_a_range_of_numbers(void **state)
{
	struct prefix prefix = prefix_of("192.0.2.0/24");
	struct address last = prefix_last(&prefix);

	assert_int_equal(prefix.address.high, 0xc000020000000000);
	assert_int_equal(prefix.address.low, 0);
	assert_int_equal(last.high, 0xc00002ffffffffff);
	assert_int_equal(last.low, UINT64_MAX);
}

static void outer_prefix_contains_and_precedes_inner(void **state)
{
	static const struct {
		const char *first, *second;
		bool contains;
	} cases[] = {
		{"192.0.2.0/24", "192.0.2.255", true},	 {"192.0.2.0/24", "192.0.2.0/25", true},
		{"192.0.2.0/24", "192.0.3.0", false},	 {"0.0.0.0/0", "::/0", false},
		{"2001:db8::/127", "2001:db8::1", true}, {"2001:db8::/127", "2001:db8::2", false},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct prefix first = prefix_of(cases[i].first),
			      second = prefix_of(cases[i].second);

		assert_int_equal(prefix_contains(&first, &second), cases[i].contains);
		assert_false(prefix_contains(&second, &first));
		assert_true(prefix_compare(&first, &second) < 0);
		assert_true(prefix_compare(&second, &first) > 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(prefixes_have_one_form),
		cmocka_unit_test(bad_prefixes_name_their_cause),
		cmocka_unit_test(prefix_is_a_range_of_numbers),
		cmocka_unit_test(outer_prefix_contains_and_precedes_inner),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
