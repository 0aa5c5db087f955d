#include <string.h>
#include <unistd.h>

#include "unit/support/check.h"

#define CLEAN "interfaces: [eth0]\nrules:\n  - name: a\n    port: [22, 80]\n    rate: 10/s\n"

/* `item` is written `count` times, with any "#" in it replaced by the item's number. */
static char *repeated(const char *head, const char *item, size_t count, const char *tail)
{
	const char *mark = strchrnul(item, '#');
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fputs(head, out);
	for (size_t i = 0; i < count; i++) {
		fwrite(item, 1, (size_t)(mark - item), out);
		if (*mark)
			fprintf(out, "%zx%s", i & 0xffff, mark + 1);
	}
	fputs(tail, out);
	assert_int_equal(fclose(out), 0);
	return text;
}

static void top_level_keys_and_defaults(void **state)
{
	AUTO_POLICY bare = policy_of("rules: []");
	AUTO_POLICY full = policy_of("interfaces: eth0, eth0.100\nmode: TC\nallow: 192.0.2.1\n"
				     "deny: |\n  ::1\n  198.51.100.0/24\nmax-flows: 1M\n");

	assert_string_equal(attach_mode_name(bare.mode), "auto");
	assert_int_equal(bare.known_for_ns, DAY_NS);
	assert_int_equal(bare.max_flows, POLICY_DEFAULT_FLOWS);
	assert_string_equal(full.interfaces.items[1], "eth0.100");
	assert_int_equal(full.mode, MODE_TC);
	assert_int_equal(full.allow.count, 1);
	assert_int_equal(full.deny.count, 2);
	assert_int_equal(full.max_flows, 1000000);
}

static void paths_start_at_the_policy_file(void **state)
{
	static const char *const cases[][3] = {
		{"a.txt", "/etc/weir/a.txt"},
		{"./lists//a.txt, /b.txt", "/etc/weir/lists/a.txt", "/b.txt"},
		{"../a.txt", "/etc/weir/../a.txt"},
		{"my list.txt", "/etc/weir/my list.txt"},
		{"'a, b.txt '", "/etc/weir/a, b.txt "},
		{"\n- a,b\n- c", "/etc/weir/a,b", "/etc/weir/c"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *text = memory_format("allow-files: %s", cases[i][0]);
		AUTO_POLICY policy = {0};
		struct error err;

		assert_accepted(text,
				policy_parse(text, strlen(text), "/etc/weir/p.yaml", &policy, &err),
				&err);
		assert_int_equal(policy.allow_files.count, cases[i][2] ? 2 : 1);
		for (size_t j = 0; j < policy.allow_files.count; j++)
			assert_string_equal(policy.allow_files.items[j], cases[i][1 + j]);
		assert_reads_back(&policy);
	}
}

static void paths_in_arguments_start_at_the_working_directory(void **state)
{
	char *arguments[] = {"rate=1/s", "deny-files=a b"};
	AUTO_FREE char *here = getcwd(NULL, 0);
	AUTO_FREE char *wanted = memory_format("%s/a b", here);
	AUTO_POLICY policy = {0};
	struct error err;

	assert_int_equal(policy_from_arguments("eth[0-3]", arguments, 2, &policy, &err), 0);
	assert_string_equal(policy.deny_files.items[0], wanted);
	assert_string_equal(policy.interfaces.items[0], "eth[0-3]");
}

static void files_as_people_save_them(void **state)
{
	static const char *const cases[] = {
		"\xef\xbb\xbfinterfaces: eth0\r\nrules:\r\n- name: a\r\n  port: 22, 80\r\n  rate: "
		"10/s",
		"---\n" CLEAN "---\n",
		CLEAN "allow:\ndeny: []\n",
		"{\n\t\"interfaces\":[\"eth0\"],\n\t\"rules\":[{\"name\":\"a\",\"port\":[22,80],"
		"\"rate\":\"10\\/s\"}]\n}",
		"interfaces: eth0\nrules: {name: a, port: 22, 80, rate: !!str 10/s}",
	};
	AUTO_POLICY clean = policy_of(CLEAN);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY policy = policy_of(cases[i]);

		assert_same_policy(&policy, &clean);
	}
}

static void own_keys_beat_merged_and_earlier_beat_later(void **state)
{
	AUTO_POLICY merged = policy_of("rules:\n"
				       "- &a {name: a, rate: 1/s, port: &web [80, 443]}\n"
				       "- &b {<<: *a, name: b, rate: 2/s, port: [*web, 22]}\n"
				       "- {name: c, <<: [*b, *a]}\n");
	AUTO_POLICY plain = policy_of("rules:\n"
				      "- {name: a, rate: 1/s, port: [80, 443]}\n"
				      "- {name: b, rate: 2/s, port: [80, 443, 22]}\n"
				      "- {name: c, rate: 2/s, port: [80, 443, 22]}\n");

	assert_same_policy(&merged, &plain);
}

static void errors_give_file_line_and_cause(void **state)
{
	static const struct refusal cases[] = {
		{CLEAN "    brust: 5\n",
		 "p.yaml:6: unknown key \"brust\"; did you mean \"burst\"?"},
		{CLEAN "    rate: 5/s\n", "p.yaml:6: repeated key \"rate\""},
		{CLEAN "    mode: tc\n", "p.yaml:6: the key \"mode\" belongs at the top level"},
		{CLEAN "burst: 5\n", "p.yaml:6: the key \"burst\" belongs in a rule"},
		{CLEAN "    burst: 5KB\n    syn: true\n",
		 "p.yaml:6: rule \"a\": burst: the rate is"},
		{CLEAN "  - {name: a, rate: 0}\n", "p.yaml:6: an earlier rule is already named"},
		{CLEAN "  - rate: 0\n", "p.yaml:6: rule: the key \"name\" is required"},
		{CLEAN "  - name: a b\n", "p.yaml:6: name: \"a b\" must be 1 to 63 letters"},
		{CLEAN "  - ssh\n", "p.yaml:6: expected \"key: value\" pairs in a rule"},
		{CLEAN "allow:\n- 192.0.2.1\n- 192.0.2.256\n", "p.yaml:8: allow: \"192.0.2.256\""},
		{CLEAN "---\nmode: tc\n", "p.yaml:7: a second YAML document"},
		{CLEAN "\tburst: 5\n", "indent with spaces"},
		{CLEAN "allow: [::1]\n", "in quotes"},
		{CLEAN "allow:\n- 2001:db8::\n", "quote a value that ends with \":\""},
		{CLEAN "# caf\xe9 noir\n", "p.yaml:6: this is not UTF-8 text"},
		{CLEAN "metrics: x\n", "p.yaml:6: metrics: \"x\" is no address and port"},
		{"```yaml\n" CLEAN "```\n", "Markdown fence"},
		{CLEAN "mode:\u00a0tc\nallow: []\n", "no-break space"},
		{"# a\n%TAG !a! b\n---\n" CLEAN, "p.yaml:2: a policy has no use for %TAG"},
		{"# a\r%TAG !a! b\r---\r" CLEAN, "p.yaml:2: a policy has no use for %TAG"},
		{"mode: tc\r\nallow: []\r# caf\xe9 noir\r", "p.yaml:3: this is not UTF-8 text"},
		{"mode: tc\rallow: []\rdeny: [::1]\r", "in quotes"},
		{"metrics: -18446744073709551536", "is no address and port"},
		{"interface: eth0", "did you mean \"interfaces\"?"},
		{"rules:\n  ssh:\n    rate: 1/s\n", "p.yaml:2: rules is a list"},
		{"- name: a\n", "put \"rules:\" above"},
		{"# nothing\n", "p.yaml:1: the policy is empty"},
		{"allow: &a [*a]", "names no anchor"},
		{"interfaces: [eth0, eth0]", "listed twice"},
		{"interfaces: abcdefghijklmnop", "at most 15 bytes"},
		{"interfaces: eth0:1", "no slash, colon"},
		{"interfaces: ..", "not an interface name"},
		{"interfaces: eth[0,1]", "has a [ with no ]"},
		{"interfaces: *", "put a pattern in quotes"},
		{"known-for: 91d", "not from 1s to 90 days"},
		{"deny-files: [a, ./a]", "listed twice"},
		{"deny-files: \"a\\nb\"", "has a control or invisible character"},
		{"deny-files: https://example.com/a", "not URLs"},
		{"mode: \"tc\\0x\"", "NUL"},
		{"\"\\e[2J\\n\\x9b\": 1", "unknown key \"\\x1b[2J\\x0a\\u009b\""},
		{"mode: \"t\\u202ec\"", "\"t\\u202ec\""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		assert_policy_refused(cases[i].input, cases[i].message);
}

static void input_past_a_limit_is_refused(void **state)
{
	static const struct {
		const char *head, *item;
		size_t count;
		const char *tail, *message;
	} cases[] = {
		{"rules:\n", "- {name: r#, rate: 0}\n", 257, "", "p.yaml:258: there are more than"},
		{"allow: ", "[", 32, "", "limit of 32 levels"},
		{"allow: ", "[", 1000000, "", "limit of 32 levels"},
		{"rules: []", "                ", 1 << 20, "", "limit of 16 MiB"},
		{"deny-files: [", "f#,", 257, "]", "limit of 256"},
		{"deny-files: ", "f", 4096, "", "limit of 4095 bytes"},
		{"rules: {overrides: {", "1:#::1: 0, ", 30001, "}}", "limit of 30000"},
		{"interfaces: [", "e#,", 1025, "]", "limit of 1024"},
		{"rules: {rate: 0, name: ", "n", 64, "}", "1 to 63"},
		{"", "k", 1000, ": 1", "kkk...\""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *text =
			repeated(cases[i].head, cases[i].item, cases[i].count, cases[i].tail);

		assert_policy_refused(text, cases[i].message);
	}
}

static void input_at_the_limits_is_read(void **state)
{
	AUTO_FREE char *rules = repeated("rules:\n", "- {name: r#, rate: 0}\n", 256, "");
	AUTO_FREE char *opening = repeated("allow: ", "[", 31, "192.0.2.1");
	AUTO_FREE char *nested = repeated(opening, "]", 31, "\ndeny: [");
	AUTO_FREE char *rest = repeated(nested, "2001:db8:#::/48, ", 300000, "]");
	AUTO_FREE char *text = memory_format("%s%s", rules, rest);
	AUTO_POLICY policy = policy_of(text);

	assert_int_equal(policy.rules.count, 256);
	assert_int_equal(policy.allow.count, 1);
	assert_int_equal(policy.deny.count, 300000);
}

/* Each level holds the one before it `width` times. */
static char *alias_tower(int levels, int width)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	fputs("allow:\n- &a0 []\n", out);
	for (int level = 1; level <= levels; level++) {
		fprintf(out, "- &a%d [", level);
		for (int i = 0; i < width; i++)
			fprintf(out, "*a%d, ", level - 1);
		fputs("]\n", out);
	}
	assert_int_equal(fclose(out), 0);
	return text;
}

static void aliases_count_against_size_and_depth(void **state)
{
	AUTO_FREE char *bomb = alias_tower(20, 10);
	AUTO_FREE char *chain = alias_tower(40, 1);

	assert_policy_refused(bomb, "aliases expand the policy past the limit");
	assert_policy_refused(chain, "limit of 32 levels");
}

static void unreadable_file_is_named(void **state)
{
	static const struct refusal cases[] = {
		{"/nonexistent/a\nb", "/nonexistent/a\\x0ab: No such file"},
		{"/", "/: Is a directory"},
		{"/dev/zero", "limit of 16 MiB"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct policy policy;
		struct error err;

		assert_refused(&cases[i], policy_load(cases[i].input, &policy, &err), &err);
	}
}

static void arguments_make_the_policy_that_a_file_would(void **state)
{
	char *arguments[] = {"rate=10 Mbit", "port=22,80", "exempt=[]",
			     "from=::1",     "mode=tc",	   "deny=[192.0.2.1, 192.0.2.2]"};
	AUTO_POLICY policy = {0};
	AUTO_POLICY file = policy_of("interfaces: eth0\nmode: tc\ndeny: 192.0.2.1, 192.0.2.2\n"
				     "rules: {name: default, rate: 10mbit, port: [22, 80], "
				     "exempt: [], from: '::1'}");
	struct error err;

	assert_int_equal(
		policy_from_arguments("eth0", arguments, ARRAY_SIZE(arguments), &policy, &err), 0);
	assert_same_policy(&policy, &file);
}

static void bad_arguments_name_their_cause(void **state)
{
	static const struct refusal cases[] = {
		{"1000/s", "is not KEY=VALUE"},	       {"=5", "is not KEY=VALUE"},
		{"rate=2/s", "repeated key \"rate\""}, {"brust=5", "did you mean \"burst\"?"},
		{"mdoe=tc", "did you mean \"mode\""},  {"burst=", "burst: needs a value"},
		{"deny-files=\xff", "is not UTF-8"},   {"port=[22", "bad YAML"},
		{"rules=[]", "needs a policy file"},   {"proto=\033\xff", "\"\\x1b\\xff\""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char *arguments[] = {"rate=1/s", (char *)cases[i].input};
		struct policy policy;
		struct error err;

		assert_refused(&cases[i],
			       policy_from_arguments("eth0", arguments, 2, &policy, &err), &err);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(top_level_keys_and_defaults),
		cmocka_unit_test(paths_start_at_the_policy_file),
		cmocka_unit_test(paths_in_arguments_start_at_the_working_directory),
		cmocka_unit_test(files_as_people_save_them),
		cmocka_unit_test(own_keys_beat_merged_and_earlier_beat_later),
		cmocka_unit_test(errors_give_file_line_and_cause),
		cmocka_unit_test(input_past_a_limit_is_refused),
		cmocka_unit_test(input_at_the_limits_is_read),
		cmocka_unit_test(aliases_count_against_size_and_depth),
		cmocka_unit_test(unreadable_file_is_named),
		cmocka_unit_test(arguments_make_the_policy_that_a_file_would),
		cmocka_unit_test(bad_arguments_name_their_cause),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
