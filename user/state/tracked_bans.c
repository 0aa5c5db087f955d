#include "state/tracked_bans.h"

static const timed_prefix_list *bans_of(const struct history *history, enum state_id id)
{
	return history->states[id].snapshot ? &history->states[id].runtime->entries.bans : NULL;
}

bool history_tracks_ban(const struct history *history, const struct prefix *prefix)
{
	for (enum state_id id = 0; id < STATE_FILE; id++)
		if (bans_of(history, id) && timed_find(bans_of(history, id), prefix))
			return true;
	return false;
}

bool history_shares_bans(const struct history *a, const struct history *b)
{
	for (enum state_id id = 0; id < STATE_FILE; id++)
		if (bans_of(a, id) != bans_of(b, id))
			return false;
	return true;
}

/* Calls `edit` on a copy of each state's bans. */
static void edit_states(struct history *history, const timed_prefix_list *argument,
			void (*edit)(timed_prefix_list *bans, const timed_prefix_list *argument))
{
	for (enum state_id id = 0; argument->count && id < STATE_FILE; id++) {
		struct state *state = &history->states[id];
		struct runtime_entries entries;

		if (!state->snapshot)
			continue;
		entries = runtime_entries_copy(&state->runtime->entries);
		edit(&entries.bans, argument);
		state_set_entries(state, &entries);
		for (enum state_id other = 0; other < id; other++)
			state_share(state, &history->states[other]);
	}
}

void history_track_bans(struct history *history, const struct ban_list *list,
			const prefix_list *prefixes)
{
	CLEANUP(timed_free) timed_prefix_list added = {0};

	for (size_t i = 0; i < prefixes->count; i++) {
		const struct manual_ban *ban =
			ban_list_find(list, &prefixes->items[i], &operator_label);

		if (ban && !history_tracks_ban(history, &ban->prefix))
			*vector_add(&added) = (struct timed_prefix){ban->prefix, ban->until_ns};
	}
	edit_states(history, &added, timed_merge);
}

/* Both are in order, and `bans` has all of `removed`. */
static void remove_all(timed_prefix_list *bans, const timed_prefix_list *removed)
{
	timed_prefix_list kept = {0};

	for (size_t i = 0, next = 0; i < bans->count; i++) {
		if (next < removed->count &&
		    !prefix_compare(&bans->items[i].prefix, &removed->items[next].prefix))
			next++;
		else
			*vector_add(&kept) = bans->items[i];
	}
	timed_free(bans);
	*bans = kept;
}

static bool all_agree(const struct history *history, const struct ban_list *list,
		      const struct timed_prefix *entry)
{
	const struct manual_ban *ban;

	for (enum state_id id = STATE_NOW + 1; id < STATE_FILE; id++) {
		const timed_prefix_list *bans = bans_of(history, id);
		const struct timed_prefix *own = bans ? timed_find(bans, &entry->prefix) : entry;

		if (!own || own->until_ns != entry->until_ns)
			return false;
	}
	ban = ban_list_find(list, &entry->prefix, &operator_label);
	return ban && ban->until_ns == entry->until_ns;
}

void history_untrack_bans(struct history *history, const struct ban_list *list)
{
	const timed_prefix_list *now = bans_of(history, STATE_NOW);
	CLEANUP(timed_free) timed_prefix_list settled = {0};

	for (size_t i = 0; i < now->count; i++)
		if (all_agree(history, list, &now->items[i]))
			*vector_add(&settled) = now->items[i];
	edit_states(history, &settled, remove_all);
}
