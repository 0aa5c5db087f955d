#include "datapath/attach/choose.h"

#include <fnmatch.h>
#include <string.h>

#define MAX_STACK_DEPTH 8

void skipped_add(skipped_list *skipped, const char *name, const char *reason, bool harmless)
{
	struct skipped *entry = vector_add(skipped);

	snprintf(entry->name, sizeof(entry->name), "%s", name);
	snprintf(entry->reason, sizeof(entry->reason), "%s", reason);
	entry->harmless = harmless;
}

static bool matches(const char *pattern, const struct interface *interface)
{
	if (interface->own)
		return false;
	return !strcmp(pattern, interface->name) ||
	       (!interface->loopback && !fnmatch(pattern, interface->name, 0));
}

/* Notes in `bases`, for each interface, a listed one that lies somewhere below it. */
static void find_bases(const interface_list *present, const bool *listed,
		       const struct interface **bases)
{
	bool changed = true;

	for (int depth = 0; changed && depth < MAX_STACK_DEPTH; depth++) {
		changed = false;
		for (size_t i = 0; i < present->count; i++) {
			const struct interface *below = &present->items[i];

			for (size_t j = 0; (bases[i] || listed[i]) && j < present->count; j++) {
				if (i != j && !bases[j] &&
				    (present->items[j].lower == below->index ||
				     below->master == present->items[j].index)) {
					bases[j] = bases[i] ? bases[i] : below;
					changed = true;
				}
			}
		}
	}
}

void interfaces_choose(const string_list *patterns, const interface_list *present,
		       interface_list *chosen, skipped_list *skipped)
{
	AUTO_FREE bool *listed = memory_zeroed(present->count, sizeof(bool));
	AUTO_FREE const struct interface **bases = memory_zeroed(present->count, sizeof(void *));

	for (size_t i = 0; i < patterns->count; i++) {
		bool found = false;

		for (size_t j = 0; j < present->count; j++)
			if (matches(patterns->items[i], &present->items[j]))
				listed[j] = found = true;
		if (!found)
			skipped_add(skipped, patterns->items[i],
				    "no such interface; waiting for it", false);
	}
	find_bases(present, listed, bases);
	for (size_t i = 0; i < present->count; i++) {
		if (listed[i] && bases[i]) {
			AUTO_FREE char *reason = memory_format(
				"stacked on %s, where its packets are judged", bases[i]->name);

			skipped_add(skipped, present->items[i].name, reason, true);
		} else if (listed[i]) {
			*vector_add(chosen) = present->items[i];
		}
	}
}
