/* Manual bans, against a plain model: in the list, in the kernel, and after a restart. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/bans/manual_bans.h"
#include "support/random.h"
#include "support/rig.h"

#define POLICY	 "rules: {name: r, rate: 1000M/s, per: total}"
#define OWNERS	 3
#define PREFIXES 6000 /* more than the smallest table holds */
#define SOURCES	 (1u << 22)

struct model {
	struct prefix prefixes[PREFIXES];
	uint64_t until_ns[PREFIXES][OWNERS];
};

struct scene {
	char folder[32];
	struct health health;
	struct manual_bans bans;
	struct simulator *simulator;
};

static struct prefix prefix_of(uint32_t source, unsigned int length)
{
	return prefix_shortened(
		&(struct prefix){{(uint64_t)(0x0a000000 + source) << 32, 0}, FAMILY_IPV4, 32},
		length);
}

static void start(struct scene *scene)
{
	struct error err;

	scene->bans = (struct manual_bans){.journal.file.folder = scene->folder,
					   .health = &scene->health};
	if (manual_bans_read(&scene->bans, &err) ||
	    manual_bans_install(&scene->bans, simulator_datapath(scene->simulator), &err))
		fail_msg("%s", err.text);
}

static int set_up(void **state)
{
	struct scene *scene = *state = memory_zeroed(1, sizeof(*scene));

	snprintf(scene->folder, sizeof(scene->folder), "/tmp/weir-bans-XXXXXX");
	return !mkdtemp(scene->folder);
}

static void open_scene(struct scene *scene)
{
	CLEANUP(policy_free) struct policy policy = {0};
	struct error err;

	rig_need_root();
	if (policy_parse(POLICY, strlen(POLICY), "test", &policy, &err) ||
	    simulator_open(&policy, &(struct runtime_entries){0}, &scene->simulator, &err))
		fail_msg("%s", err.text);
	start(scene);
}

static int tear_down(void **state)
{
	AUTO_FREE struct scene *scene = *state;

	manual_bans_close(&scene->bans);
	if (scene->simulator)
		simulator_close(scene->simulator);
	store_remove_unneeded(scene->folder, "bans*", NULL, NULL);
	return rmdir(scene->folder);
}

static bool model_bans(const struct model *model, uint32_t source, uint64_t time_ns)
{
	const struct prefix address = prefix_of(source, 32);

	for (size_t i = 0; i < PREFIXES; i++)
		for (size_t owner = 0; owner < OWNERS; owner++)
			if (model->until_ns[i][owner] > time_ns &&
			    prefix_contains(&model->prefixes[i], &address))
				return true;
	return false;
}

static void choose_prefixes(struct model *model, uint64_t *random)
{
	CLEANUP(prefixes_free) prefix_list chosen = {0};

	while (chosen.count < PREFIXES) {
		for (size_t i = chosen.count; i < PREFIXES; i++)
			*vector_add(&chosen) = prefix_of(
				(uint32_t)random_below(random, SOURCES),
				32 - (unsigned int)random_below(random, i % 500 ? 9 : 18));
		prefixes_sort(&chosen);
	}
	memcpy(model->prefixes, chosen.items, sizeof(model->prefixes));
}

static void change_at_random(struct scene *scene, struct model *model, uint64_t later_ns,
			     uint64_t *random)
{
	size_t i = random_below(random, PREFIXES), owner = random_below(random, OWNERS);
	CLEANUP(ban_label_release) struct ban_label *label = ban_label_new(owner, "name", "why");
	struct error err;

	model->until_ns[i][owner] =
		random_below(random, 2) ? 0 : later_ns + random_below(random, 100);
	assert_int_equal(manual_bans_reserve(&scene->bans, 1, MAX_BANS, &err), 0);
	manual_bans_set(&scene->bans, &model->prefixes[i], label, model->until_ns[i][owner], NULL);
}

static void a_source_is_dropped_while_any_ban_of_it_holds(void **state)
{
	AUTO_FREE struct model *model = memory_zeroed(1, sizeof(*model));
	uint64_t random = 1, later_ns = boot_ns() + NS_PER_DAY, outcomes[2] = {0};
	struct scene *scene = *state;

	open_scene(scene);
	choose_prefixes(model, &random);
	for (uint64_t round = 0; round < 40; round++) {
		for (int i = 0; i < 1000; i++)
			change_at_random(scene, model, later_ns, &random);
		manual_bans_sync(&scene->bans);
		if (round % 7 == 6) {
			manual_bans_close(&scene->bans);
			start(scene);
		}
		for (int i = 0; i < 200; i++) {
			const struct prefix *near =
				&model->prefixes[random_below(&random, PREFIXES)];
			uint32_t source =
				(uint32_t)((near->address.high >> 32) + random_below(&random, 8)) %
				SOURCES;
			bool is_banned = model_bans(model, source, later_ns + 2 * round);

			assert_int_equal(
				rig_passes(scene->simulator, source, 0, later_ns + 2 * round),
				!is_banned);
			outcomes[is_banned]++;
		}
	}
	assert_true(outcomes[0] > 1000 && outcomes[1] > 1000);
}

static void a_journal_that_is_cut_anywhere_keeps_what_was_acknowledged(void **state)
{
	CLEANUP(ban_label_release) struct ban_label *label = ban_label_new(ORIGIN_ROOT, "x", NULL);
	struct scene *scene = *state;
	AUTO_FREE char *path = memory_format("%s/bans", scene->folder);
	size_t sizes[4];

	open_scene(scene);
	for (uint32_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		const struct prefix prefix = prefix_of(i, 32);

		manual_bans_set(&scene->bans, &prefix, label, FOREVER_NS, NULL);
		manual_bans_sync(&scene->bans);
		sizes[i] = scene->bans.journal.file.file_bytes;
	}
	for (size_t size = sizes[3], whole = 4; size >= sizes[0]; size--) {
		struct ban_journal journal = {.file.folder = scene->folder};
		CLEANUP(ban_list_free) struct ban_list list = {0};
		const struct clock_anchor now = anchor_now();
		struct error err;

		whole -= size < sizes[whole - 1];
		assert_int_equal(truncate(path, (off_t)size), 0);
		assert_int_equal(ban_journal_read(&journal, &now, &list, &err), 0);
		assert_int_equal(list.count, whole);
		assert_int_equal(journal.file.is_appendable, size == sizes[whole - 1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_source_is_dropped_while_any_ban_of_it_holds,
						set_up, tear_down),
		cmocka_unit_test_setup_teardown(
			a_journal_that_is_cut_anywhere_keeps_what_was_acknowledged, set_up,
			tear_down),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
