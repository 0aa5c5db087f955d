/* The contents of lists, for as long as one change is being made. */
#pragma once

#include "datapath/datapath.h"
#include "state/snapshot.h"

/* Start with the first two, which may each be NULL. */
struct list_cache {
	const char *folder;	  /* of the stored copies */
	const list_set *fresh;	  /* that came with the change */
	VECTOR(list_set) fetched; /* one list in each, so that none moves */
};

/* The loaded list that `list` stands for, or NULL if its contents are lost. */
const struct list *list_cache_find(void *context, const struct list *list);

/* Makes sure that the kernel or the cache has each of the snapshot's lists. */
int list_cache_gather(const struct datapath *datapath, struct snapshot *snapshot,
		      struct list_cache *cache, struct error *err);

void list_cache_free(struct list_cache *cache);
