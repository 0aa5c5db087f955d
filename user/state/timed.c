#include "state/timed.h"

#include <errno.h>
#include <stdlib.h>

static int timed_compare(const void *a, const void *b)
{
	return prefix_compare(&((const struct timed_prefix *)a)->prefix,
			      &((const struct timed_prefix *)b)->prefix);
}

struct timed_prefix *timed_find(const timed_prefix_list *list, const struct prefix *prefix)
{
	return list->count ? bsearch(&(struct timed_prefix){.prefix = *prefix}, list->items,
				     list->count, sizeof(*list->items), timed_compare)
			   : NULL;
}

const struct timed_prefix *timed_covering(const timed_prefix_list *list,
					  const struct prefix *prefix, uint64_t now_ns)
{
	const struct timed_prefix *longest = NULL;

	for (unsigned int length = 0; length <= prefix->length; length++) {
		struct prefix wider = prefix_shortened(prefix, length);
		const struct timed_prefix *entry = timed_find(list, &wider);

		if (entry && entry->until_ns > (longest ? longest->until_ns : now_ns))
			longest = entry;
	}
	return longest;
}

void timed_sort(timed_prefix_list *list)
{
	if (list->count)
		qsort(list->items, list->count, sizeof(*list->items), timed_compare);
}

bool timed_same(const timed_prefix_list *a, const timed_prefix_list *b)
{
	if (a->count != b->count)
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (a->items[i].until_ns != b->items[i].until_ns ||
		    prefix_compare(&a->items[i].prefix, &b->items[i].prefix))
			return false;
	return true;
}

timed_prefix_list timed_in_force(const timed_prefix_list *list, uint64_t now_ns)
{
	timed_prefix_list kept = {0};

	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].until_ns > now_ns)
			*vector_add(&kept) = list->items[i];
	return kept;
}

bool timed_has_ended(const timed_prefix_list *list, uint64_t now_ns)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].until_ns <= now_ns)
			return true;
	return false;
}

void timed_merge(timed_prefix_list *list, const timed_prefix_list *added)
{
	size_t old = list->count, left = added->count;

	for (size_t i = 0; i < left; i++)
		(void)vector_add(list);
	/* From the end, so that only the entries after the first new one move. */
	for (size_t to = list->count; left;)
		list->items[--to] =
			old && timed_compare(&list->items[old - 1], &added->items[left - 1]) > 0
				? list->items[--old]
				: added->items[--left];
}

int timed_set(timed_prefix_list *list, const prefix_list *prefixes, uint64_t until_ns,
	      bool keeps_longer, size_t most, struct error *err)
{
	CLEANUP(timed_free) timed_prefix_list added = {0};

	for (size_t i = 0; until_ns && i < prefixes->count; i++)
		if (!timed_find(list, &prefixes->items[i]))
			*vector_add(&added) = (struct timed_prefix){prefixes->items[i], until_ns};
	if (list->count + added.count > most)
		return error_set(err, -E2BIG, "that would make over %zu; put them in a list file",
				 most);
	for (size_t i = 0; i < prefixes->count; i++) {
		struct timed_prefix *entry = timed_find(list, &prefixes->items[i]);

		if (entry && !(keeps_longer && entry->until_ns > until_ns))
			entry->until_ns = until_ns;
	}
	timed_merge(list, &added);
	return 0;
}

void timed_free(timed_prefix_list *list)
{
	free(list->items);
	*list = (timed_prefix_list){0};
}
