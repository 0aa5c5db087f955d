#include "datapath/private.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/libbpf.h>

#include "base/clock.h"
#include "datapath/books.h"
#include "datapath/chores.h"
#include "datapath/compile.h"
#include "datapath/connections.h"
#include "datapath/owner.h"
#include "datapath/pins.h"
#include "datapath/ports.h"
#include "datapath/stamps.h"

#define PORT_CHECK_PERIOD_NS (10 * NS_PER_SECOND)
#define LONGEST_ATTACH_NS    (60 * NS_PER_SECOND)

static int open_maps(const char *pins, bool create, struct datapath **result, struct error *err)
{
	CLEANUP(datapath_cleanup) struct datapath *datapath = memory_zeroed(1, sizeof(*datapath));
	struct maps *maps = &datapath->maps;
	int code;

	datapath->programs = programs_for(maps, 0);
	datapath->chores = programs_for(maps, FEATURES_OF_CHORES);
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
	programs_close(&datapath->chores);
	ring_buffer__free(datapath->events);
	free(datapath->event_reading);
	free(datapath->imported.items);
	orders_free(&datapath->orders);
	for (size_t i = 0; i < MAX_RULES; i++)
		free(datapath->override_positions[i].items);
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

struct moment datapath_moment(const struct datapath *datapath)
{
	uint64_t now_ns = datapath_now_ns(datapath);

	return (struct moment){now_ns, datapath->replay ? now_ns : utc_ns()};
}

static int use_features(struct datapath *datapath, uint64_t features, struct error *err)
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

/* The racks that hold one hash map for as long as a feature needs it. */
static const struct {
	enum rack_id rack;
	uint64_t feature;
} hash_racks[] = {{RACK_BANS, FEATURE_BANS}, {RACK_HEAVY, FEATURE_TALLIES}};

static int install_hashes(struct maps *maps, const struct config *config, struct error *err)
{
	int code = 0;

	for (size_t i = 0; i < ARRAY_SIZE(hash_racks) && !code; i++) {
		enum rack_id rack = hash_racks[i].rack;
		int fd;

		if (!(config->features & hash_racks[i].feature) ||
		    maps->racks[rack].inner_fds[0] >= 0)
			continue;
		fd = rack_make_inner(rack, 0, err);
		code = fd < 0 ? fd : rack_put(maps, rack, &(uint32_t){0}, &fd, 1, err);
	}
	return code;
}

static void release_unused(struct datapath *datapath)
{
	const struct config *config = datapath->config;

	datapath->has_unused_tables = !tables_release_unused(&datapath->maps, config);
	books_release_unused(&datapath->maps, config);
	for (size_t i = 0; i < ARRAY_SIZE(hash_racks); i++)
		if (!(config->features & hash_racks[i].feature) &&
		    datapath->maps.racks[hash_racks[i].rack].inner_fds[0] >= 0)
			rack_clear(&datapath->maps, hash_racks[i].rack, 0);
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

/* Gives a table of flows what the one before it knew and, with `search`, what the kernel knows. */
static int fill_notes(struct datapath *datapath, const struct compilation *work, bool search,
		      struct error *err)
{
	const struct table_ref *table = &work->config->notes[NOTES_FLOWS];
	const struct table_ref *old = work->previous ? &work->previous->notes[NOTES_FLOWS] : NULL;
	note_list *notes = &datapath->imported;
	int code = 0;

	if (!table->sets)
		return 0;
	if (old && old->sets && old->sets != table->sets)
		code = chores_move_notes(datapath, old, table, err);
	if (code || !(work->config->features & FEATURE_ESTABLISHED))
		return code;
	if (search && datapath->hooks)
		connections_find(datapath->maps.shared, work->config, work->policy->max_flows,
				 notes);
	code = chores_add_notes(datapath, table, notes, err);
	free(notes->items);
	*notes = (note_list){0};
	return code;
}

/* Without its word, a connection that is counted would be counted again, and never freed. */
static int move_places(struct datapath *datapath, const struct compilation *work, struct error *err)
{
	const struct config *config = work->config;
	int code = 0;

	for (uint32_t i = 0; i < config->rule_count && !code; i++) {
		const struct table_ref *places = &config->rules[config->labels[i].index].places;

		if (work->kept[i] && work->kept[i]->places.sets != places->sets)
			code = chores_move_places(datapath, work->kept[i], places, err);
	}
	return code;
}

struct config *datapath_idle_config(const struct datapath *datapath)
{
	struct shared *shared = datapath->maps.shared;

	return &shared->configs[(shared->generation + 1) % 2];
}

void datapath_switch(struct datapath *datapath)
{
	datapath->config = datapath_idle_config(datapath);
	__atomic_add_fetch(&datapath->maps.shared->generation, 1, __ATOMIC_SEQ_CST);
	maps_wait_for_packets(&datapath->maps, &datapath->config->notes[NOTES_FRAGMENTS]);
}

/*
 * The programs first learn every feature of both policies, which changes no verdict. One store
 * then switches all interfaces at once.
 */
static int put_in_force(struct datapath *datapath, struct compilation *work, struct error *err)
{
	struct maps *maps = &datapath->maps;
	const struct config *old = datapath->config;
	uint64_t features = work->config->features | (old ? old->features : 0);
	uint64_t gained = features & ~(old ? old->features : 0);
	unsigned int additions = datapath->hooks ? datapath->hooks->additions : 0;
	struct duty duty = {work->policy, &datapath->programs, features};
	bool adopted = !datapath->applied, search = gained & (FEATURE_ESTABLISHED | FEATURE_KNOWN);
	bool starts_watching;
	struct error ignored;
	int code;

	if ((code = tables_install(maps, &work->tables, err)) ||
	    (code = book_install(maps, &work->book, err)) ||
	    (code = install_hashes(maps, work->config, err)) ||
	    (code = fill_notes(datapath, work, search, err)))
		return code;
	if (old && (adopted || features & ~datapath->programs.features)) {
		if ((code = use_features(datapath, features, err)))
			return code;
		maps_wait_for_packets(maps, &old->notes[NOTES_FRAGMENTS]);
	}
	if (old && datapath->hooks && (code = hooks_add(datapath->hooks, &duty, err)))
		return code;
	starts_watching = datapath->hooks && features & FEATURE_REPLIES &&
			  (gained & FEATURE_REPLIES || datapath->hooks->additions != additions);
	if (starts_watching)
		ports_start_watching(maps->shared, boot_ns() + LONGEST_ATTACH_NS);
	if ((code = move_places(datapath, work, err)))
		return code;

	compile_limits(work, datapath_moment(datapath));
	datapath_switch(datapath);

	/* Hooks that run on the maps of another layout must not move before these have a policy. */
	if (!old && !(code = use_features(datapath, features, err)) && datapath->hooks)
		code = hooks_add(datapath->hooks, &duty, err);
	/* Again, for the sockets and flows that were opened in the meantime. */
	if (starts_watching)
		ports_start_watching(maps->shared, boot_ns());
	if (!code)
		fill_notes(datapath, work,
			   search || (datapath->hooks && datapath->hooks->additions != additions),
			   &ignored);
	return code;
}

static void remember(struct datapath *datapath, const struct compilation *work)
{
	struct policy new_policy = policy_copy(work->policy);
	struct orders new_orders = orders_copy(work->orders);

	for (size_t i = 0; i < MAX_RULES; i++) {
		const struct override_plan *plan = &work->overrides[i];

		datapath->override_positions[i].count = 0;
		for (uint32_t id = 0; id < plan->count; id++)
			*vector_add(&datapath->override_positions[i]) =
				plan->by_id[id] ? (uint32_t)(plan->by_id[id] -
							     plan->rule->overrides.items) +
							  1
						: 0;
	}

	policy_free(&datapath->policy);
	orders_free(&datapath->orders);
	datapath->policy = new_policy;
	datapath->orders = new_orders;
	datapath->applied = true;
}

int datapath_apply(struct datapath *datapath, const struct policy *policy,
		   const struct orders *orders, struct error *err)
{
	CLEANUP(compilation_free)
	struct compilation work = {
		.policy = policy,
		.orders = orders,
		.now_ns = datapath_now_ns(datapath),
		.previous = datapath->config,
		.maps = &datapath->maps,
		.config = datapath_idle_config(datapath),
		.replay = datapath->replay,
	};
	struct error ignored;
	int code = datapath->config ? chores_finish(datapath, err) : 0;

	memset(work.config, 0, sizeof(*work.config));
	if (!code && !(code = compile(&work, err)))
		code = put_in_force(datapath, &work, err);
	if (!code)
		remember(datapath, &work);
	/* New maps have nothing to sweep. */
	if (!code && !work.previous)
		datapath->stamps_swept_ns = work.now_ns;
	/* Until the chores are done keys only owe more than they should, so they can wait. */
	if (!code && work.previous)
		chores_finish(datapath, &ignored);
	if (datapath->hooks && datapath->applied) {
		datapath_follow_interfaces(datapath);
		remove_other_layouts(datapath);
	}
	if (datapath->config)
		release_unused(datapath);
	return code;
}

static struct duty duty_in_force(struct datapath *datapath)
{
	return (struct duty){&datapath->policy, &datapath->programs, datapath->config->features};
}

void datapath_follow_interfaces(struct datapath *datapath)
{
	struct duty duty = duty_in_force(datapath);

	hooks_follow(datapath->hooks, &duty);
}

int datapath_maintain(struct datapath *datapath, struct error *err)
{
	const struct config *config = datapath->config;
	struct moment now = datapath_moment(datapath);
	struct duty duty = duty_in_force(datapath);

	if (datapath->hooks)
		hooks_maintain(datapath->hooks, &duty);
	for (uint32_t i = 0; i < config->rule_count; i++)
		if (meter_is_misaligned(&config->rules[i].limit, now))
			return datapath_apply(datapath, &datapath->policy, &datapath->orders, err);
	if (datapath->has_unused_tables)
		release_unused(datapath);
	if (now.boot_ns - datapath->ports_checked_ns > PORT_CHECK_PERIOD_NS) {
		ports_release_held(datapath->maps.shared, config);
		datapath->ports_checked_ns = now.boot_ns;
	}
	if (datapath->programs.features != config->features)
		return use_features(datapath, config->features, err);
	if (now.boot_ns - datapath->stamps_swept_ns > STAMPS_PERIOD_NS)
		return chores_sweep_built_in(datapath, err);
	return chores_finish(datapath, err);
}

bool datapath_has_list(const struct datapath *datapath, uint64_t digest)
{
	return books_find(datapath->config, digest);
}
