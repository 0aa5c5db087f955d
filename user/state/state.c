#include "state/state.h"

#include <stdlib.h>
#include <string.h>

const struct timed_kind timed_kinds[TIMED_KINDS] = {
	{"bans", "ban", offsetof(struct runtime_entries, bans)},
	{"allows", "allow", offsetof(struct runtime_entries, allows)},
};

static void runtime_release(struct runtime *runtime)
{
	if (!runtime || --runtime->references)
		return;
	runtime_entries_free(&runtime->entries);

	free(runtime);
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
	for (size_t kind = 0; kind < TIMED_KINDS; kind++)
		if (!timed_same(timed_list(a, kind), timed_list(b, kind)))
			return false;
	return a->pauses.count == b->pauses.count;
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

void state_set_policy(struct state *state, struct snapshot *snapshot)
{
	state_set_snapshot(state, snapshot_with_timed(snapshot, &state->snapshot->timed));
}

void state_end_overrides(struct state *state, uint64_t now_ns)
{
	CLEANUP(timed_overrides_free)
	timed_override_list kept = timed_overrides_copy(&state->snapshot->timed, now_ns);

	if (kept.count != state->snapshot->timed.count)
		state_set_snapshot(state, snapshot_with_timed(state->snapshot, &kept));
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
	struct state state = {0};
	struct error ignored;

	snapshot_make(&(struct policy){0}, NULL, &state.snapshot, &ignored);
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

bool state_same_but_for_bans(const struct state *a, const struct state *b)
{
	struct runtime_entries first = a->runtime->entries, second = b->runtime->entries;

	first.bans.count = second.bans.count = 0;
	return snapshot_same(a->snapshot, b->snapshot) && entries_same(&first, &second);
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

void state_prune(struct state *state, uint64_t now_ns)
{
	const struct runtime_entries *entries = &state->runtime->entries;
	CLEANUP(runtime_entries_free) struct runtime_entries kept = {0};
	bool has_ended = false;

	for (size_t i = 0; i < entries->pauses.count; i++) {
		const struct pause *pause = &entries->pauses.items[i];

		if (pause->until_ns > now_ns &&
		    (!*pause->rule || policy_find_rule(&state->snapshot->policy, pause->rule)))
			*vector_add(&kept.pauses) = *pause;
	}
	for (size_t kind = 0; kind < TIMED_KINDS; kind++)
		has_ended |= timed_has_ended(timed_list(entries, kind), now_ns);
	if (!has_ended && kept.pauses.count == entries->pauses.count)
		return;
	for (size_t kind = 0; kind < TIMED_KINDS; kind++)
		*timed_list(&kept, kind) = timed_in_force(timed_list(entries, kind), now_ns);
	state_set_entries(state, &kept);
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
