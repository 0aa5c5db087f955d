#include "datapath/maps/range_maps.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

int range_map_install(struct maps *maps, const struct range_map *range_map, struct error *err)
{
	CLEANUP(view_close) struct view view = {0};
	size_t size = range_map->pages.count * sizeof(union range_page);
	AUTO_CLOSE int fd =
		size ? outer_make_inner(OUTER_RANGES, (uint32_t)range_map->pages.count, err) : -1;
	int code;

	if (!size)
		return 0;
	if (fd < 0)
		return fd;
	if ((code = view_open(fd, size, &view, err)))
		return code;
	memcpy(view.data, range_map->pages.items, size);
	return outer_put(maps, OUTER_RANGES, &(uint32_t){range_map->id},
			 &(int){take_descriptor(&fd)}, 1, err);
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
	struct range_map range_map = {.id = FIRST_LIST_MAP};
	int code;

	while (range_map.id < RANGE_MAP_IDS &&
	       maps->outers[OUTER_RANGES].inner_fds[range_map.id] >= 0)
		range_map.id++;
	if (range_map.id == RANGE_MAP_IDS)
		return error_set(err, -ENOSPC, "there are too many lists");
	result->digest = list->digest;
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		result->trees[family] = tree_build(&range_map, family, &list->steps[family]);
	code = range_map_install(maps, &range_map, err);
	free(range_map.pages.items);
	return code;
}

void range_maps_release_unused(struct maps *maps, const struct config *config)
{
	bool used[RANGE_MAP_IDS] = {0};

	used[config->range_map] = true;
	for (size_t i = 0; i < FILE_LISTS; i++)
		used[config->files[i].trees[0].range_map] |= config->files[i].digest != 0;
	for (uint32_t id = 0; id < RANGE_MAP_IDS; id++)
		if (!used[id] && maps->outers[OUTER_RANGES].inner_fds[id] >= 0)
			outer_clear(maps, OUTER_RANGES, id);
}
