/* Lists of bans or allows: prefixes that each have an end, in the order of prefix_compare(). */
#pragma once

#include "datapath/runtime.h"

/* The entry for exactly this prefix, or NULL. */
struct timed_prefix *timed_find(const timed_prefix_list *list, const struct prefix *prefix);

/* Of the entries in force that hold all of `prefix`, the one that lasts longest; or NULL. */
const struct timed_prefix *timed_covering(const timed_prefix_list *list,
					  const struct prefix *prefix, uint64_t now_ns);

/*
 * Adds the prefixes, which are as prefixes_sort() leaves them, or moves their ends. 0 ends them.
 * After an error the list is as it was.
 */
int timed_set(timed_prefix_list *list, const prefix_list *prefixes, uint64_t until_ns,
	      bool keeps_longer, size_t most, struct error *err);

/* Adds entries that are in order, and that the list lacks. */
void timed_merge(timed_prefix_list *list, const timed_prefix_list *added);

void timed_free(timed_prefix_list *list);
void timed_sort(timed_prefix_list *list);
bool timed_same(const timed_prefix_list *a, const timed_prefix_list *b);
bool timed_has_ended(const timed_prefix_list *list, uint64_t now_ns);

/* A copy without the entries that have ended. The caller frees `items`. */
timed_prefix_list timed_in_force(const timed_prefix_list *list, uint64_t now_ns);
