/* What each change makes of a history: `undo`, `confirm` and reloads too. */
#include "state/history.h"

#include <errno.h>
#include <string.h>

#include "policy/edit.h"

#include "state/replica/apply.h"

static string_list against_file(const struct state *file, const struct state *state)
{
	if (!file->snapshot || snapshot_same_policy(file->snapshot, state->snapshot))
		return (string_list){0};
	return policy_diff(&file->snapshot->policy, snapshot_lasting(state->snapshot));
}

string_list history_live_changes(const struct history *history)
{
	return against_file(&history->states[STATE_FILE], &history->states[STATE_NOW]);
}

static string_list find_undone(const struct history *before, const struct state *now)
{
	CLEANUP(strings_free) string_list was = history_live_changes(before);
	CLEANUP(strings_free) string_list is = against_file(&before->states[STATE_FILE], now);
	string_list undone = {0};

	for (size_t i = 0; i < was.count; i++)
		if (!strings_have(&is, was.items[i]))
			*vector_add(&undone) = TAKE(was.items[i]);
	return undone;
}

/* Gives `state` the fresh contents of those lists that it shares with `old`. */
static int refresh_lists(struct state *state, const struct snapshot *old, const list_set *fresh,
			 struct error *err)
{
	struct policy policy = policy_copy(snapshot_lasting(state->snapshot));
	struct snapshot *snapshot;
	int code = snapshot_make(&policy, state->snapshot, &snapshot, err);

	if (code)
		return code;
	for (size_t i = 0; i < fresh->count; i++) {
		const struct list *own = lists_find(&snapshot->lists, &fresh->items[i].paths);
		const struct list *shared = lists_find(&old->lists, &fresh->items[i].paths);

		if (own && shared && own->digest == shared->digest)
			snapshot_identify_lists(snapshot,
						&(list_set){.items = &fresh->items[i], .count = 1});
	}
	state_set_policy(state, snapshot);
	snapshot_release(&snapshot);
	return 0;
}

/* A file that only catches up with the policy in force changes nothing, and so confirms nothing. */
static int reload(struct history *history, const struct history *before,
		  const struct change *change, uint64_t now_ns, struct error *err)
{
	const struct snapshot *old = before->states[STATE_NOW].snapshot;
	const struct snapshot *file = before->states[STATE_FILE].snapshot;
	bool replace = !file || (!snapshot_same_policy(change->snapshot, file) &&
				 !snapshot_same_policy(change->snapshot, old));
	CLEANUP(snapshot_release) struct snapshot *snapshot = NULL;
	int code =
		replace ? replica_apply_over(history, change->snapshot, now_ns, &snapshot, err) : 0;

	for (enum state_id id = STATE_NOW; !code && id <= STATE_FALLBACK; id++) {
		struct state *state = &history->states[id];

		if (!state->snapshot)
			continue;
		if (replace)
			state_set_policy(state, snapshot);
		else
			code = refresh_lists(state, old, &change->lists, err);
		state_prune(state, now_ns);
	}
	return code;
}

static int undo(struct history *history, const struct change *change, struct error *err)
{
	struct state *states = history->states;

	if (!states[STATE_UNDO].snapshot)
		return error_set(err, -EINVAL, "there is nothing to undo");
	state_assign(&states[STATE_NOW], &states[STATE_UNDO]);
	if (!change->confirm_ns) {
		state_assign(&states[STATE_FALLBACK], &states[STATE_UNDO_FALLBACK]);
		history->deadline_ns = history->undo_deadline_ns;
	}
	state_release(&states[STATE_UNDO]);
	state_release(&states[STATE_UNDO_FALLBACK]);
	return 0;
}

static int undo_rule(struct history *history, const struct change *change, uint64_t now_ns,
		     struct error *err)
{
	bool is_final = history_is_pending(history) && !change->confirm_ns;

	return rule_undo(&history->rule_undos, change->rule, &history->states[STATE_NOW],
			 is_final ? &history->states[STATE_FALLBACK] : NULL, now_ns, err);
}

static void end_overrides(struct history *history, uint64_t now_ns)
{
	for (enum state_id id = STATE_NOW; id <= STATE_FALLBACK; id++)
		if (history->states[id].snapshot)
			state_end_overrides(&history->states[id], now_ns);
}

static int confirm(struct history *history, uint64_t now_ns, struct outcome *outcome,
		   struct error *err)
{
	CLEANUP(strings_free) string_list kept = {0};
	struct state *states = history->states;

	if (!history_is_pending(history))
		return error_set(err, -EINVAL, "no change is waiting to be confirmed");
	kept = state_diff(&states[STATE_FALLBACK], &states[STATE_NOW], now_ns);
	for (size_t i = 0; i < kept.count; i++)
		lines_add(&outcome->changes, "confirmed: %s", kept.items[i]);
	rule_undos_settle(&history->rule_undos, true);
	state_release(&states[STATE_FALLBACK]);
	state_release(&states[STATE_UNDO_FALLBACK]);
	return 0;
}

/* Goes back to the fallback. If the last change needed no `confirm`, `undo` still reverses it. */
static void revert(struct history *history)
{
	struct state *states = history->states;

	state_assign(&states[STATE_NOW], &states[STATE_FALLBACK]);
	state_assign(&states[STATE_UNDO], &states[STATE_UNDO_FALLBACK]);
	state_release(&states[STATE_FALLBACK]);
	state_release(&states[STATE_UNDO_FALLBACK]);
	if (state_same(&states[STATE_UNDO], &states[STATE_NOW]))
		state_release(&states[STATE_UNDO]);
}

static int edit(struct history *history, const struct change *change, uint64_t now_ns,
		bool *dependent, struct error *err)
{
	struct state *states = history->states;
	CLEANUP(snapshot_release) struct snapshot *snapshot = NULL;
	struct change merged = *change;
	struct error ignored;
	int code;

	if (change->snapshot &&
	    (code = replica_apply_over(history, change->snapshot, now_ns, &snapshot, err)))
		return code;
	merged.snapshot = snapshot;
	if ((code = change_check(change, &states[STATE_NOW], now_ns, err)) ||
	    (code = change_apply(&merged, &states[STATE_NOW], now_ns, err)))
		return code;
	*dependent = history_is_pending(history) && !change->confirm_ns &&
		     change_apply(&merged, &states[STATE_FALLBACK], now_ns, &ignored);
	return 0;
}

/* Changes that wait together go back together, at the earliest of their deadlines. */
static void await_confirm(struct history *history, const struct history *before,
			  uint64_t deadline_ns)
{
	if (history_is_pending(history) && history->deadline_ns < deadline_ns)
		return;
	if (!history_is_pending(history))
		state_assign(&history->states[STATE_FALLBACK], &before->states[STATE_NOW]);
	history->deadline_ns = deadline_ns;
}

/* Nothing waits for `confirm` once going back would change nothing. */
static void stop_needless_wait(struct history *history)
{
	if (state_same(&history->states[STATE_FALLBACK], &history->states[STATE_NOW]))
		state_release(&history->states[STATE_FALLBACK]);
	if (!history_is_pending(history))
		rule_undos_settle(&history->rule_undos, false);
}

static void save_undo(struct history *history, const struct history *before)
{
	state_assign(&history->states[STATE_UNDO], &before->states[STATE_NOW]);
	state_assign(&history->states[STATE_UNDO_FALLBACK], &before->states[STATE_FALLBACK]);
	history->undo_deadline_ns = before->deadline_ns;
}

static void note_file(struct history *history, struct snapshot *snapshot)
{
	struct state *file = &history->states[STATE_FILE];

	if (!file->snapshot)
		*file = state_empty();
	if (snapshot_same_policy(snapshot, history->states[STATE_NOW].snapshot) &&
	    !history->states[STATE_NOW].snapshot->timed.count)
		snapshot = history->states[STATE_NOW].snapshot;
	else if (snapshot_same_policy(snapshot, file->snapshot))
		return;
	state_set_snapshot(file, snapshot_hold(snapshot));
}

static int step(struct history *history, const struct change *change, uint64_t now_ns,
		struct outcome *outcome, struct error *err)
{
	CLEANUP(history_free) struct history before = history_copy(history);
	struct state *now = &history->states[STATE_NOW];
	bool is_first = !before.states[STATE_FILE].snapshot, dependent = false;
	int code = 0;

	if (change->kind == CHANGE_CONFIRM)
		return confirm(history, now_ns, outcome, err);
	if (change->kind == CHANGE_REVERT)
		revert(history);
	else if (change->kind == CHANGE_UNDO && change->rule)
		code = undo_rule(history, change, now_ns, err);
	else if (change->kind == CHANGE_UNDO)
		code = undo(history, change, err);
	else if (change->kind == CHANGE_RELOAD)
		code = reload(history, &before, change, now_ns, err);
	else
		code = edit(history, change, now_ns, &dependent, err);
	if (code)
		return code;
	/* A state that has come back may have some. */
	end_overrides(history, now_ns);
	if (change->is_own_file)
		note_file(history, change->snapshot);
	if (is_first)
		return 0;

	outcome->changes = state_diff(&before.states[STATE_NOW], now, now_ns);
	if (change->snapshot)
		outcome->undone = find_undone(&before, now);
	if (outcome->changes.count && change->confirm_ns)
		await_confirm(history, &before, now_ns + change->confirm_ns);
	if (outcome->changes.count && change->kind != CHANGE_REVERT &&
	    (change->kind != CHANGE_UNDO || change->rule))
		save_undo(history, &before);
	if (change->kind != CHANGE_UNDO && change->kind != CHANGE_REVERT)
		rule_undos_note(&history->rule_undos, before.states[STATE_NOW].snapshot,
				before.states[STATE_FALLBACK].snapshot, now->snapshot);
	if (dependent)
		lines_add(&outcome->changes,
			  "this builds on a change that is not confirmed, and goes back with it");
	stop_needless_wait(history);
	return 0;
}

/* The end of a timed override is no step for `undo`, and no part of the change that follows it. */
int history_step(struct history *history, const struct change *change, uint64_t now_ns,
		 struct outcome *outcome, struct error *err)
{
	CLEANUP(state_release) struct state before = {0};
	struct state *now = &history->states[STATE_NOW];

	state_assign(&before, now);
	end_overrides(history, now_ns);
	if (change->kind != CHANGE_EXPIRE)
		return step(history, change, now_ns, outcome, err);
	outcome->changes = state_diff(&before, now, now_ns);
	stop_needless_wait(history);
	return 0;
}

void outcome_free(struct outcome *outcome)
{
	strings_free(&outcome->changes);
	strings_free(&outcome->undone);
}
