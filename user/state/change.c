#include "state/change.h"

#include <errno.h>

#include "policy/edit.h"

static int edit_rules(const struct change *change, struct state *state, struct error *err)
{
	CLEANUP(policy_free) struct policy policy = policy_copy(&state->snapshot->policy);
	struct edit edit = {change->rule, &change->arguments, change->folder, change->source.items};
	struct snapshot *snapshot;
	int code = change->kind == CHANGE_ADD	? policy_add(&policy, &edit, err)
		   : change->kind == CHANGE_SET ? policy_set(&policy, &edit, err)
						: policy_unset(&policy, &edit, err);

	if (!code && !(code = snapshot_make(&policy, state->snapshot, &snapshot, err)))
		state_set_snapshot(state, snapshot);
	return code;
}

/* An `until_ns` of 0 ends them, and state_prune() then drops them. */
static int set_terms(timed_prefix_list *list, const prefix_list *prefixes, uint64_t until_ns,
		     struct error *err)
{
	size_t sorted = list->count, kept = 0;

	for (size_t i = 0; i < prefixes->count; i++) {
		struct timed_prefix *entry =
			timed_find(&(timed_prefix_list){.items = list->items, .count = sorted},
				   &prefixes->items[i]);

		if (entry)
			entry->until_ns = until_ns;
		else if (until_ns)
			*vector_add(list) = (struct timed_prefix){prefixes->items[i], until_ns};
	}
	timed_sort(list);
	for (size_t i = 0; i < list->count; i++)
		if (!kept || prefix_compare(&list->items[kept - 1].prefix, &list->items[i].prefix))
			list->items[kept++] = list->items[i];
	list->count = kept;
	if (kept > RUNTIME_MAX_PREFIXES)
		return error_set(err, -E2BIG, "that would make over %d; put them in a list file",
				 RUNTIME_MAX_PREFIXES);
	return 0;
}

bool change_is_removal(const struct change *change)
{
	enum change_kind kind = change->kind;

	return kind == CHANGE_UNSET || kind == CHANGE_UNBAN || kind == CHANGE_UNALLOW ||
	       kind == CHANGE_RESUME || kind == CHANGE_UNDO;
}

static int edit_entries(const struct change *change, struct state *state, uint64_t now_ns,
			struct error *err)
{
	CLEANUP(runtime_entries_free)
	struct runtime_entries entries = runtime_entries_copy(&state->runtime->entries);
	enum change_kind kind = change->kind;
	uint64_t until_ns = change->for_ns ? now_ns + change->for_ns : FOREVER_NS;
	int code = 0;

	if (change->rule && !policy_need_rule(&state->snapshot->policy, change->rule, err))
		return -EINVAL;
	if (change_is_removal(change))
		until_ns = 0;
	if (kind == CHANGE_BAN || kind == CHANGE_UNBAN)
		code = set_terms(&entries.bans, &change->prefixes, until_ns, err);
	else if (kind == CHANGE_ALLOW || kind == CHANGE_UNALLOW)
		code = set_terms(&entries.allows, &change->prefixes, until_ns, err);
	else if (kind == CHANGE_RESUME && !change->rule)
		entries.pauses.count = 0;
	else
		pause_set(&entries, change->rule ? change->rule : "", until_ns);
	if (!code)
		state_set_entries(state, &entries);
	return code;
}

int change_apply(const struct change *change, struct state *state, uint64_t now_ns,
		 struct error *err)
{
	int code = 0;

	state_prune(state, now_ns);
	if (change->kind == CHANGE_APPLY)
		state_set_snapshot(state, snapshot_hold(change->snapshot));
	else if (change->kind < CHANGE_APPLY)
		code = edit_rules(change, state, err);
	else
		code = edit_entries(change, state, now_ns, err);
	state_prune(state, now_ns);
	return code;
}

int change_check(const struct change *change, const struct state *state, uint64_t now_ns,
		 struct error *err)
{
	const timed_prefix_list *allows = &state->runtime->entries.allows;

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
