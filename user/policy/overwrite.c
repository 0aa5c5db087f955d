#include "policy/overwrite.h"

#include <errno.h>
#include <string.h>

#include "policy/override.h"
#include "policy/text.h"

const struct key *argument_key(const char *argument)
{
	AUTO_FREE char *name = memory_format("%.*s", (int)strcspn(argument, "="), argument);

	return keys_find(&rule_keys, text_trim(name));
}

bool arguments_have(const string_list *arguments, const struct key *key)
{
	for (size_t i = 0; i < arguments->count; i++)
		if (argument_key(arguments->items[i]) == key)
			return true;
	return false;
}

/* An `add` of a rule that is there already. Its overrides stay. */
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
static int put_override(struct policy *policy, struct rule *rule, struct edit edit,
			struct error *err)
{
	struct edit removal = {.rule = edit.rule, .source = edit.source};
	struct override *old;
	int code;

	if (rule)
		overrides_own(&rule->overrides);
	old = rule ? override_find(rule, edit.source) : NULL;
	if (old && stays_in_group(old, edit.arguments))
		*old = (struct override){.prefix = old->prefix};
	else if (old && (code = policy_unset(policy, &removal, err)))
		return code;
	if (!edit.arguments->count || !policy_set(policy, &edit, err))
		return 0;
	return join_group(policy, edit, err);
}

static int overwrite(struct policy *policy, enum edit_kind kind, const struct edit *edit,
		     struct error *err)
{
	struct rule *rule = policy_find_rule(policy, edit->rule);

	if (edit->source)
		return put_override(policy, rule, *edit, err);
	if (kind == EDIT_UNSET)
		return rule ? policy_unset(policy, edit, err) : 0;
	if (kind == EDIT_SET)
		return policy_set(policy, edit, err);
	return rule ? replace_keys(policy, rule, *edit, err) : policy_add(policy, edit, err);
}

/* It may take several edits, so they are made to a copy. */
int policy_overwrite(struct policy *policy, enum edit_kind kind, const struct edit *edit,
		     struct error *err)
{
	struct policy edited = policy_copy(policy);
	int code = overwrite(&edited, kind, edit, err);

	policy_free(code ? &edited : policy);
	if (!code)
		*policy = edited;
	return code;
}
