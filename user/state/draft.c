#include "state/draft.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/edit.h"
#include "policy/override.h"

struct draft draft_start(struct state *state)
{
	return (struct draft){.state = state,
			      .policy = policy_copy(&state->snapshot->policy),
			      .entries = runtime_entries_copy(&state->runtime->entries)};
}

/* An `add` of a rule that is there already. Its overrides are other log keys, and stay. */
static int replace_keys(struct policy *policy, const struct rule *rule, struct edit edit,
			struct error *err)
{
	const struct key *overrides = keys_find(&rule_keys, "overrides");
	CLEANUP(strings_free) string_list arguments = {0};

	for (size_t i = 0; i < edit.arguments->count; i++)
		if (argument_key(edit.arguments->items[i]) != overrides)
			lines_add(&arguments, "%s", edit.arguments->items[i]);
	for (const struct key *key = rule_keys.keys; key < rule_keys.keys + rule_keys.count; key++)
		if (key != overrides && strcmp(key->name, "name") != 0 &&
		    keys_given(&rule_keys, rule, key) && !arguments_have(&arguments, key))
			lines_add(&arguments, "%s=", key->name);
	edit.arguments = &arguments;
	return policy_set(policy, &edit, err);
}

/* A group has one limit: the override joins it first, and then sets the limit of all. */
static int join_group(struct policy *policy, struct edit edit, struct error *err)
{
	CLEANUP(strings_free) string_list group = {0}, limit = {0};
	struct error ignored;

	for (size_t i = 0; i < edit.arguments->count; i++) {
		const char *argument = edit.arguments->items[i];
		string_list *part = strncmp(argument, "group=", strlen("group=")) ? &limit : &group;

		lines_add(part, "%s", argument);
	}
	edit.arguments = &group;
	if (!group.count || !limit.count || policy_set(policy, &edit, &ignored))
		return -EINVAL;
	edit.arguments = &limit;
	return policy_set(policy, &edit, err);
}

static bool stays_in_group(const struct override *override, const string_list *arguments)
{
	AUTO_FREE char *group = memory_format("group=\"%s\"", override->group);

	return strings_have(arguments, group);
}

/* One that stays in its group is only blanked: to leave would hand its keys to another member. */
static int put_override(struct policy *policy, const struct rule *rule, struct edit edit,
			struct error *err)
{
	struct edit removal = {.rule = edit.rule, .source = edit.source};
	struct override *old = rule ? override_find(rule, edit.source) : NULL;
	int code;

	if (old && stays_in_group(old, edit.arguments))
		*old = (struct override){.prefix = old->prefix};
	else if (old && (code = policy_unset(policy, &removal, err)))
		return code;
	if (!edit.arguments->count || !policy_set(policy, &edit, err))
		return 0;
	return join_group(policy, edit, err);
}

static int edit_policy(struct policy *policy, const struct change *change, struct error *err)
{
	struct edit edit = {change->rule, &change->arguments, change->folder, change->source.items};
	const struct rule *rule = policy_find_rule(policy, change->rule);

	if (edit.source)
		return put_override(policy, rule, edit, err);
	if (change->kind == CHANGE_UNSET)
		return rule ? policy_unset(policy, &edit, err) : 0;
	if (change->kind == CHANGE_SET)
		return policy_set(policy, &edit, err);
	return rule ? replace_keys(policy, rule, edit, err) : policy_add(policy, &edit, err);
}

static int put_in_policy(struct draft *draft, const struct change *change, struct error *err)
{
	struct policy edited = policy_copy(&draft->policy);
	int code = edit_policy(&edited, change, err);

	policy_free(code ? &edited : &draft->policy);
	if (!code) {
		draft->policy = edited;
		draft->policy_changed = true;
	}
	return code;
}

static int put_term(timed_prefix_list *list, const struct prefix *prefix, uint64_t until_ns,
		    struct error *err)
{
	struct timed_prefix *place = timed_find(list, prefix);

	if (!place && !until_ns)
		return 0;
	if (!place && list->count >= RUNTIME_MAX_PREFIXES)
		return error_set(err, -E2BIG, "this host has %d already", RUNTIME_MAX_PREFIXES);
	if (!place)
		for (place = vector_add(list);
		     place > list->items && prefix_compare(&place[-1].prefix, prefix) > 0; place--)
			*place = place[-1];
	*place = (struct timed_prefix){*prefix, until_ns};
	return 0;
}

int draft_apply(struct draft *draft, const struct change *change, uint64_t until_ns,
		struct error *err)
{
	if (change_is_removal(change))
		until_ns = 0;
	switch (log_key_kind(change)) {
	case LOG_KEY_BAN:
		return put_term(&draft->entries.bans, change->prefixes.items, until_ns, err);
	case LOG_KEY_ALLOW:
		return put_term(&draft->entries.allows, change->prefixes.items, until_ns, err);
	case LOG_KEY_PAUSE:
		if (until_ns && change->rule &&
		    !policy_need_rule(&draft->policy, change->rule, err))
			return -ENOENT;
		pause_set(&draft->entries, change->rule ? change->rule : "", until_ns);
		return 0;
	default:
		return put_in_policy(draft, change, err);
	}
}

int draft_finish(struct draft *draft, uint64_t now_ns, struct error *err)
{
	struct state *state = draft->state;
	struct snapshot *snapshot;
	int code;

	if (draft->policy_changed) {
		if ((code = snapshot_make(&draft->policy, state->snapshot, &snapshot, err)))
			return code;
		state_set_snapshot(state, snapshot);
	}
	state_set_entries(state, &draft->entries);
	state_prune(state, now_ns);
	return 0;
}

void draft_free(struct draft *draft)
{
	policy_free(&draft->policy);
	runtime_entries_free(&draft->entries);
}
