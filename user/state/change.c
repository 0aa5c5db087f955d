#include "state/change.h"

#include <errno.h>

#include "state/rule_edit.h"

bool change_is_removal(const struct change *change)
{
	enum change_kind kind = change->kind;

	return kind == CHANGE_UNSET || kind == CHANGE_UNBAN || kind == CHANGE_UNALLOW ||
	       kind == CHANGE_RESUME || kind == CHANGE_UNDO;
}

const struct policy *editor_policy(const struct editor *editor)
{
	return editor->has_policy ? &editor->policy : snapshot_lasting(editor->state->snapshot);
}

const timed_override_list *editor_timed(const struct editor *editor)
{
	return editor->has_policy ? &editor->timed : &editor->state->snapshot->timed;
}

const struct runtime_entries *editor_entries(const struct editor *editor)
{
	return editor->has_entries ? &editor->entries : &editor->state->runtime->entries;
}

static int edit_rules(struct editor *editor, const struct change *change, uint64_t until_ns,
		      struct error *err)
{
	if (!editor->has_policy) {
		editor->policy = policy_copy(editor_policy(editor));
		editor->timed = timed_overrides_copy(editor_timed(editor), 0);
	}
	editor->has_policy = true;
	return rule_edit(&editor->policy, &editor->timed, change, editor->overwrites, until_ns,
			 err);
}

static int edit_entries(struct editor *editor, const struct change *change, uint64_t until_ns,
			struct error *err)
{
	struct runtime_entries *entries = &editor->entries;
	enum change_kind kind = change->kind;

	if (change->rule && (until_ns || !editor->overwrites) &&
	    !policy_need_rule(editor_policy(editor), change->rule, err))
		return -EINVAL;
	if (!editor->has_entries)
		*entries = runtime_entries_copy(editor_entries(editor));
	editor->has_entries = true;
	if (kind == CHANGE_BAN || kind == CHANGE_UNBAN)
		return timed_set(&entries->bans, &change->prefixes, until_ns,
				 until_ns && !editor->overwrites, MAX_BANS, err);
	if (kind == CHANGE_ALLOW || kind == CHANGE_UNALLOW)
		return timed_set(&entries->allows, &change->prefixes, until_ns, false, MAX_ALLOWS,
				 err);
	/* In the fleet, the pause of each rule is lifted by a change of its own. */
	if (kind == CHANGE_RESUME && !change->rule && !editor->overwrites)
		entries->pauses.count = 0;
	else
		pause_set(entries, change->rule ? change->rule : "", until_ns);
	return 0;
}

int editor_apply(struct editor *editor, const struct change *change, uint64_t until_ns,
		 struct error *err)
{
	if (change->kind <= CHANGE_UNSET)
		return edit_rules(editor, change, until_ns, err);
	return edit_entries(editor, change, change_is_removal(change) ? 0 : until_ns, err);
}

int editor_finish(struct editor *editor, uint64_t now_ns, struct error *err)
{
	struct state *state = editor->state;
	struct snapshot *snapshot;
	int code;

	if (editor->has_policy) {
		if ((code = snapshot_make(&editor->policy, state->snapshot, &snapshot, err)))
			return code;
		/*
		 * A timed override that no longer fits refuses a command, but yields to the fleet.
		 */
		if ((code = snapshot_lay_timed(snapshot, &editor->timed, err)) &&
		    !editor->overwrites) {
			snapshot_release(&snapshot);
			return code;
		}
		state_set_snapshot(state, snapshot);
	}
	if (editor->has_entries)
		state_set_entries(state, &editor->entries);
	state_prune(state, now_ns);
	return 0;
}

void editor_free(struct editor *editor)
{
	policy_free(&editor->policy);
	timed_overrides_free(&editor->timed);
	runtime_entries_free(&editor->entries);
}

int change_apply(const struct change *change, struct state *state, uint64_t now_ns,
		 struct error *err)
{
	CLEANUP(editor_free) struct editor editor = {.state = state};
	int code = 0;

	state_prune(state, now_ns);
	if (change->kind == CHANGE_APPLY)
		state_set_policy(state, change->snapshot);
	else
		code = editor_apply(&editor, change,
				    change->for_ns ? now_ns + change->for_ns : FOREVER_NS, err);
	return code ? code : editor_finish(&editor, now_ns, err);
}

int change_check(const struct change *change, const struct state *state, uint64_t now_ns,
		 struct error *err)
{
	const timed_prefix_list *allows = &state->runtime->entries.allows;

	if ((change->kind == CHANGE_ADD || change->kind == CHANGE_BAN) &&
	    !state->snapshot->policy.interfaces.count)
		return error_set(err, -EINVAL,
				 "the policy names no interfaces, so this would limit nothing; set "
				 "\"interfaces\" in its file, and run `weir reload`");
	for (size_t i = 0; change->kind == CHANGE_UNALLOW && i < change->prefixes.count; i++) {
		const struct prefix *prefix = &change->prefixes.items[i];
		const struct timed_prefix *entry = timed_find(allows, prefix);

		if (entry && entry->until_ns > now_ns)
			continue;
		if ((entry = timed_covering(allows, prefix, now_ns)))
			return error_set(err, -EINVAL, "%s is allowed only as part of %s",
					 prefix_format(prefix).text,
					 prefix_format(&entry->prefix).text);
		if (prefixes_covering(&state->snapshot->policy.allow, prefix))
			return error_set(
				err, -EINVAL,
				"%s is allowed by the policy; take it out there, and apply that",
				prefix_format(prefix).text);
		return error_set(err, -EINVAL, "%s is not allowed; `weir bans` lists what is",
				 prefix_format(prefix).text);
	}
	return 0;
}
