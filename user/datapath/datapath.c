#include "datapath/private.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "datapath/compile.h"
#include "datapath/owner.h"
#include "datapath/pins.h"
#include "datapath/ports.h"

#define SWEEP_EVERY_TOKENS   (1ull << 61)
#define PORT_CHECK_PERIOD_NS (10 * NS_PER_SECOND)

static int open_maps(const char *pins, bool create, struct datapath **result, struct error *err)
{
	CLEANUP(datapath_cleanup) struct datapath *datapath = memory_zeroed(1, sizeof(*datapath));
	struct maps *maps = &datapath->maps;

	int code;

	datapath->programs = programs_for(maps, 0);
	code = maps_open(maps, pins, create, err);
	if (!code && maps->shared->generation)
		datapath->config = &maps->shared->configs[maps->shared->generation % 2];
	if (!code && pins) {
		datapath->pins = memory_format("%s", pins);
		code = hooks_open(pins, maps->shared, create, &datapath->hooks, err);
	}
	if (!code)
		*result = TAKE(datapath);
	return code;
}

int datapath_open(const char *pins, struct datapath **datapath, struct error *err)
{
	return open_maps(pins, true, datapath, err);
}

int datapath_inspect(const char *pins, struct datapath **datapath, struct error *err)
{
	return open_maps(pins, false, datapath, err);
}

void datapath_close(struct datapath *datapath)
{
	if (!datapath)
		return;
	hooks_close(datapath->hooks);
	programs_close(&datapath->programs);

	maps_close(&datapath->maps);
	policy_free(&datapath->policy);
	free(datapath->pins);
	free(datapath);
}

void datapath_cleanup(struct datapath **datapath)
{
	datapath_close(*datapath);
}

bool datapath_is_attached(const char *pins)
{
	AUTO_FREE char *folder = memory_format("%s/hooks", pins);
	hook_list hooks = owner_hooks(folder);

	free(hooks.items);
	return hooks.count > 0;
}

void datapath_remove(const char *pins)
{
	hooks_remove_all(pins);
	pins_remove(pins);
}

uint64_t datapath_now_ns(const struct datapath *datapath)
{
	return datapath->replay ? datapath->maps.shared->replay_ns : boot_ns();
}

static struct moment moment_now(const struct datapath *datapath)
{
	uint64_t now_ns = datapath_now_ns(datapath);

	return (struct moment){now_ns, datapath->replay ? now_ns : utc_ns()};
}

static int use_features(struct datapath *datapath, uint32_t features, struct error *err)
{
	CLEANUP(programs_close) struct programs other = programs_for(&datapath->maps, features);
	struct programs old = datapath->programs;
	struct error ignored;
	int code = datapath->hooks ? hooks_replace(datapath->hooks, &other, err) : 0;

	if (code) {
		if (datapath->applied)
			hooks_replace(datapath->hooks, &datapath->programs, &ignored);
		return code;
	}
	datapath->programs = other;
	other = old;
	return 0;
}

static int install_book(struct maps *maps, const struct book *book, struct error *err)
{
	CLEANUP(view_close) struct view view = {0};
	size_t size = book->pages.count * sizeof(union page);
	AUTO_CLOSE int fd =
		size ? rack_make_inner(RACK_BOOKS, (uint32_t)book->pages.count, err) : -1;
	int code;

	if (!size)
		return 0;
	if (fd < 0)
		return fd;
	if ((code = view_open(fd, size, &view, err)))
		return code;
	memcpy(view.data, book->pages.items, size);
	return rack_put(maps, RACK_BOOKS, &(uint32_t){book->id}, &(int){take_descriptor(&fd)}, 1,
			err);
}

static void release_unused(struct datapath *datapath)
{
	const struct config *config = datapath->config;

	datapath->has_unused_tables = !tables_release_unused(&datapath->maps, config);
	for (uint32_t id = 0; id < BOOK_IDS; id++)
		if (datapath->maps.racks[RACK_BOOKS].inner_fds[id] >= 0 &&
		    !(config && id == config->book))
			rack_clear(&datapath->maps, RACK_BOOKS, id);
}

/* Left by a release with another layout, whose hooks now run this one's programs. */
static void remove_other_layouts(const struct datapath *datapath)
{
	AUTO_FREE char *pattern = memory_format("%s/maps_*", datapath->pins);
	glob_t found;

	if (glob(pattern, 0, NULL, &found))
		return;
	for (size_t i = 0; i < found.gl_pathc; i++)
		if (strcmp(found.gl_pathv[i], datapath->maps.folder) != 0)
			pins_remove(found.gl_pathv[i]);
	globfree(&found);
}

/* Until a sweep succeeds, keys only owe more than they should; the next call tries again. */
static int sweep_tables(struct datapath *datapath, struct error *err)
{
	for (uint32_t i = 0; i < datapath->config->rule_count; i++) {
		struct rule_config *rule = &datapath->config->rules[i];
		uint64_t meter = limit_meter(&rule->limit, boot_ns());
		uint64_t *swept = &datapath->swept_meters[rule->counters];
		bool trim = meter_needs_trimming(&rule->limit);
		int code;

		if (!trim && meter - *swept < SWEEP_EVERY_TOKENS)
			continue;
		if ((code = table_sweep(&datapath->maps, rule, trim, err)))
			return code;
		meter_trimmed(&rule->limit);
		*swept = meter;
	}
	return 0;
}

/*
 * The programs first learn every feature of both policies, which changes no verdict. One store
 * then switches all interfaces at once.
 */
static int put_in_force(struct datapath *datapath, struct compilation *work, struct error *err)
{
	struct maps *maps = &datapath->maps;
	const struct config *old = datapath->config;
	uint32_t features = work->config->features | (old ? old->features : 0);
	bool adopted = !datapath->applied;
	int code;

	if ((code = tables_install(maps, &work->tables, err)) ||
	    (code = install_book(maps, &work->book, err)))
		return code;
	if (old && (adopted || features & ~datapath->programs.features) &&
	    (code = use_features(datapath, features, err)))
		return code;
	if (old && datapath->hooks &&
	    (code = hooks_add(datapath->hooks, work->policy, &datapath->programs, err)))
		return code;
	if (datapath->hooks && features & FEATURE_REPLIES &&
	    !(old && old->features & FEATURE_REPLIES))
		ports_find_held(maps->shared->held_ports);

	compile_limits(work, moment_now(datapath));
	__atomic_add_fetch(&maps->shared->generation, 1, __ATOMIC_SEQ_CST);
	datapath->config = work->config;
	maps_wait_for_packets(maps, &work->config->notes[NOTES_FRAGMENTS]);

	/* Hooks that run on the maps of another layout must not move before these have a policy. */
	if (!old && !(code = use_features(datapath, features, err)) && datapath->hooks)
		code = hooks_add(datapath->hooks, work->policy, &datapath->programs, err);
	return code;
}

int datapath_apply(struct datapath *datapath, const struct policy *policy, struct error *err)
{
	struct shared *shared = datapath->maps.shared;
	CLEANUP(compilation_free)
	struct compilation work = {
		.policy = policy,
		.previous = datapath->config,
		.maps = &datapath->maps,
		.config = &shared->configs[(shared->generation + 1) % 2],
		.replay = datapath->replay,
	};
	struct policy copy;
	struct error ignored;
	int code;

	memset(work.config, 0, sizeof(*work.config));
	if (!(code = compile(&work, err)))
		code = put_in_force(datapath, &work, err);
	if (!code) {
		copy = policy_copy(policy);
		policy_free(&datapath->policy);
		datapath->policy = copy;
		datapath->applied = true;
		if (!datapath->replay)
			sweep_tables(datapath, &ignored);
	}
	if (datapath->hooks && datapath->applied) {
		hooks_follow(datapath->hooks, &datapath->policy, &datapath->programs);
		remove_other_layouts(datapath);
	}
	if (datapath->config)
		release_unused(datapath);
	return code;
}

void datapath_follow_interfaces(struct datapath *datapath)
{
	hooks_follow(datapath->hooks, &datapath->policy, &datapath->programs);
}

int datapath_maintain(struct datapath *datapath, struct error *err)
{
	const struct config *config = datapath->config;
	struct moment now = moment_now(datapath);

	for (uint32_t i = 0; i < config->rule_count; i++)
		if (meter_is_misaligned(&config->rules[i].limit, now))
			return datapath_apply(datapath, &datapath->policy, err);
	if (datapath->has_unused_tables)
		release_unused(datapath);
	if (now.boot_ns - datapath->ports_checked_ns > PORT_CHECK_PERIOD_NS) {
		ports_release_held(datapath->maps.shared->held_ports);
		datapath->ports_checked_ns = now.boot_ns;
	}
	if (datapath->programs.features != config->features)
		return use_features(datapath, config->features, err);
	return sweep_tables(datapath, err);
}
