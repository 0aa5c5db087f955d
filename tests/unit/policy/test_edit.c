#include <string.h>

#include "policy/edit.h"
#include "unit/support/check.h"

#define A "192.0.2.1"
#define B "192.0.2.2"

#define GROUP_LIMIT	     "{rate: 2/s, burst: 7, group: g}"
#define GROUP_WITH_ONE_GIVER "rate: 1/s, overrides: {" A ": " GROUP_LIMIT ", " B ": {group: g}}"
#define R		     "rules: [{name: r, "

/* `command` is "VERB RULE [@SOURCE] ARGUMENT...". */
static int run(struct policy *policy, const char *command, struct error *err)
{
	AUTO_FREE char *copy = memory_format("%s", command);
	CLEANUP(strings_free) string_list arguments = {0};
	char *rest = copy;
	const char *verb = strsep(&rest, " ");
	struct edit edit = {strsep(&rest, " "), &arguments, "/", NULL, false};
	struct prefix source;

	if (rest && *rest == '@') {
		source = prefix_of(strsep(&rest, " ") + 1);
		edit.source = &source;
	}
	while (rest)
		*vector_add(&arguments) = memory_format("%s", strsep(&rest, " "));
	if (!strcmp(verb, "add"))
		return policy_add(policy, &edit, err);
	return (strcmp(verb, "set") ? policy_unset : policy_set)(policy, &edit, err);
}

static void assert_diff(const struct policy *before, const struct policy *after, const char *wanted)
{
	CLEANUP(strings_free) string_list lines = policy_diff(before, after);
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	for (size_t i = 0; i < lines.count; i++)
		fprintf(out, "%s%s", i ? "\n" : "", lines.items[i]);
	assert_int_equal(fclose(out), 0);
	assert_string_equal(text, wanted);
}

static void edited_rule_equals_one_written_so(void **state)
{
	static const char *const cases[][3] = {
		{"rate: 1/s, burst: 5", "set r rate=10/s", "rate: 10/s, burst: 5"},
		{"rate: 1/s, burst: 5, port: 22", "set r burst= port=", "rate: 1/s"},
		{"rate: 1/s, exempt: []", "set r exempt=", "rate: 1/s"},
		{"rate: 1/s, payload: {hex: ff}, fragment: false",
		 "set r payload= fragment=", "rate: 1/s"},
		{"rate: 1/s, payload: {offset: 2, hex: ffff}", "set r payload={\"text\":\"a\"}",
		 "rate: 1/s, payload: {hex: 61}"},
		{"rate: 1/s, from-files: /a", "set r except-files=b,c",
		 "rate: 1/s, from-files: /a, except-files: [/b, /c]"},
		{"rate: 1/s, ipv4-prefix: 24, max-sources: 9", "set r per=port",
		 "rate: 1/s, per: port, max-sources: 9"},
		{"rate: 1/s, burst: 5", "set r rate=0", "rate: 0"},
		{"rate: 1/s, burst: 5", "set r rate=8mbit", "rate: 8mbit"},
		{"rate: 1/s, burst: 5", "set r algorithm=fixed-window",
		 "rate: 1/s, algorithm: fixed-window"},
		{"rate: 1/s, max-sources: 9, ipv4-prefix: 24", "set r per=total",
		 "rate: 1/s, per: total"},
		{"rate: 1/s, ban-after: 5/s, ban-for: 1h", "set r ban-after=", "rate: 1/s"},
		{"rate: 1/s, ban-after: 5/s, ban-scope: all", "set r action=count",
		 "rate: 1/s, action: count, ban-after: 5/s, ban-scope: all"},
		{"rate: 1/s, action: mark, mark: 4", "set r action=count",
		 "rate: 1/s, action: count, mark: 4"},
		{"rate: 1/s, overrides: {" B ": 0}", "set r @" A " 5/s",
		 "rate: 1/s, overrides: {" A ": 5/s, " B ": 0}"},
		{"rate: 1/s, overrides: {" A ": {burst: 5}}", "set r rate=9/s",
		 "rate: 9/s, overrides: {" A ": {burst: 5}}"},
		{"rate: 1/s, overrides: {" A ": {burst: 5}}", "set r rate=0",
		 "rate: 0, overrides: {" A ": {}}"},
		{"rate: 1/s, overrides: {" A ": {burst: 5}}", "set r @" A " rate=9/s",
		 "rate: 1/s, overrides: {" A ": {rate: 9/s, burst: 5}}"},
		{"rate: 1/s, overrides: {" A ": {burst: 5, group: g}}", "set r @" A " unlimited",
		 "rate: 1/s, overrides: {" A ": unlimited}"},
		{"rate: 1/s, overrides: {" A ": unlimited}", "set r @" A " burst=5",
		 "rate: 1/s, overrides: {" A ": {burst: 5}}"},
		{"rate: 1/s, overrides: {" A ": {rate: 2/s, group: g}}",
		 "set r @" A " group=", "rate: 1/s, overrides: {" A ": 2/s}"},
		{GROUP_WITH_ONE_GIVER, "unset r @" A,
		 "rate: 1/s, overrides: {" B ": " GROUP_LIMIT "}"},
		{GROUP_WITH_ONE_GIVER, "set r @" A " unlimited",
		 "rate: 1/s, overrides: {" A ": unlimited, " B ": " GROUP_LIMIT "}"},
		{GROUP_WITH_ONE_GIVER, "set r @" A " group= rate=9/s",
		 "rate: 1/s, overrides: {" A ": {rate: 9/s, burst: 7}, " B ": " GROUP_LIMIT "}"},
		{"rate: 1/s, overrides: {" A ": &g {rate: 2/s, group: g}, " B ": *g}",
		 "set r @" B " rate=3/s",
		 "rate: 1/s, overrides: {" A ": &g {rate: 3/s, group: g}, " B ": *g}"},
		{"rate: 0, overrides: {" A ": 1mbit}", "unset r @" A, "rate: 0"},
		{"rate: 1/s, overrides: {" A ": 0, " B ": 0}", "unset r @" A,
		 "rate: 1/s, overrides: {" B ": 0}"},
		{"rate: 1/s, overrides: {" A ": 0}", "set r overrides=", "rate: 1/s"},
		{"rate: 1mbit, burst: 5KB, warm-up: 1s, syn: true",
		 "set r algorithm=connections limit=9", "algorithm: connections, limit: 9"},
		{"algorithm: connections, limit: 9, idle-timeout: 1h",
		 "set r algorithm= rate=1mbit", "rate: 1mbit"},
		{"algorithm: connections, limit: 9", "set r @" A " limit=50",
		 "algorithm: connections, limit: 9, overrides: {" A ": 50}"},
		{"algorithm: connections, limit: 9, overrides: {" A ": &g {limit: 2, group: g}, " B
		 ": *g}",
		 "set r @" B " 3",
		 "algorithm: connections, limit: 9, overrides: {" A ": &g {limit: 3, group: g}, " B
		 ": *g}"},
		{"rate: 1/s, algorithm: sliding-window, slots: 4", "set r algorithm=leaky-bucket",
		 "rate: 1/s, algorithm: leaky-bucket"},
		{"rate: 1/s, action: mark, mark: 1/1", "set r action=reject",
		 "rate: 1/s, action: reject"},
		{"rate: 1/s, ban-after: 5/s", "set r action=mark mark=0x10",
		 "rate: 1/s, action: mark, mark: 16"},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY policy = policy_of_rule(cases[i][0]);
		AUTO_POLICY wanted = policy_of_rule(cases[i][2]);
		struct error err;

		assert_accepted(cases[i][1], run(&policy, cases[i][1], &err), &err);
		assert_same_policy(&policy, &wanted);
		assert_diff(&policy, &wanted, "");
	}
}

static void rules_come_and_go(void **state)
{
	AUTO_POLICY policy = policy_of("rules: [{name: a, rate: 0}, {name: b, rate: 1/s}]");
	AUTO_POLICY wanted =
		policy_of("rules: [{name: b, rate: 1/s}, {name: c, rate: 2/s, port: [22, 80]}]");
	struct error err;

	assert_int_equal(run(&policy, "add c rate=2/s port=22,80", &err), 0);
	assert_int_equal(run(&policy, "unset a", &err), 0);
	assert_same_policy(&policy, &wanted);
}

static void bad_edit_names_its_cause_and_changes_nothing(void **state)
{
	static const struct refusal cases[] = {
		{"set shh rate=1/s", "no rule named \"shh\"; did you mean \"ssh\"?"},
		{"unset \033[2J", "no rule named \"\\x1b[2J\""},
		{"add ssh rate=1/s", "change it with \"weir set\""},
		{"add new port=22", "\"rate\" is required"},
		{"add a/b rate=1/s", "1 to 63 letters"},
		{"add new @" A " rate=1/s", "for an override"},
		{"set ssh", "say what to set"},
		{"set ssh name=x", "name cannot be set"},
		{"set ssh mode=tc", "\"weir apply\""},
		{"set ssh rate=", "\"rate\" is required"},
		{"set ssh 5/s", "is not KEY=VALUE"},
		{"set ssh port=80 brust=1", "did you mean \"burst\"?"},
		{"set ssh burst= burst=1", "repeated key"},
		{"set ssh rate=0 burst=1", "burst has no effect"},
		{"set ssh rate=1mbit", "a rule and its overrides have one unit"},
		{"set ssh algorithm=connections limit=5",
		 "it has a rate, but connections takes a limit"},
		{"set ssh @" A " limit=5", "only for algorithm: connections"},
		{"set ssh per=total", "can only be unlimited"},
		{"set ssh @" A " rate=0 burst=1", "burst has no effect"},
		{"set ssh @" A " rate=1/s group=g", "the group \"g\" has one limit"},
		{"set ssh @" A " port=22", "not in an override"},
		{"unset ssh @" A, "no override for " A "; did you mean 192.0.2.0/24?"},
		{"unset ssh port=22", "weir set RULE KEY="},
	};
	AUTO_POLICY before = policy_of("rules: {name: ssh, port: 22, rate: 1/s, burst: 5, "
				       "overrides: {192.0.2.0/24: {rate: 2/s, group: g}}}");
	AUTO_POLICY policy = policy_copy(&before);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error err;

		assert_refused(&cases[i], run(&policy, cases[i].input, &err), &err);
		assert_same_policy(&policy, &before);
	}
}

static void any_run_of_edits_leaves_a_policy_that_reads_back(void **state)
{
	static const char *const targets[] = {"set r", "set r", "set r @" A, "set r @" B};
	static const char *const arguments[] = {"rate=0",
						"rate=0B",
						"rate=5/s",
						"rate=0.5/s",
						"rate=8mbit",
						"rate=",
						"burst=3",
						"burst=1KB",
						"burst=",
						"group=g",
						"group=",
						"unlimited",
						"per=total",
						"per=",
						"algorithm=fixed-window",
						"algorithm=",
						"ban-after=5/s",
						"ban-for=1h",
						"action=count",
						"action=",
						"max-sources=9",
						"overrides=",
						"algorithm=sliding-window",
						"algorithm=sliding-log",
						"algorithm=leaky-bucket",
						"algorithm=connections limit=4 overrides=",
						"algorithm= rate=1/s overrides=",
						"limit=7",
						"slots=3",
						"warm-up=1s",
						"max-delay=1s",
						"action=mark mark=1/3"};
	AUTO_POLICY policy = policy_of_rule("rate: 1/s");
	uint64_t seed = 3;
	int changes = 0;

	for (int i = 0; i < 5000; i++) {
		AUTO_POLICY before = policy_copy(&policy);
		const char *target = random_item(&seed, targets);
		AUTO_FREE char *command =
			memory_format("%s %s", target, random_item(&seed, arguments));
		CLEANUP(strings_free) string_list lines = {0};
		struct error err;

		if (run(&policy, command, &err))
			assert_same_policy(&policy, &before);
		assert_reads_back(&policy);
		lines = policy_diff(&before, &policy);
		changes += lines.count > 0;
		if (!lines.count)
			assert_same_policy(&policy, &before);
	}
	assert_true(changes > 1000);
}

static void diff_gives_old_and_new_values(void **state)
{
	static const char *const cases[][3] = {
		{R "rate: 10/min}]", R "rate: 5/min}]",
		 "rule r: rate 10/min -> 5/min\nrule r: burst 10 -> 5"},
		{R "rate: 1/s, burst: 5}]", R "rate: 0}]",
		 "rule r: rate 1/s -> 0\nrule r: burst 5 -> none"},
		{R "rate: 0}]", R "rate: 0, port: [22, 80], ban-after: 5/s}]",
		 "rule r: port any -> 22,80\nrule r: ban-after none -> 5/s"},
		{R "rate: 0, port: 22}]", "rules: {name: s, rate: 1/s, overrides: {" A ": 0}}",
		 "rule r: removed: port=22 rate=0\nrule s: added: rate=1/s, with 1 override"},
		{R "rate: 0, overrides: {" A ": 1/s, '::1': 0}}]",
		 R "rate: 0, overrides: {" A ": unlimited, " B ": {rate: 2/s, group: g}}}]",
		 "rule r: override " A ": 1/s, burst 1 -> unlimited\n"
		 "rule r: override ::1 removed: refuses all\n"
		 "rule r: override " B " added: 2/s, burst 2, group g"},
		{R "rate: 1/s}]", R "algorithm: connections, limit: 5, exempt: known}]",
		 "rule r: rate 1/s -> none\nrule r: limit none -> 5\nrule r: burst 1 -> none\n"
		 "rule r: algorithm token-bucket -> connections\nrule r: exempt replies -> known"},
		{R "rate: 1/s}]", R "rate: 1/s, warm-up: 5s, action: mark, mark: 16}]",
		 "rule r: warm-up none -> 5s\nrule r: action drop -> mark\nrule r: mark none -> "
		 "0x10"},
		{"mode: tc", "deny-files: /a", "mode tc -> auto\ndeny-files none -> /a"},
		{"deny: ::1,::2,::3,::4,::5,::6,::7", "deny: ::2,::3,::4,::5,::6,::7,::8",
		 "deny gains ::8\ndeny loses ::1"},
		{"rules: []", "deny: ::1,::2,::3,::4,::5,::6,::7,::8",
		 "deny gains ::1,::2,::3,::4,::5,::6 and 2 more"},
		{R "rate: 0}, {name: s, rate: 0}]",
		 "rules: [{name: s, rate: 0}, {name: r, rate: 0}]",
		 "the rules are in another order"},
		{R "rate: 0}, {name: s, rate: 0}]",
		 "mode: tc\nrules: [{name: s, rate: 0}, {name: r, rate: 0}]", "mode auto -> tc"},
		{R "rate: 5/s}]", R "rate: 5/s, burst: 5}]", "rule r: burst 5 (default) -> 5"},
		{R "rate: 1k/s}]", R "rate: 1000pps}]", ""},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_POLICY before = policy_of(cases[i][0]);
		AUTO_POLICY after = policy_of(cases[i][1]);

		assert_diff(&before, &after, cases[i][2]);
	}
}

static void long_diff_is_summed_up(void **state)
{
	AUTO_POLICY before = policy_of_rule("rate: 1/s");
	AUTO_POLICY after = policy_copy(&before);
	CLEANUP(strings_free) string_list lines = {0};

	for (int i = 0; i < 200; i++) {
		AUTO_FREE char *set = memory_format("set r @192.0.2.%d unlimited", i);
		AUTO_FREE char *add = memory_format("add r%d rate=0", i);
		struct error err;

		assert_int_equal(run(&after, set, &err) || run(&after, add, &err), 0);
	}
	lines = policy_diff(&before, &after);
	assert_int_equal(lines.count, 101);
	assert_string_equal(lines.items[10],
			    "rule r: more overrides: 190 added, 0 removed, 0 changed");
	assert_string_equal(lines.items[100], "and 111 more");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(edited_rule_equals_one_written_so),
		cmocka_unit_test(rules_come_and_go),
		cmocka_unit_test(bad_edit_names_its_cause_and_changes_nothing),
		cmocka_unit_test(any_run_of_edits_leaves_a_policy_that_reads_back),
		cmocka_unit_test(diff_gives_old_and_new_values),
		cmocka_unit_test(long_diff_is_summed_up),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
