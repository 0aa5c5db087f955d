/*
 * Installs range maps in the kernel, and frees them. Each list of files has a map of its own, which
 * outlives a change of policy. So has a large set of overrides, or of bans.
 */
#pragma once

#include "datapath/compile/range_tree.h"
#include "datapath/maps/maps.h"
#include "policy/lists/list.h"

/* The first two ids take turns as the configuration's own range map. */
#define FIRST_OWN_MAP 2

typedef VECTOR(struct range_map) range_map_list;

/* Appends an empty one, with an id that is free. NULL if there is none. */
struct range_map *range_maps_add(const struct maps *maps, range_map_list *list, struct error *err);
void range_maps_free(range_map_list *list);

int range_maps_install(struct maps *maps, const struct range_map *range_maps, size_t count,
		       struct error *err);

/* The list with this digest in `config`, or NULL. Takes a NULL config too. */
const struct file_list *range_maps_find(const struct config *config, uint64_t digest);

/* Installs a range map for a loaded list. No packet reads it until a configuration names it. */
int range_maps_add_list(struct maps *maps, const struct list *list, struct file_list *result,
			struct error *err);

void range_maps_release_unused(struct maps *maps, const struct config *config);
