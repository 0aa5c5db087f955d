/*
 * The maps that outlive programs and controllers: two arrays, a ring, and the outer maps
 * that hold the tables, the range maps and the bans. With a folder, all of them are pinned in
 * it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "weir/state.h"

/* The first outer maps are the size classes of weir/table.h. */
enum outer_id {
	OUTER_RANGES = CLASS_COUNT,
	OUTER_BANS,
	OUTER_HEAVY,
	OUTER_MANUAL_BANS,
	OUTER_COUNT,
};

/* An array map, or a part of one, in this process's memory. */
struct view {
	void *data;
	size_t size;
};

struct outer_map {
	int fd;
	int *inner_fds; /* -1 where it holds nothing */
};

struct maps {
	char *folder; /* NULL for private maps */
	int cpus_fd;
	int global_fd;
	int events_fd;
	struct outer_map outers[OUTER_COUNT];

	unsigned int cpu_count;
	struct cpu_state *cpus;
	struct global_state *global;
};

/* -ENOENT if the folder holds no maps and `create` is false. maps_close() follows, even then. */
int maps_open(struct maps *maps, const char *folder, bool create, struct error *err);
void maps_close(struct maps *maps);

/* Pins the maps that are not pinned. */
int maps_pin_all(const struct maps *maps, struct error *err);

/* The descriptor of the map that the BPF object calls `name`, or -1. */
int maps_by_name(const struct maps *maps, const char *name);

/* Whether an array of so many entries can go into the outer map. */
bool outer_fits(unsigned int outer, uint32_t entries);

/* A new, zeroed map that fits the outer map. Returns its descriptor, or -errno. */
int outer_make_inner(unsigned int outer, uint32_t entries, struct error *err);

/*
 * Installs maps in the outer map, and takes their descriptors. On return no packet is still reading
 * what they replaced.
 */
int outer_put(struct maps *maps, unsigned int outer, const uint32_t *ids, const int *fds,
	      uint32_t count, struct error *err);
void outer_clear(struct maps *maps, unsigned int outer, uint32_t id);

/* Returns when every packet that was being judged is done. `table` is any that is installed. */
int maps_wait_for_packets(const struct maps *maps, const struct table_ref *table,
			  struct error *err);

int view_open(int fd, size_t size, struct view *view, struct error *err);
void view_close(struct view *view);

/* Views should be brief, since a mapped table counts as the controller's memory. */
int view_table(const struct maps *maps, const struct table_ref *table, uint32_t lines,
	       struct view *view, struct error *err);

/* Turns a failure of the bpf() call into a sentence for people. */
int bpf_failure(struct error *err, int code, const char *doing);
int bpf_load_failure(struct error *err, int code);
