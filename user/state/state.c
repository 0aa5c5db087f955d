#include "state/state.h"

#include <stdlib.h>
#include <string.h>

static void runtime_release(struct runtime *runtime)
{
	if (!runtime || --runtime->references)
		return;
	runtime_entries_free(&runtime->entries);
	free(runtime->text);
	free(runtime);
}

static bool timed_same(const timed_prefix_list *a, const timed_prefix_list *b)
{
	if (a->count != b->count)
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (a->items[i].until_ns != b->items[i].until_ns ||
		    prefix_compare(&a->items[i].prefix, &b->items[i].prefix))
			return false;
	return true;
}

static bool entries_same(const struct runtime_entries *a, const struct runtime_entries *b)
{
	if (a == b)
		return true;
	for (size_t i = 0; i < a->pauses.count; i++) {
		const struct pause *other = pause_find(b, a->pauses.items[i].rule);

		if (!other || other->until_ns != a->pauses.items[i].until_ns)
			return false;
	}
	return a->pauses.count == b->pauses.count && timed_same(&a->bans, &b->bans) &&
	       timed_same(&a->allows, &b->allows);
}

void state_set_snapshot(struct state *state, struct snapshot *snapshot)
{
	if (snapshot_same(state->snapshot, snapshot)) {
		snapshot_release(&snapshot);
		return;
	}
	snapshot_release(&state->snapshot);
	state->snapshot = snapshot;
}

void state_set_entries(struct state *state, struct runtime_entries *entries)
{
	if (state->runtime && entries_same(&state->runtime->entries, entries)) {
		runtime_entries_free(entries);
		return;
	}
	runtime_release(state->runtime);
	state->runtime = memory_copy(&(struct runtime){.references = 1, .entries = *entries}, 1,
				     sizeof(struct runtime));
	*entries = (struct runtime_entries){0};
}

struct state state_empty(void)
{
	struct state state = {.snapshot = memory_zeroed(1, sizeof(struct snapshot))};

	*state.snapshot =
		(struct snapshot){.references = 1, .text = memory_format("{\"rules\":[]}")};
	state_set_entries(&state, &(struct runtime_entries){0});
	return state;
}

void state_assign(struct state *to, const struct state *from)
{
	struct state held = {snapshot_hold(from->snapshot), from->runtime};

	if (held.runtime)
		held.runtime->references++;
	state_release(to);
	*to = held;
}

void state_release(struct state *state)
{
	snapshot_release(&state->snapshot);
	runtime_release(TAKE(state->runtime));
}

bool state_same(const struct state *a, const struct state *b)
{
	return snapshot_same(a->snapshot, b->snapshot) &&
	       (!a->snapshot || entries_same(&a->runtime->entries, &b->runtime->entries));
}

void state_share(struct state *state, const struct state *other)
{
	struct state shared = *state;

	if (!other->snapshot)
		return;
	if (snapshot_same(state->snapshot, other->snapshot))
		shared.snapshot = other->snapshot;
	if (entries_same(&state->runtime->entries, &other->runtime->entries))
		shared.runtime = other->runtime;
	state_assign(state, &shared);
}

static timed_prefix_list timed_in_force(const timed_prefix_list *list, uint64_t now_ns)
{
	timed_prefix_list kept = {0};

	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].until_ns > now_ns)
			*vector_add(&kept) = list->items[i];
	return kept;
}

static bool timed_has_ended(const timed_prefix_list *list, uint64_t now_ns)
{
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i].until_ns <= now_ns)
			return true;
	return false;
}

void state_prune(struct state *state, uint64_t now_ns)
{
	const struct runtime_entries *entries = &state->runtime->entries;
	CLEANUP(runtime_entries_free) struct runtime_entries kept = {0};

	for (size_t i = 0; i < entries->pauses.count; i++) {
		const struct pause *pause = &entries->pauses.items[i];

		if (pause->until_ns > now_ns &&
		    (!*pause->rule || policy_find_rule(&state->snapshot->policy, pause->rule)))
			*vector_add(&kept.pauses) = *pause;
	}
	if (kept.pauses.count == entries->pauses.count &&
	    !timed_has_ended(&entries->bans, now_ns) && !timed_has_ended(&entries->allows, now_ns))
		return;
	kept.bans = timed_in_force(&entries->bans, now_ns);
	kept.allows = timed_in_force(&entries->allows, now_ns);
	state_set_entries(state, &kept);
}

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
		struct address mask = prefix_mask(length);
		struct prefix wider = {
			{prefix->address.high & mask.high, prefix->address.low & mask.low},
			prefix->family,
			length,
		};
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

struct pause *pause_find(const struct runtime_entries *entries, const char *rule)
{
	for (size_t i = 0; i < entries->pauses.count; i++)
		if (!strcmp(entries->pauses.items[i].rule, rule))
			return &entries->pauses.items[i];
	return NULL;
}

void pause_set(struct runtime_entries *entries, const char *rule, uint64_t until_ns)
{
	struct pause *pause = pause_find(entries, rule);

	if (!pause) {
		pause = vector_add(&entries->pauses);
		snprintf(pause->rule, sizeof(pause->rule), "%s", rule);
	}
	pause->until_ns = until_ns;
}
