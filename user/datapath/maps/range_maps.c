#include "datapath/maps/range_maps.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A descriptor of a map with the pages, or -errno. */
static int make_map(const struct range_map *range_map, struct error *err)
{
	CLEANUP(view_close) struct view view = {0};
	size_t size = range_map->pages.count * sizeof(union range_page);
	AUTO_CLOSE int fd = outer_make_inner(OUTER_RANGES, (uint32_t)range_map->pages.count, err);
	int code = fd < 0 ? fd : view_open(fd, size, &view, err);

	if (code)
		return code;
	memcpy(view.data, range_map->pages.items, size);
	return take_descriptor(&fd);
}

int range_maps_install(struct maps *maps, const struct range_map *range_maps, size_t count,
		       struct error *err)
{
	AUTO_FREE uint32_t *ids = memory_zeroed(count, sizeof(*ids));
	AUTO_FREE int *fds = memory_zeroed(count, sizeof(*fds));
	uint32_t made = 0;

	for (size_t i = 0; i < count; i++) {
		int fd = range_maps[i].pages.count ? make_map(&range_maps[i], err) : 0;

		while (fd < 0 && made)
			cleanup_descriptor(&fds[--made]);
		if (fd < 0)
			return fd;
		ids[made] = range_maps[i].id;
		fds[made] = fd;
		made += range_maps[i].pages.count > 0;
	}
	return outer_put(maps, OUTER_RANGES, ids, fds, made, err);
}

struct range_map *range_maps_add(const struct maps *maps, range_map_list *list, struct error *err)
{
	uint16_t id = list->count ? list->items[list->count - 1].id + 1 : FIRST_OWN_MAP;

	while (id < RANGE_MAP_IDS && maps->outers[OUTER_RANGES].inner_fds[id] >= 0)
		id++;
	if (id == RANGE_MAP_IDS) {
		error_set(err, -ENOSPC, "there are too many lists");
		return NULL;
	}
	vector_add(list)->id = id;
	return &list->items[list->count - 1];
}

void range_maps_free(range_map_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		free(list->items[i].pages.items);
	free(list->items);
}

const struct file_list *range_maps_find(const struct config *config, uint64_t digest)
{
	for (size_t i = 0; config && i < FILE_LISTS; i++)
		if (config->files[i].digest == digest)
			return &config->files[i];
	return NULL;
}

int range_maps_add_list(struct maps *maps, const struct list *list, struct file_list *result,
			struct error *err)
{
	CLEANUP(range_maps_free) range_map_list made = {0};
	struct range_map *range_map = range_maps_add(maps, &made, err);

	if (!range_map)
		return -ENOSPC;
	result->digest = list->digest;
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		result->trees[family] = tree_build(range_map, family, &list->steps[family]);
	return range_maps_install(maps, range_map, 1, err);
}

static void mark_own_maps(const struct range_tree trees[FAMILY_COUNT], bool *used)
{
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		if (trees[family].range_map >= FIRST_OWN_MAP &&
		    trees[family].range_map != RANGE_MAP_INLINE)
			used[trees[family].range_map] = true;
}

void range_maps_release_unused(struct maps *maps, const struct config *config)
{
	bool used[RANGE_MAP_IDS] = {0};

	used[config->range_map] = true;
	for (size_t i = 0; i < FILE_LISTS; i++)
		used[config->files[i].trees[0].range_map] |= config->files[i].digest != 0;
	for (size_t i = 0; i < config->rule_count; i++)
		mark_own_maps(config->rules[i].overrides, used);

	mark_own_maps(config->allows, used);
	for (uint32_t id = 0; id < RANGE_MAP_IDS; id++)
		if (!used[id] && maps->outers[OUTER_RANGES].inner_fds[id] >= 0)
			outer_clear(maps, OUTER_RANGES, id);
}
