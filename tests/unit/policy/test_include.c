#include <ftw.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "policy/include.h"
#include "policy/lists/list.h"
#include "unit/support/check.h"

#define MAIN "interfaces: [eth0, eth1]\ninclude: conf.d/*.yaml\nrules: [{name: main, rate: 1/s}]\n"

static char *folder;

/* Each test has a folder of its own. Its name has wildcards, which must not count as such. */
static int enter_folder(void **state)
{
	folder = memory_format("/tmp/weir-include-[a]-XXXXXX");
	return !mkdtemp(folder) || chdir(folder) || mkdir("conf.d", 0700);
}

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	return remove(path);
}

static int remove_folder(void **state)
{
	AUTO_FREE char *path = TAKE(folder);

	return nftw(path, remove_one, 4, FTW_DEPTH | FTW_PHYS);
}

static void save(const char *name, const char *text)
{
	AUTO_FCLOSE FILE *file = (unlink(name), fopen(name, "w"));

	assert_non_null(file);
	fputs(text, file);
}

static void assert_loads_as(const char *text)
{
	AUTO_POLICY merged = {0};
	AUTO_POLICY expected = policy_of(text);
	struct error err;

	assert_accepted(text, policy_load("weir.yaml", &merged, &err), &err);
	assert_same_policy(&merged, &expected);
	assert_reads_back(&merged);
}

static void drop_ins_merge_in_name_order_with_their_own_paths(void **state)
{
	save("weir.yaml", MAIN "deny-files: conf.d/shared.txt\nallow: 192.0.2.1\n");
	save("conf.d/b.yaml", "rules: {name: b, rate: 1/s, from-files: b.txt}\n"
			      "deny-files: [shared.txt, {file: b.txt, interface: eth1}]\n");
	save("conf.d/10.yaml", "rules: [{name: a, rate: 1/s}]\nallow: 192.0.2.2\ndeny: 192.0.2.3\n"
			       "allow-files: a.txt\ndeny-files: {file: a.txt, interface: eth1}\n");
	save("conf.d/comments.yaml", "# nothing yet\n");
	save("conf.d/.hidden.yaml", "}");
	save("conf.d/b.yaml.dpkg-old", "}");
	assert_loads_as("interfaces: [eth0, eth1]\nallow: [192.0.2.1, 192.0.2.2]\ndeny: 192.0.2.3\n"
			"allow-files: conf.d/a.txt\n"
			"deny-files: [conf.d/shared.txt,\n"
			"  {files: [conf.d/a.txt, conf.d/b.txt], interface: eth1}]\n"
			"rules: [{name: main, rate: 1/s}, {name: a, rate: 1/s},\n"
			"  {name: b, rate: 1/s, from-files: conf.d/b.txt}]");
}

static void each_file_is_read_once_and_a_pattern_may_match_none(void **state)
{
	save("weir.yaml", "include: [a.yaml, '*.yaml', 'conf.d/*']");
	save("a.yaml", "rules: {name: a, rate: 1/s}");
	assert_int_equal(symlink("a.yaml", "link.yaml"), 0);
	assert_loads_as("rules: {name: a, rate: 1/s}");
}

static void error_names_the_drop_in_and_its_line(void **state)
{
	static const struct refusal cases[] = {
		{"\nrules: {name: a, rat: 1/s}", "/conf.d/a.yaml:2: unknown key \"rat\""},
		{"rules:\n- {name: a, rate: 1/s}\n- {name: main, rate: 1/s}",
		 "/a.yaml:3: a rule in weir.yaml is already named \"main\""},
		{"rules: {name: z, rate: 1/s}", "/conf.d/a.yaml is already named \"z\""},
		{"rules:\n- {name: a, rate: 1/s, scope: fleet}", "/a.yaml:2: rule \"a\": scope"},
		{"rules:\n- {name: a, rate: 1/s, interface: eth9}",
		 "/a.yaml:2: rule \"a\": interf"},
		{"\ndeny-files: {file: a, interface: eth9}", "/a.yaml:2: deny-files: interface"},
		{"\ninclude: more.yaml", "/a.yaml:2: include belongs in the main policy file"},
		{"mode: tc", "/a.yaml:1: mode belongs in the main policy file"},
		{"- {name: a, rate: 1/s}", "/a.yaml:1: the file is a list"},
		{"", "/a.yaml:1: the file is empty"},
	};
	struct policy policy;
	struct error err;

	save("weir.yaml", MAIN);
	save("conf.d/z.yaml", "rules: {name: z, rate: 1/s}");
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		save("conf.d/a.yaml", cases[i].input);
		assert_refused(&cases[i], policy_load("weir.yaml", &policy, &err), &err);
		assert_int_equal(policy.rules.count, 0);
	}
}

static void what_cannot_be_included_is_refused(void **state)
{
	assert_int_equal(mkfifo("conf.d/pipe", 0600), 0);
	assert_policy_refused("\ninclude: missing.yaml", "p.yaml:2: include: /tmp/");
	assert_policy_refused("include: missing/*.yaml", "cannot list the folder");
	assert_policy_refused("include: conf.d", "is a folder");
	assert_policy_refused("include: conf.d/*", "is a pipe");
	assert_policy_refused("include: c*/a.yaml", "only the file's name may have wildcards");
}

static void limits_hold_for_all_files_together(void **state)
{
	for (int i = 0; i <= INCLUDE_MAX_FILES; i++) {
		AUTO_FREE char *name = memory_format("conf.d/%04d.yaml", i);
		AUTO_FREE char *text = memory_format("rules: {name: r%d, rate: 1/s}", i);

		save(name, text);
	}
	assert_policy_refused("include: conf.d/*", "limit of 1024 files");
	assert_policy_refused("include: conf.d/0*", "/0256.yaml:1: all files together have more");
}

static void list_pattern_reads_hundreds_of_files_and_needs_one(void **state)
{
	AUTO_POLICY policy = policy_of("deny-files: ['c*/*.zone', 'last[1]']");
	CLEANUP(lists_free) list_set lists = {0};
	struct prefix last = prefix_of("192.0.2.1"), country = prefix_of("2001:db8:467::/48");
	const char *path;
	struct error err;

	save("last[1]", "192.0.2.1\n");
	assert_refused(&(struct refusal){"none", "/c*/*.zone: no file matches"},
		       lists_load(&policy, &lists, NULL, NULL, &err), &err);
	for (int i = 0; i < 468; i++) {
		AUTO_FREE char *name = memory_format("conf.d/%d.zone", i);
		AUTO_FREE char *text = memory_format("2001:db8:%d::/48\n", i);

		save(name, text);
	}
	assert_accepted("zones", lists_load(&policy, &lists, NULL, NULL, &err), &err);
	assert_int_equal(lists.items[0].entries, 469);
	assert_true(list_covers(lists.items, &country, &path));
	assert_string_equal(path, policy.deny_files.items[0]);
	assert_true(list_covers(lists.items, &last, &path));
	assert_string_equal(path, policy.deny_files.items[1]);

	save("conf.d/7.zone", "#\n192.0.2\n");
	assert_refused(&(struct refusal){"damaged", "/conf.d/7.zone:2: "},
		       list_load(lists.items, NULL, NULL, &err), &err);
}

#define in_folder(test) cmocka_unit_test_setup_teardown(test, enter_folder, remove_folder)

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_folder(drop_ins_merge_in_name_order_with_their_own_paths),
		in_folder(each_file_is_read_once_and_a_pattern_may_match_none),
		in_folder(error_names_the_drop_in_and_its_line),
		in_folder(what_cannot_be_included_is_refused),
		in_folder(limits_hold_for_all_files_together),
		in_folder(list_pattern_reads_hundreds_of_files_and_needs_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
