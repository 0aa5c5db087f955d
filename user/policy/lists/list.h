/* The addresses in list files. Needs no kernel, and may run on any thread. */
#pragma once

#include "policy/lists/steps.h"
#include "policy/policy.h"

#define LIST_MAX_ENTRIES 4000000 /* in the files of one key together */

/* What the files of one key, such as deny-files, hold. All zeroes is an empty one. */
struct list {
	string_list paths; /* or patterns, which are expanded at each load */
	uint64_t digest;   /* of the steps, and never 0: equal digests mean equal lists */
	uint64_t entries;
	/* A value is 1 + the index of a path that has the address. Empty after list_unload(). */
	step_list steps[FAMILY_COUNT];
	/* The rows that were skipped as headers, as "FILE:LINE: ROW". Empty after list_unload(). */
	string_list headers;
	bool loaded;
};

/* One list for each different, non-empty set of paths that a policy names. */
typedef VECTOR(struct list) list_set;

/* `fraction` runs from 0 to 1. */
typedef void list_progress(void *context, uint64_t entries, double fraction);

/* The lists that a policy needs, with only their paths filled in. */
list_set lists_of_policy(const struct policy *policy);

/* Reads list->paths. An error starts with "path:line: ". `progress` may be NULL. */
int list_load(struct list *list, list_progress *progress, void *context, struct error *err);

/* lists_of_policy(), each loaded. After an error `lists` is empty. */
int lists_load(const struct policy *policy, list_set *lists, list_progress *progress, void *context,
	       struct error *err);

/*
 * Names each skipped header row: one bare word may be a title or a host, and only its author knows.
 */
void lists_log_headers(const list_set *lists);

/* Frees the steps, and keeps the rest. */
void list_unload(struct list *list);

/* NULL if there is none. */
struct list *lists_find(const list_set *lists, const string_list *paths);

/* Of a loaded list: whether it holds every address of `prefix`, and the path that has its first. */
bool list_covers(const struct list *list, const struct prefix *prefix, const char **path);

/* The copy is not loaded. */
list_set lists_copy(const list_set *lists);
void lists_free(list_set *lists);
