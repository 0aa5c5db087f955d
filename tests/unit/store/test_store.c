/* The state folder: what is written reads back, on any later clock, and damage always shows. */
#include "unit/support/check.h"

#include <errno.h>
#include <ftw.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "store/checkpoints.h"
#include "store/list_copies.h"
#include "store/state_file.h"
#include "store/store.h"

#define AUTO_HISTORY CLEANUP(history_free) struct history

static const struct clock_anchor then = {"one", 100 * SECOND_NS, 5000 * SECOND_NS};

static int make_folder(void **state)
{
	*state = mkdtemp(memory_format("/tmp/weir-store-XXXXXX"));
	return !*state;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
	return remove(path);
}

static int remove_folder(void **state)
{
	AUTO_FREE char *folder = *state;

	return nftw(folder, remove_entry, 4, FTW_DEPTH);
}

static void write_file(const char *folder, const char *name, const bytes *contents)
{
	AUTO_FREE char *path = memory_format("%s/%s", folder, name);
	AUTO_FCLOSE FILE *file = fopen(path, "we");

	assert_int_equal(fwrite(contents->items, 1, contents->count, file), contents->count);
}

/* Every state is there, some sharing a half. One ban ends 60 s after `then`, as does the wait. */
static struct history store_example(const char *folder)
{
	struct policy policy = policy_of(
		"{deny-files: /d\"é, rules: [{name: a, rate: 10/s, overrides: "
		"{10.0.0.1: unlimited, 10.0.0.2: {rate: 2.5/s, group: g}, '::/9': {burst: 3}}}]}");
	struct history history = {.deadline_ns = 160 * SECOND_NS,
				  .undo_deadline_ns = 170 * SECOND_NS};
	struct state *states = history.states;
	struct runtime_entries entries = {0};
	struct error err;

	*vector_add(&entries.bans) =
		(struct timed_prefix){prefix_of("10.0.0.0/8"), 160 * SECOND_NS};
	*vector_add(&entries.allows) = (struct timed_prefix){prefix_of("2001:db8::1"), FOREVER_NS};
	*vector_add(&entries.pauses) = (struct pause){"", 200 * SECOND_NS};
	assert_int_equal(snapshot_make(&policy, NULL, &states[STATE_NOW].snapshot, &err), 0);
	states[STATE_NOW].snapshot->lists.items[0].digest = 0xfedcba9876543210;
	state_set_entries(&states[STATE_NOW], &entries);
	states[STATE_FALLBACK] = state_empty();
	state_assign(&states[STATE_UNDO], &states[STATE_FALLBACK]);
	state_set_snapshot(&states[STATE_UNDO], snapshot_hold(states[STATE_NOW].snapshot));
	state_assign(&states[STATE_UNDO_FALLBACK], &states[STATE_FALLBACK]);
	state_assign(&states[STATE_FILE], &states[STATE_UNDO]);
	assert_accepted("writing", store_write_history(folder, &history, &then, &err), &err);
	return history;
}

static void history_reads_back(void **state)
{
	AUTO_HISTORY written = store_example(*state);
	AUTO_HISTORY read = {0};
	struct error err;

	assert_accepted("reading", store_read_history(*state, &then, &read, &err), &err);
	assert_true(history_same(&written, &read));
}

static void timed_overrides_and_rule_undos_keep_their_time_across_a_reboot(void **state)
{
	static const struct clock_anchor rebooted = {"two", 5 * SECOND_NS, 5020 * SECOND_NS};
	AUTO_HISTORY written = store_example(*state);
	AUTO_HISTORY read = {0};
	struct state *now = &written.states[STATE_NOW];
	struct timed_override spared = {
		{.prefix = prefix_of("10.0.0.2"), .unlimited = true}, "a", 160 * SECOND_NS};
	struct error err;

	state_set_snapshot(
		now, snapshot_with_timed(now->snapshot, &(timed_override_list){&spared, 1, 1}));
	rule_undos_note(&written.rule_undos, now->snapshot, written.states[STATE_FALLBACK].snapshot,
			written.states[STATE_UNDO].snapshot);
	assert_accepted("writing", store_write_history(*state, &written, &then, &err), &err);
	assert_accepted("reading", store_read_history(*state, &then, &read, &err), &err);
	assert_true(history_same(&written, &read));

	history_free(&read);
	assert_accepted("reading", store_read_history(*state, &rebooted, &read, &err), &err);
	assert_int_equal(timed_overrides_next_end(&read.states[STATE_NOW].snapshot->timed),
			 45 * SECOND_NS);
	assert_int_equal(timed_overrides_next_end(&read.rule_undos.items[0].before->timed),
			 45 * SECOND_NS);
}

static size_t count_parts(const char *folder)
{
	AUTO_FREE char *pattern = memory_format("%s/part-*", folder);
	CLEANUP(globfree) glob_t found = {0};

	glob(pattern, 0, NULL, &found);
	return found.gl_pathc;
}

static void parts_go_with_the_last_state_that_has_them(void **state)
{
	AUTO_HISTORY written = store_example(*state);
	AUTO_HISTORY read = {0};
	struct error err;

	assert_int_equal(count_parts(*state), 3);
	state_set_entries(&written.states[STATE_NOW], &(struct runtime_entries){0});
	assert_accepted("writing", store_write_history(*state, &written, &then, &err), &err);
	assert_int_equal(count_parts(*state), 1);
	store_remove_unneeded(*state, "part-*", NULL, NULL);
	assert_refused(&(struct refusal){"a part is gone", "/part-"},
		       store_read_history(*state, &then, &read, &err), &err);
}

static void expiries_follow_the_right_clock(void **state)
{
	static const struct {
		const char *name;
		struct clock_anchor now;
		uint64_t until_s;
	} cases[] = {
		{"UTC stepped", {"one", 110 * SECOND_NS, 90000 * SECOND_NS}, 160},
		{"a reboot of 20 s", {"two", 5 * SECOND_NS, 5020 * SECOND_NS}, 45},
		{"a reboot past the end", {"two", 5 * SECOND_NS, 5060 * SECOND_NS}, 0},
		{"a reboot into the past", {"two", 5 * SECOND_NS, 10 * SECOND_NS}, 65},
	};
	AUTO_HISTORY written = store_example(*state);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_HISTORY read = {0};
		const struct runtime_entries *entries;
		struct error err;

		assert_accepted(cases[i].name,
				store_read_history(*state, &cases[i].now, &read, &err), &err);
		entries = &read.states[STATE_NOW].runtime->entries;
		assert_int_equal(entries->bans.items[0].until_ns, cases[i].until_s * SECOND_NS);
		assert_int_equal(read.deadline_ns, cases[i].until_s * SECOND_NS);
		assert_int_equal(entries->allows.items[0].until_ns, FOREVER_NS);
	}
}

static void any_damage_to_the_state_is_refused(void **state)
{
	AUTO_HISTORY written = store_example(*state);
	AUTO_FREE char *path = memory_format("%s/" STATE_NAME, (char *)*state);
	CLEANUP(bytes_free) bytes good = {0};
	struct history read;
	struct error err;

	assert_int_equal(bytes_read_file(&good, path, SIZE_MAX), 0);
	for (size_t at = 0; at < good.count; at++) {
		write_file(*state, STATE_NAME, &(bytes){.items = good.items, .count = at});
		assert_int_equal(store_read_history(*state, &then, &read, &err), -EBADMSG);
		good.items[at] ^= 1;
		write_file(*state, STATE_NAME, &good);
		assert_int_not_equal(store_read_history(*state, &then, &read, &err), 0);
		good.items[at] ^= 1;
	}
	*strchr(good.items, '0' + STORE_VERSION) += 1;
	write_file(*state, STATE_NAME, &good);
	assert_refused(&(struct refusal){"a later version", "newer weir"},
		       store_read_history(*state, &then, &read, &err), &err);
}

static void copy_of_a_list_reads_back_until_it_is_unused(void **state)
{
	static char text[] =
		"0.0.0.0/8\n192.0.2.7\n255.255.255.255\n2001:db8::1\n2001:db8::9\nff00::/8\n";
	AUTO_FREE char *keys = memory_format("{deny-files: %s/source}", (char *)*state);
	AUTO_POLICY policy = policy_of(keys);
	CLEANUP(lists_free) list_set lists = {0};
	CLEANUP(lists_free) list_set copy = {0};
	struct error err;

	write_file(*state, "source", &(bytes){.items = text, .count = strlen(text)});
	assert_accepted(text, lists_load(&policy, &lists, NULL, NULL, &err), &err);
	assert_accepted("writing", store_write_list(*state, lists.items, &err), &err);
	copy = lists_copy(&lists);
	assert_accepted("reading", store_read_list(*state, copy.items, &err), &err);
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		const step_list *a = &lists.items->steps[family], *b = &copy.items->steps[family];

		assert_int_equal(a->count, b->count);
		for (size_t i = 0; i < a->count; i++) {
			assert_int_equal(address_compare(&a->items[i].start, &b->items[i].start),
					 0);
			assert_int_equal(a->items[i].value, b->items[i].value);
		}
	}
	store_tidy(*state, &(struct history){0});
	assert_int_equal(store_read_list(*state, copy.items, &err), -ENOENT);
}

static void checkpoints_age_across_a_reboot(void **state)
{
	const struct clock_anchor now = {"two", 5 * SECOND_NS, 5020 * SECOND_NS};
	struct earned_ban earned[] = {
		{prefix_of("192.0.2.7"), "ended", BAN_RULE, 110 * SECOND_NS},
		{prefix_of("2001:db8::/64"), "ssh", BAN_ALL, 160 * SECOND_NS},
	};
	struct known_sources written = {{1, UINT64_MAX},
					{&(struct known_source){77, SECOND_NS}, 1}};
	struct known_sources known = {0};
	earned_ban_list bans = {0};
	struct error err;

	assert_int_equal(store_write_bans(*state, &(earned_ban_list){earned, 2}, &then, &err), 0);
	assert_int_equal(store_read_bans(*state, &now, &bans, &err), 0);
	assert_int_equal(bans.count, 1);
	assert_string_equal(prefix_format(&bans.items->prefix).text, "2001:db8::/64");
	assert_string_equal(bans.items->rule, "ssh");
	assert_int_equal(bans.items->scope, BAN_ALL);
	assert_int_equal(bans.items->until_ns, 45 * SECOND_NS);
	free(bans.items);

	assert_int_equal(store_write_known(*state, &written, &then, &err), 0);
	assert_int_equal(store_read_known(*state, &now, &known, &err), 0);
	assert_memory_equal(known.secret, written.secret, sizeof(known.secret));
	assert_int_equal(known.sources.count, 1);
	assert_int_equal(known.sources.items->hash, 77);
	assert_int_equal(known.sources.items->age_ns, 21 * SECOND_NS);
	free(known.sources.items);
}

static void bans_that_cannot_be_removed_are_an_error(void **state)
{
	AUTO_FREE char *path = memory_format("%s/earned-bans", (char *)*state);
	struct error err;

	assert_int_equal(store_write_bans(*state, &(earned_ban_list){0}, &then, &err), 0);
	assert_int_equal(mkdir(path, 0700), 0);
	assert_int_equal(store_write_bans(*state, &(earned_ban_list){0}, &then, &err), -EISDIR);
}

#define IN_A_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
	const struct CMUnitTest tests[] = {
		IN_A_FOLDER(history_reads_back),
		IN_A_FOLDER(timed_overrides_and_rule_undos_keep_their_time_across_a_reboot),
		IN_A_FOLDER(parts_go_with_the_last_state_that_has_them),
		IN_A_FOLDER(expiries_follow_the_right_clock),
		IN_A_FOLDER(any_damage_to_the_state_is_refused),
		IN_A_FOLDER(copy_of_a_list_reads_back_until_it_is_unused),
		IN_A_FOLDER(checkpoints_age_across_a_reboot),
		IN_A_FOLDER(bans_that_cannot_be_removed_are_an_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
