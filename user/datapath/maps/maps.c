#include "datapath/maps/maps.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "base/memory.h"
#include "datapath/maps/pins.h"

#define CPUS_NAME   "weir_cpus"
#define GLOBAL_NAME "weir_global"
#define EVENTS_NAME "weir_events"

static const struct outer_kind {
	const char *name;
	uint32_t size;
	const char *inner_name;
	uint32_t value_size;
	uint32_t entries;	     /* 0 if they vary */
	enum bpf_map_type hash_type; /* 0 for an array */
	uint32_t key_size;
} kinds[OUTER_COUNT] = {
	[CLASS_KEYS] = {"weir_keys", TABLE_IDS, "weir_table", sizeof(struct table_set),
			CLASS_KEYS_LINES, 0, 0},
	[CLASS_FLOWS] = {"weir_flows", TABLE_IDS, "weir_table", sizeof(struct table_set),
			 CLASS_FLOWS_LINES, 0, 0},
	[CLASS_KNOWN] = {"weir_known", TABLE_IDS, "weir_table", sizeof(struct table_set),
			 CLASS_KNOWN_LINES, 0, 0},
	[CLASS_SMALL] = {"weir_small", TABLE_IDS, "weir_table", sizeof(struct table_set),
			 CLASS_SMALL_LINES, 0, 0},
	[CLASS_OTHER] = {"weir_other", TABLE_IDS, "weir_table", sizeof(struct table_set), 0, 0, 0},
	[CLASS_EXTENSIONS] = {"weir_extensions", TABLE_IDS, "weir_extension",
			      sizeof(struct extension_page), 0, 0, 0},
	[OUTER_RANGES] = {"weir_ranges", RANGE_MAP_IDS, "weir_range_map", sizeof(union range_page),
			  0, 0, 0},
	[OUTER_BANS] = {"weir_bans", 1, "weir_banned", sizeof(struct ban), MAX_EARNED_BANS,
			BPF_MAP_TYPE_LRU_HASH, sizeof(struct ban_key)},
	[OUTER_HEAVY] = {"weir_heavy", 1, "weir_heavy_keys", sizeof(uint64_t), MAX_HEAVY_KEYS,
			 BPF_MAP_TYPE_HASH, sizeof(struct heavy_id)},
	[OUTER_MANUAL_BANS] = {"weir_manual", 1, "weir_ban_table", sizeof(union ban_line), 0, 0, 0},
};

int bpf_failure(struct error *err, int code, const char *doing)
{
	if (code == -EPERM || code == -EACCES)
		return error_set(err, code,
				 "no permission to %s: run as root, or with CAP_BPF, CAP_PERFMON "
				 "and CAP_NET_ADMIN",
				 doing);
	if (code == -EINVAL || code == -ENOSYS)
		return error_set(
			err, code,
			"the kernel refused to %s: weir needs Linux 6.1 or later, with BPF", doing);
	return error_system(err, code, "cannot %s", doing);
}

/* The verifier says EACCES of a program that it does not understand. */
int bpf_load_failure(struct error *err, int code)
{
	return bpf_failure(err, code == -EACCES ? -EINVAL : code, "load the BPF program");
}

int view_open(int fd, size_t size, struct view *view, struct error *err)
{
	void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (data == MAP_FAILED)
		return error_system(err, -errno, "cannot map a BPF array");
	*view = (struct view){data, size};
	return 0;
}

void view_close(struct view *view)
{
	if (view->data)
		munmap(view->data, view->size);
	*view = (struct view){0};
}

int view_table(const struct maps *maps, const struct table_ref *table, uint32_t lines,
	       struct view *view, struct error *err)
{
	return view_open(maps->outers[table->size_class].inner_fds[table->id],
			 lines * sizeof(struct table_set), view, err);
}

bool outer_fits(unsigned int outer, uint32_t entries)
{
	return outer == CLASS_SMALL ? entries <= kinds[outer].entries
				    : !kinds[outer].entries || entries == kinds[outer].entries;
}

static int made(int fd, struct error *err)
{
	return fd < 0 ? bpf_failure(err, fd, "make a BPF map") : fd;
}

static int make_array(const char *name, uint32_t value_size, uint32_t entries, uint32_t flags,
		      struct error *err)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE | flags);
	int fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), value_size, entries,
				&options);

	return made(fd, err);
}

int outer_make_inner(unsigned int outer, uint32_t entries, struct error *err)
{
	const struct outer_kind *kind = &kinds[outer];

	if (kind->hash_type)
		return made(bpf_map_create(kind->hash_type, kind->inner_name, kind->key_size,
					   kind->value_size, kind->entries, NULL),
			    err);
	return make_array(kind->inner_name, kind->value_size,
			  kind->entries ? kind->entries : entries,
			  kind->entries ? 0 : BPF_F_INNER_MAP, err);
}

static int make_outer(unsigned int outer, struct error *err)
{
	AUTO_CLOSE int model = outer_make_inner(outer, 1, err);
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = (uint32_t)model);
	int fd;

	if (model < 0)
		return model;
	fd = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, kinds[outer].name, sizeof(uint32_t),
			    sizeof(uint32_t), kinds[outer].size, &options);
	return made(fd, err);
}

static struct bpf_map_info map_info(int fd)
{
	struct bpf_map_info info = {0};
	uint32_t size = sizeof(info);

	bpf_obj_get_info_by_fd(fd, &info, &size);
	return info;
}

static int pin(const struct maps *maps, const char *name, int fd, struct error *err)
{
	return maps->folder ? pins_put(maps->folder, name, fd, err) : 0;
}

static int open_pinned(const struct maps *maps, const char *name)
{
	AUTO_FREE char *path = memory_format("%s/%s", maps->folder, name);

	return bpf_obj_get(path);
}

/*
 * Inner maps are pinned too, by their index. Opening one by its id would need CAP_SYS_ADMIN, and on
 * Linux 6.1 each lookup in an outer map waits for an RCU grace period.
 *
 * A pin is named PIN_UNSURE while its map is being installed or removed. The next controller has to
 * look in the outer map only for such pins, which are left if a controller dies meanwhile.
 */
#define PIN_INSTALLED "inner"
#define PIN_UNSURE    "unsure"

struct inner_name {
	char text[32];
};

static struct inner_name inner_name(const char *state, unsigned int outer, uint32_t id)
{
	struct inner_name name;

	snprintf(name.text, sizeof(name.text), "%s_%u_%u", state, outer, id);
	return name;
}

/* Renames a pin or, with no `to`, removes it. */
static void repin(const struct maps *maps, unsigned int outer, uint32_t id, const char *from,
		  const char *to)
{
	AUTO_CLOSE int folder = maps->folder ? open(maps->folder, O_PATH | O_CLOEXEC) : -1;
	struct inner_name old = inner_name(from, outer, id);

	if (folder < 0)
		return;
	if (to)
		renameat(folder, old.text, folder, inner_name(to, outer, id).text);
	else
		unlinkat(folder, old.text, 0);
}

int outer_put(struct maps *maps, unsigned int outer, const uint32_t *ids, const int *fds,
	      uint32_t count, struct error *err)
{
	struct outer_map *target = &maps->outers[outer];
	uint32_t done = 0;
	int code = 0;

	for (uint32_t i = 0; i < count && !code; i++) {
		repin(maps, outer, ids[i], PIN_UNSURE, NULL);
		code = pin(maps, inner_name(PIN_UNSURE, outer, ids[i]).text, fds[i], err);
	}
	if (!code && count) {
		done = count;
		if (bpf_map_update_batch(target->fd, ids, fds, &done, NULL))
			code = bpf_failure(err, -errno, "update a BPF map");
	}
	for (uint32_t i = 0; i < count; i++) {
		int fd = fds[i];

		repin(maps, outer, ids[i], PIN_UNSURE, i < done ? PIN_INSTALLED : NULL);
		cleanup_descriptor(i < done ? &target->inner_fds[ids[i]] : &fd);
		if (i < done)
			target->inner_fds[ids[i]] = fd;
	}
	return code;
}

void outer_clear(struct maps *maps, unsigned int outer, uint32_t id)
{
	repin(maps, outer, id, PIN_INSTALLED, PIN_UNSURE);
	bpf_map_delete_elem(maps->outers[outer].fd, &id);
	repin(maps, outer, id, PIN_UNSURE, NULL);
	cleanup_descriptor(&maps->outers[outer].inner_fds[id]);
}

/* The kernel waits for an RCU grace period after any update of a map of maps. */
int maps_wait_for_packets(const struct maps *maps, const struct table_ref *table, struct error *err)
{
	const struct outer_map *outer = &maps->outers[table->size_class];

	if (bpf_map_update_elem(outer->fd, &(uint32_t){table->id}, &outer->inner_fds[table->id],
				BPF_ANY))
		return bpf_failure(err, -errno, "wait for the packets under way");
	return 0;
}

int maps_pin_all(const struct maps *maps, struct error *err)
{
	int code = 0;

	for (unsigned int outer = 0; outer < OUTER_COUNT && !code; outer++) {
		const int *inner_fds = maps->outers[outer].inner_fds;

		code = pin(maps, kinds[outer].name, maps->outers[outer].fd, err);
		for (uint32_t id = 0; id < kinds[outer].size && !code; id++)
			if (inner_fds[id] >= 0)
				code = pin(maps, inner_name(PIN_INSTALLED, outer, id).text,
					   inner_fds[id], err);
	}
	if (code || (code = pin(maps, CPUS_NAME, maps->cpus_fd, err)) ||
	    (code = pin(maps, EVENTS_NAME, maps->events_fd, err)))
		return code;
	/* The global map is pinned last, so that its pin shows that all the others are there. */
	return pin(maps, GLOBAL_NAME, maps->global_fd, err);
}

static int create_all(struct maps *maps, struct error *err)
{
	if (maps->folder)
		pins_remove(maps->folder);
	for (unsigned int outer = 0; outer < OUTER_COUNT; outer++)
		if ((maps->outers[outer].fd = make_outer(outer, err)) < 0)
			return maps->outers[outer].fd;
	maps->cpus_fd = make_array(CPUS_NAME, sizeof(struct cpu_state), maps->cpu_count, 0, err);
	if (maps->cpus_fd < 0)
		return maps->cpus_fd;
	maps->events_fd = made(
		bpf_map_create(BPF_MAP_TYPE_RINGBUF, EVENTS_NAME, 0, 0, EVENT_RING_BYTES, NULL),
		err);
	if (maps->events_fd < 0)
		return maps->events_fd;
	maps->global_fd = make_array(GLOBAL_NAME, sizeof(struct global_state), 1, 0, err);
	return maps->global_fd < 0 ? maps->global_fd : maps_pin_all(maps, err);
}

/* Opens the inner map with this id, if there is one. With `tidy`, settles a pin that was unsure. */
static int reopen_inner(struct maps *maps, unsigned int outer, uint32_t id, bool tidy)
{
	struct outer_map *target = &maps->outers[outer];
	AUTO_CLOSE int unsure = open_pinned(maps, inner_name(PIN_UNSURE, outer, id).text);
	uint32_t map_id = 0;
	bool installed = unsure >= 0 && !bpf_map_lookup_elem(target->fd, &id, &map_id) &&
			 map_id == map_info(unsure).id;
	int fd = open_pinned(maps,
			     inner_name(installed ? PIN_UNSURE : PIN_INSTALLED, outer, id).text);

	if (fd < 0 && fd != -ENOENT)
		return fd;
	target->inner_fds[id] = fd < 0 ? -1 : fd;
	if (tidy && unsure >= 0)
		repin(maps, outer, id, PIN_UNSURE, installed ? PIN_INSTALLED : NULL);
	return 0;
}

static int reopen_inners(struct maps *maps, bool tidy)
{
	DIR *folder = opendir(maps->folder);
	const struct dirent *entry;
	int code = 0;

	if (!folder)
		return -errno;
	while (!code && (entry = readdir(folder))) {
		char *next = strchrnul(entry->d_name, '_');
		unsigned long outer = *next ? strtoul(next + 1, &next, 10) : OUTER_COUNT;
		unsigned long id = *next == '_' ? strtoul(next + 1, NULL, 10) : ULONG_MAX;

		if (outer < OUTER_COUNT && id < kinds[outer].size &&
		    maps->outers[outer].inner_fds[id] < 0)
			code = reopen_inner(maps, (unsigned int)outer, (uint32_t)id, tidy);
	}
	closedir(folder);
	return code;
}

static int reopen_all(struct maps *maps, bool tidy, struct error *err)
{
	int code;

	if ((maps->cpus_fd = open_pinned(maps, CPUS_NAME)) < 0)
		return bpf_failure(err, maps->cpus_fd, "open the pinned maps");
	if ((maps->events_fd = open_pinned(maps, EVENTS_NAME)) < 0)
		return bpf_failure(err, maps->events_fd, "open the pinned maps");
	for (unsigned int outer = 0; outer < OUTER_COUNT; outer++)
		if ((maps->outers[outer].fd = open_pinned(maps, kinds[outer].name)) < 0)
			return bpf_failure(err, maps->outers[outer].fd, "open the pinned maps");
	code = reopen_inners(maps, tidy);
	return code ? bpf_failure(err, code, "open the pinned maps") : 0;
}

int maps_open(struct maps *maps, const char *folder, bool create, struct error *err)
{
	struct view cpus = {0}, global = {0};
	int code = libbpf_num_possible_cpus();

	*maps = (struct maps){.cpus_fd = -1, .global_fd = -1, .events_fd = -1};
	for (unsigned int outer = 0; outer < OUTER_COUNT; outer++) {
		maps->outers[outer] =
			(struct outer_map){-1, memory_zeroed(kinds[outer].size, sizeof(int))};
		memset(maps->outers[outer].inner_fds, -1, kinds[outer].size * sizeof(int));
	}
	if (code < 0)
		return error_system(err, code, "cannot count the CPUs");
	maps->cpu_count = (unsigned int)code;

	if (folder) {
		maps->folder = memory_format("%s/maps_%d", folder, LAYOUT_VERSION);
		maps->global_fd = open_pinned(maps, GLOBAL_NAME);
	}
	if (maps->global_fd >= 0)
		code = reopen_all(maps, create, err);
	else if (create && (!folder || maps->global_fd == -ENOENT))
		code = create_all(maps, err);
	else
		code = bpf_failure(err, maps->global_fd, "open the pinned maps");

	if (!code)
		code = view_open(maps->cpus_fd, maps->cpu_count * sizeof(struct cpu_state), &cpus,
				 err);
	if (!code)
		code = view_open(maps->global_fd, sizeof(struct global_state), &global, err);
	maps->cpus = cpus.data;
	maps->global = global.data;
	if (code || maps->global->generation)
		return code;
	maps->global->least_generic_mtu = UINT32_MAX;
	maps->global->signatures.quiet_gap_ns = QUIET_GAP_NS;
	maps->global->signatures.flood_gap_ns = FLOOD_GAP_NS;
	return 0;
}

void maps_close(struct maps *maps)
{
	view_close(&(struct view){maps->cpus, maps->cpu_count * sizeof(struct cpu_state)});
	view_close(&(struct view){maps->global, sizeof(struct global_state)});
	cleanup_descriptor(&maps->cpus_fd);
	cleanup_descriptor(&maps->global_fd);
	cleanup_descriptor(&maps->events_fd);
	for (unsigned int outer = 0; outer < OUTER_COUNT; outer++) {
		for (uint32_t id = 0; id < kinds[outer].size; id++)
			cleanup_descriptor(&maps->outers[outer].inner_fds[id]);
		cleanup_descriptor(&maps->outers[outer].fd);
		free(maps->outers[outer].inner_fds);
	}
	free(maps->folder);
}

int maps_by_name(const struct maps *maps, const char *name)
{
	for (unsigned int outer = 0; outer < OUTER_COUNT; outer++)
		if (!strcmp(name, kinds[outer].name))
			return maps->outers[outer].fd;
	if (!strcmp(name, EVENTS_NAME))
		return maps->events_fd;
	return strcmp(name, CPUS_NAME) ? -1 : maps->cpus_fd;
}
