#include "daemon/changes/list_cache.h"

#include <stdlib.h>

#include "base/log.h"
#include "store/list_copies.h"

void list_cache_free(struct list_cache *cache)
{
	for (size_t i = 0; i < cache->fetched.count; i++)
		lists_free(&cache->fetched.items[i]);
	free(cache->fetched.items);
}

static const struct list *find_loaded(const list_set *lists, uint64_t digest)
{
	for (size_t i = 0; i < lists->count; i++)
		if (lists->items[i].loaded && lists->items[i].digest == digest)
			return &lists->items[i];
	return NULL;
}

static struct list *list_cache_add(struct list_cache *cache, const struct list *list)
{
	list_set copy = lists_copy(&(list_set){.items = (struct list *)list, .count = 1});

	*vector_add(&cache->fetched) = copy;
	return copy.items;
}

const struct list *list_cache_find(void *context, const struct list *list)
{
	struct list_cache *cache = context;
	const struct list *found = cache->fresh ? find_loaded(cache->fresh, list->digest) : NULL;
	struct list *copy;
	struct error err;

	for (size_t i = 0; !found && i < cache->fetched.count; i++)
		found = find_loaded(&cache->fetched.items[i], list->digest);
	if (found || !cache->folder || !list->digest)
		return found;
	copy = list_cache_add(cache, list);
	if (!store_read_list(cache->folder, copy, &err))
		return copy;
	log_line("%s", err.text);
	return NULL;
}

/* A list that neither the kernel nor the state folder has can only come from its files. */
int list_cache_gather(const struct datapath *datapath, struct snapshot *snapshot,
		      struct list_cache *cache, struct error *err)
{
	for (size_t i = 0; i < snapshot->lists.count; i++) {
		const struct list *list = &snapshot->lists.items[i];
		struct list *read;
		int code;

		if ((list->digest && datapath_has_list(datapath, list->digest)) ||
		    list_cache_find(cache, list))
			continue;
		read = list_cache_add(cache, list);
		if ((code = list_load(read, NULL, NULL, err)))
			return code;
		snapshot_identify_lists(snapshot, &(list_set){.items = read, .count = 1});
		if (cache->folder && store_write_list(cache->folder, read, err))
			log_line("%s", err->text);
	}
	return 0;
}
