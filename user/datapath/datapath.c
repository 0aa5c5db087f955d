#include "datapath/private.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/libbpf.h>

#include "base/clock.h"
#include "datapath/attach/owner.h"
#include "datapath/challenge/cookies.h"
#include "datapath/compile/compile.h"
#include "datapath/compile/features.h"

#include "datapath/maps/maintenance.h"
#include "datapath/maps/neighbours.h"
#include "datapath/maps/open_flows.h"
#include "datapath/maps/pins.h"
#include "datapath/maps/ports.h"
#include "datapath/maps/range_maps.h"
#include "datapath/maps/tag_filters.h"
#include "datapath/maps/timestamps.h"

#define PORT_CHECK_PERIOD_NS (10 * NS_PER_SECOND)
#define LONGEST_ATTACH_NS    (60 * NS_PER_SECOND)

static int open_maps(const char *pins, bool create, struct datapath **result, struct error *err)
{
	CLEANUP(datapath_cleanup) struct datapath *datapath = memory_zeroed(1, sizeof(*datapath));
	struct maps *maps = &datapath->maps;
	int code;

	datapath->programs = programs_for(maps, 0);
	preload_open(&datapath->preload, maps);
	code = maps_open(maps, pins, create, err);
	if (!code && maps->global->generation)
		datapath->config = &maps->global->configs[maps->global->generation % 2];
	if (!code && pins) {
		datapath->pins = memory_format("%s", pins);
		code = hooks_open(pins, maps->global, create, &datapath->hooks, err);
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
	int code = open_maps(pins, false, datapath, err);

	if (code || (*datapath)->config)
		return code;
	/* A controller that is starting has pinned its maps, and has yet to verify its programs. */
	datapath_close(TAKE(*datapath));
	return error_set(err, -ENOENT, "no policy is in force yet");
}

void datapath_close(struct datapath *datapath)
{
	if (!datapath)
		return;
	preload_close(&datapath->preload);
	hooks_close(datapath->hooks);
	programs_close(&datapath->programs);
	free(datapath->restored_bans.items);
	ring_buffer__free(datapath->events);
	free(datapath->event_reading);
	free(datapath->imported.items);
	runtime_entries_free(&datapath->runtime);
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

/* The maintenance program comes with the others, so that a change of rate loads none. */
static unsigned int programs_wanted(const struct datapath *datapath, const struct policy *policy,
				    uint64_t features)
{
	unsigned int wanted =
		datapath->hooks ? hooks_programs_wanted(datapath->hooks, policy, features) : 0;

	return wanted ? wanted | 1u << PROGRAM_MAINTENANCE : 0;
}

/* Makes `next` the datapath's programs, and leaves the old ones in it. */
static int swap_programs(struct datapath *datapath, struct programs *next, struct error *err)
{
	struct programs old = datapath->programs;
	struct error ignored;
	/* Hooks that run on the maps of another layout must not move before these have a policy. */
	int code =
		datapath->hooks && datapath->config ? hooks_replace(datapath->hooks, next, err) : 0;

	if (code) {
		if (datapath->applied)
			hooks_replace(datapath->hooks, &datapath->programs, &ignored);
		return code;
	}
	datapath->programs = *next;
	*next = old;
	return 0;
}

/* Moves to programs that have at least these features: the preloaded ones, if they will do. */
static int use_features(struct datapath *datapath, const struct policy *policy, uint64_t features,
			struct error *err)
{
	CLEANUP(programs_close)
	struct programs next = preload_covers(&datapath->preload, features)
				       ? preload_take(&datapath->preload)
				       : programs_for(&datapath->maps, features);
	int code = programs_load(&next, programs_wanted(datapath, policy, features), err);

	return code ? code : swap_programs(datapath, &next, err);
}

bool datapath_prepare(struct datapath *datapath, const struct policy *policy)
{
	struct preload *preload = &datapath->preload;
	uint64_t features = datapath->config->features |
			    features_of(policy, datapath->config, datapath->replay);

	if (!(features & ~datapath->programs.features))
		return true;
	if (!preload->is_running && !preload_covers(preload, features))
		preload_start(preload, features, programs_wanted(datapath, policy, features));
	return !preload->is_running;
}

int datapath_prepared_fd(const struct datapath *datapath)
{
	return datapath->preload.done_fd;
}

void datapath_finish_preparing(struct datapath *datapath)
{
	preload_finish(&datapath->preload);
}

/* After a change, the programs still have the features of the policy before. */
static int drop_unused_features(struct datapath *datapath, struct error *err)
{
	struct preload *preload = &datapath->preload;
	uint64_t features = datapath->config->features;

	if (preload->is_running)
		return 0;
	if (preload_covers(preload, features) && preload->programs.features == features)
		return use_features(datapath, &datapath->policy, features, err);
	preload_start(preload, features, programs_wanted(datapath, &datapath->policy, features));
	return 0;
}

/* The outer maps that hold one hash map for as long as a feature needs it. */
static const struct {
	enum outer_id outer;
	uint64_t feature;
} hash_outers[] = {{OUTER_BANS, FEATURE_BANS}, {OUTER_HEAVY, FEATURE_HEAVY_KEYS}};

static int install_hashes(struct maps *maps, const struct config *config, struct error *err)
{
	int code = 0;

	for (size_t i = 0; i < ARRAY_SIZE(hash_outers) && !code; i++) {
		enum outer_id outer = hash_outers[i].outer;
		int fd;

		if (!(config->features & hash_outers[i].feature) ||
		    maps->outers[outer].inner_fds[0] >= 0)
			continue;
		fd = outer_make_inner(outer, 0, err);
		code = fd < 0 ? fd : outer_put(maps, outer, &(uint32_t){0}, &fd, 1, err);
	}
	return code;
}

static void release_unused(struct datapath *datapath)
{
	const struct config *config = datapath->config;

	datapath->has_unused_tables = !tables_release_unused(&datapath->maps, config);
	range_maps_release_unused(&datapath->maps, config);
	for (size_t i = 0; i < ARRAY_SIZE(hash_outers); i++)
		if (!(config->features & hash_outers[i].feature) &&
		    datapath->maps.outers[hash_outers[i].outer].inner_fds[0] >= 0)
			outer_clear(&datapath->maps, hash_outers[i].outer, 0);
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

static int migrate_flows(struct datapath *datapath, const struct config *config,
			 const struct table_ref *from, const struct table_ref *to,
			 struct error *err)
{
	if (!from->sets || !to->sets || from->sets == to->sets)
		return 0;
	/* The old table's want of room says nothing of this one. */
	datapath->maps.global->evictions[to == &config->known].last_ns = 0;
	return maintenance_migrate_flows(datapath, config, from, to, err);
}

/*
 * Gives the connection tracker what its tables of another size had, and the stored known clients.
 */
static int inherit_flows(struct datapath *datapath, const struct compilation *work,
			 struct error *err)
{
	const struct config *config = work->config, *old = work->previous;
	int code;

	if (old && ((code = migrate_flows(datapath, config, &old->flows, &config->flows, err)) ||
		    (code = migrate_flows(datapath, config, &old->known, &config->known, err))))
		return code;
	if (!config->known.sets)
		return 0;
	code = maintenance_add_entries(datapath, config, &config->known, &datapath->imported, err);
	free(datapath->imported.items);
	datapath->imported = (flow_list){0};
	return code;
}

/* Tells the packet path of the flows and neighbours that the kernel has from before. */
static int import_flows(struct datapath *datapath, const struct compilation *work,
			struct error *err)
{
	const struct config *config = work->config;
	struct open_flows found = {0};
	flow_list neighbours;
	int code;

	if (!datapath->hooks)
		return 0;
	if (config->flows.sets)
		found = open_flows_find(datapath->maps.global, config);
	neighbours = neighbours_find(config);
	if (!(code = maintenance_add_entries(datapath, config, &config->flows, &found.flows,
					     err)) &&
	    !(code = maintenance_add_entries(datapath, config, &config->known, &found.clients,
					     err)))
		code = maintenance_add_entries(datapath, config, &config->senders, &neighbours,
					       err);
	free(found.flows.items);
	free(found.clients.items);
	free(neighbours.items);
	return code;
}

/* Without its word, a connection that is counted would be counted again, and never freed. */
static int migrate_connections(struct datapath *datapath, const struct compilation *work,
			       struct error *err)
{
	const struct config *config = work->config;
	int code = 0;

	for (uint32_t i = 0; i < config->rule_count && !code; i++) {
		const struct table_ref *connections =
			&config->rules[config->labels[i].index].connections;

		if (work->kept[i] && work->kept[i]->connections.sets != connections->sets)
			code = maintenance_migrate_connections(datapath, work->kept[i], connections,
							       err);
	}
	return code;
}

struct config *datapath_idle_config(const struct datapath *datapath)
{
	struct global_state *global = datapath->maps.global;

	return &global->configs[(global->generation + 1) % 2];
}

int datapath_switch(struct datapath *datapath, struct error *err)
{
	struct global_state *global = datapath->maps.global;
	struct config *old = datapath->config;
	int code;
	datapath->config = datapath_idle_config(datapath);
	__atomic_add_fetch(&global->generation, 1, __ATOMIC_SEQ_CST);
	code = maps_wait_for_packets(&datapath->maps, &datapath->config->fragments, err);
	/*
	 * Packets may still be reading the old one, so it must not become the one that is
	 * rewritten.
	 */
	if (code && old) {
		datapath->config = old;
		__atomic_add_fetch(&global->generation, 1, __ATOMIC_SEQ_CST);
	}
	return code;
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
	struct attach_spec spec = {work->policy, &datapath->programs, features};
	bool adopted = !datapath->applied,
	     search = !old || gained & (FEATURE_REPLIES | FEATURE_ESTABLISHED | FEATURE_KNOWN);
	bool starts_watching;
	struct error ignored;
	int code;

	if ((code = tables_install(maps, &work->tables, err)) ||
	    (code = range_maps_install(maps, &work->range_map, 1, err)) ||
	    (code = range_maps_install(maps, work->own_range_maps.items, work->own_range_maps.count,
				       err)) ||
	    (code = install_hashes(maps, work->config, err)) ||
	    (work->config->features & FEATURE_CHALLENGE &&
	     (code = cookies_maintain(datapath, err))))
		return code;
	if (adopted || features & ~datapath->programs.features) {
		if ((code = use_features(datapath, work->policy, features, err)))
			return code;
		if (old && (code = maps_wait_for_packets(maps, &old->fragments, err)))
			return code;
	}
	if ((code = inherit_flows(datapath, work, err)) ||
	    (search && (code = import_flows(datapath, work, err))))
		return code;
	if (old && datapath->hooks && (code = hooks_add(datapath->hooks, &spec, err)))
		return code;
	starts_watching = datapath->hooks && features & FEATURE_REPLIES &&
			  (gained & FEATURE_REPLIES || datapath->hooks->additions != additions);
	if (starts_watching)
		ports_start_watching(maps->global, work->config, boot_ns() + LONGEST_ATTACH_NS);
	if ((code = migrate_connections(datapath, work, err)))
		return code;

	compile_limits(work, datapath_moment(datapath));
	if ((code = datapath_switch(datapath, err)))
		return code;
	bans_install_restored(datapath);

	if (!old && datapath->hooks &&
	    !(code = hooks_replace(datapath->hooks, &datapath->programs, err)))
		code = hooks_add(datapath->hooks, &spec, err);
	/* Again, for the sockets and flows that were opened in the meantime. */
	if (starts_watching)
		ports_start_watching(maps->global, work->config, boot_ns());
	if (!code)
		inherit_flows(datapath, work, &ignored);
	if (!code && (search || (datapath->hooks && datapath->hooks->additions != additions)))
		import_flows(datapath, work, &ignored);
	return code;
}

static position_list positions_of(struct datapath *datapath, const struct override_plan *plan)
{
	position_list positions = {0};

	if (plan->kept) {
		const struct rule *old = policy_find_rule(&datapath->policy, plan->rule->name);

		positions = datapath->override_positions[old - datapath->policy.rules.items];
		vector_unshare(&positions);
	}
	for (uint32_t id = 0; id < plan->count; id++)
		*vector_add(&positions) =
			plan->by_id[id]
				? (uint32_t)(plan->by_id[id] - plan->rule->overrides.items) + 1
				: 0;
	return positions;
}

static void remember(struct datapath *datapath, const struct compilation *work)
{
	struct policy new_policy = policy_copy(work->policy);
	struct runtime_entries new_runtime = runtime_entries_copy(work->runtime);
	position_list positions[MAX_RULES] = {0};

	for (size_t i = 0; i < work->policy->rules.count; i++)
		positions[i] = positions_of(datapath, &work->overrides[i]);
	for (size_t i = 0; i < MAX_RULES; i++)
		free(datapath->override_positions[i].items);
	memcpy(datapath->override_positions, positions, sizeof(positions));
	policy_free(&datapath->policy);
	runtime_entries_free(&datapath->runtime);
	datapath->policy = new_policy;
	datapath->runtime = new_runtime;
	datapath->applied = true;
}

int datapath_apply(struct datapath *datapath, const struct policy *policy,
		   const struct runtime_entries *runtime, struct error *err)
{
	CLEANUP(compilation_free)
	struct compilation work = {
		.policy = policy,
		.runtime = runtime,
		.now_ns = datapath_now_ns(datapath),
		.previous = datapath->config,
		.previous_policy = &datapath->policy,
		.previous_runtime = &datapath->runtime,
		.realigns = policy == &datapath->policy,
		.maps = &datapath->maps,
		.config = datapath_idle_config(datapath),
		.replay = datapath->replay,
	};
	struct error ignored;
	int code = datapath->config ? maintenance_finish(datapath, err) : 0;

	memset(work.config, 0, sizeof(*work.config));
	if (!code && !(code = compile(&work, err)))
		code = put_in_force(datapath, &work, err);
	if (!code)
		remember(datapath, &work);
	/* New maps have nothing to sweep. */
	if (!code && !work.previous)
		datapath->timestamps_swept_ns = work.now_ns;
	/* Until the sweeps are done keys only owe more than they should, so they can wait. */
	if (!code && work.previous)
		maintenance_finish(datapath, &ignored);
	if (datapath->hooks && datapath->applied) {
		datapath_follow_interfaces(datapath);
		remove_other_layouts(datapath);
	}
	if (datapath->config)
		release_unused(datapath);
	return code;
}

static struct attach_spec spec_in_force(struct datapath *datapath)
{
	return (struct attach_spec){&datapath->policy, &datapath->programs,
				    datapath->config->features};
}

void datapath_follow_interfaces(struct datapath *datapath)
{
	struct attach_spec spec = spec_in_force(datapath);

	hooks_follow(datapath->hooks, &spec);
}

int datapath_mend(struct datapath *datapath, struct error *err)
{
	struct attach_spec spec = spec_in_force(datapath);
	int code = maps_pin_all(&datapath->maps, err);

	return code ? code : hooks_mend(datapath->hooks, datapath->pins, &spec, err);
}

int datapath_maintain(struct datapath *datapath, struct error *err)
{
	const struct config *config = datapath->config;
	struct moment now = datapath_moment(datapath);
	struct attach_spec spec = spec_in_force(datapath);
	int code;

	if (datapath->hooks)
		hooks_maintain(datapath->hooks, &spec);
	for (uint32_t i = 0; i < config->rule_count; i++)
		if (limit_is_misaligned(&config->rules[i].limit, now))
			return datapath_apply(datapath, &datapath->policy, &datapath->runtime, err);
	if (datapath->has_unused_tables)
		release_unused(datapath);
	if (config->features & FEATURE_CHALLENGE && (code = cookies_maintain(datapath, err)))
		return code;
	if (now.boot_ns - datapath->ports_checked_ns > PORT_CHECK_PERIOD_NS) {
		ports_release_held(datapath->maps.global, config);
		datapath->ports_checked_ns = now.boot_ns;
	}
	if (datapath->programs.features != config->features &&
	    (code = drop_unused_features(datapath, err)))
		return code;
	if (now.boot_ns - datapath->filters_rebuilt_ns > TAG_FILTERS_PERIOD_NS &&
	    (code = tag_filters_rebuild(datapath, err)))
		return code;
	if (now.boot_ns - datapath->timestamps_swept_ns > TIMESTAMPS_PERIOD_NS)
		return timestamps_sweep(datapath, err);
	return maintenance_finish(datapath, err);
}

bool datapath_has_list(const struct datapath *datapath, uint64_t digest)
{
	return range_maps_find(datapath->config, digest);
}
