#include "policy/edit.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/override.h"
#include "policy/per_interface.h"
#include "policy/rule.h"
#include "policy/text.h"

/* An edit at work on a copy of its rule. */
struct editing {
	const struct edit *edit;
	struct document document;
	struct node *mapping; /* the keys to set in the rule */
	struct rule rule;
	struct fault fault;
};

static struct editing editing_start(const struct edit *edit)
{
	struct editing in = {.edit = edit, .document.folder = edit->folder, .fault = NO_FAULT};

	in.mapping = document_add(&in.document, NODE_MAPPING, "");
	return in;
}

static void editing_free(struct editing *in)
{
	document_free(&in->document);
	rule_free(&in->rule);
}

static size_t count_arguments(const struct edit *edit)
{
	return edit->arguments ? edit->arguments->count : 0;
}

static int refuse_key(const char *name, struct fault *fault)
{
	if (!strcmp(name, "name"))
		return fault_set(fault, 0,
				 "name cannot be set; a rule is known by its name, so add a new "
				 "one and unset the old");
	if (keys_find(&policy_keys, name))
		return fault_set(fault, 0,
				 "%s is a top-level key, not a rule's; change it in the policy "
				 "file, then use \"weir apply\"",
				 name);
	return 0;
}

static int read_arguments(struct editing *in, struct node *mapping)
{
	struct node *reset = document_add(&in->document, NODE_TEXT, "");

	reset->resets = true;
	for (size_t i = 0; i < count_arguments(in->edit); i++) {
		const struct node *value;
		const char *name;

		if (document_read_argument(&in->document, in->edit->arguments->items[i], &name,
					   &value, &in->fault) ||
		    refuse_key(name, &in->fault))
			return -EINVAL;
		document_add_pair(&in->document, mapping, name,
				  value->kind == NODE_TEXT && !*value->text ? reset : value);
	}
	return 0;
}

static int refuse(const struct editing *in, struct error *err)
{
	*err = in->fault.error;
	return -EINVAL;
}

/* Overrides that were set since the first `add` count only if this one names overrides too. */
static bool is_repeated_add(struct editing *in, const struct rule *existing)
{
	json_auto_t *wanted = NULL, *found = NULL;

	if (read_arguments(in, in->mapping) || rule_read(&in->rule, in->mapping, &in->fault))
		return false;
	wanted = rule_to_json(&in->rule);
	found = rule_to_json(existing);
	if (!json_object_get(wanted, "overrides"))
		json_object_del(found, "overrides");
	return json_equal(wanted, found);
}

int policy_add(struct policy *policy, const struct edit *edit, struct error *err)
{
	CLEANUP(editing_free) struct editing in = editing_start(edit);
	const struct rule *existing = policy_find_rule(policy, edit->rule);
	size_t count = policy->rules.count;

	if (edit->source)
		return error_set(
			err, -EINVAL,
			"add makes a rule; for an override, use \"weir set RULE --source\"");
	document_add_pair(&in.document, in.mapping, "name",
			  document_add(&in.document, NODE_TEXT, edit->rule));
	if (existing && is_repeated_add(&in, existing))
		return 0;
	if (existing)
		return error_set(
			err, -EEXIST,
			"there is already a rule named \"%s\"; change it with \"weir set\"",
			edit->rule);
	if (read_arguments(&in, in.mapping) || policy_read_rule(policy, in.mapping, &in.fault) ||
	    policy_check_scope(policy, &policy->rules.items[count], &in.fault.error) ||
	    check_named_interfaces(policy, NULL, &in.fault.error)) {
		if (policy->rules.count > count)
			rule_free(&policy->rules.items[--policy->rules.count]);
		return refuse(&in, err);
	}
	policy->given |= keys_bit(&policy_keys, keys_find(&policy_keys, "rules"));
	return 0;
}

struct rule *policy_need_rule(const struct policy *policy, const char *name, struct error *err)
{
	struct rule *rule = policy_find_rule(policy, name);
	struct guess guess = {.typed = name};

	if (rule)
		return rule;
	for (size_t i = 0; i < policy->rules.count; i++)
		guess_consider(&guess, policy->rules.items[i].name);
	if (guess.best)
		error_set(err, -ENOENT, "there is no rule named %s; did you mean \"%s\"?",
			  text_quote(name).text, guess.best);
	else
		error_set(err, -ENOENT, "there is no rule named %s; \"weir show\" lists them",
			  text_quote(name).text);
	return NULL;
}

/* Settles the copy, and puts it in the place of `rule`. */
static int finish(struct editing *in, const struct policy *policy, struct rule *rule,
		  struct error *err)
{
	struct rule old = *rule;

	if (rule_read(&in->rule, in->mapping, &in->fault) ||
	    policy_check_scope(policy, &in->rule, &in->fault.error) ||
	    check_named_interfaces(policy, &in->rule, &in->fault.error))
		return refuse(in, err);
	*rule = in->rule;
	in->rule = old;
	return 0;
}

static struct override *insert_override(struct rule *rule, const struct prefix *prefix)
{
	struct override *place = vector_add(&rule->overrides);

	for (; place > rule->overrides.items && prefix_compare(&place[-1].prefix, prefix) > 0;
	     place--)
		*place = place[-1];
	*place = (struct override){.prefix = *prefix};
	rule->given |= keys_bit(&rule_keys, keys_find(&rule_keys, "overrides"));
	return place;
}

/* A group has one limit, so to change a member's is to change the group's. */
static void change_group(struct rule *rule, const struct override *changed)
{
	if (!changed->group[0] || changed->just_given & OVERRIDE_BIT(OVERRIDE_GROUP))
		return;
	for (size_t i = 0; i < rule->overrides.count; i++) {
		struct override *other = &rule->overrides.items[i];

		if (strcmp(other->group, changed->group) != 0)
			continue;
		if (changed->just_given & OVERRIDE_AMOUNT)
			other->rate = changed->rate;
		if (changed->just_given & OVERRIDE_BIT(OVERRIDE_BURST)) {
			other->burst = changed->burst;
			other->burst_unit = changed->burst_unit;
		}
	}
}

static int set_override(struct editing *in)
{
	struct override *override = override_find(&in->rule, in->edit->source);
	const char *first = in->edit->arguments->items[0];
	bool is_word = count_arguments(in->edit) == 1 && !strchr(first, '=');
	struct node *value = document_add(&in->document, is_word ? NODE_TEXT : NODE_MAPPING,
					  is_word ? first : "");
	struct override before;

	if (!override && in->rule.overrides.count == RULE_MAX_OVERRIDES)
		return fault_set(&in->fault, 0, "rule \"%s\" already has the limit of %d overrides",
				 in->rule.name, RULE_MAX_OVERRIDES);
	if (!override)
		override = insert_override(&in->rule, in->edit->source);
	before = *override;
	if ((!is_word && read_arguments(in, value)) || override_read(override, value, &in->fault))
		return -EINVAL;
	if (strcmp(before.group, override->group) != 0)
		overrides_hand_over_group(&in->rule.overrides, &before);
	change_group(&in->rule, override);
	return 0;
}

int policy_set(struct policy *policy, const struct edit *edit, struct error *err)
{
	CLEANUP(editing_free) struct editing in = editing_start(edit);
	struct rule *rule = policy_need_rule(policy, edit->rule, err);

	if (!rule)
		return -ENOENT;
	if (!count_arguments(edit))
		return error_set(err, -EINVAL, "say what to set, such as rate=1000/s");
	in.rule = rule_copy(rule);
	overrides_own(&in.rule.overrides);
	if (edit->source ? set_override(&in) : read_arguments(&in, in.mapping))
		return refuse(&in, err);
	return finish(&in, policy, rule, err);
}

static int refuse_missing(const struct rule *rule, const struct prefix *source, struct error *err)
{
	for (size_t i = rule->overrides.count; i--;) {
		const struct prefix *outer = &rule->overrides.items[i].prefix;

		if (prefix_contains(outer, source))
			return error_set(err, -ENOENT,
					 "rule \"%s\" has no override for %s; did you mean %s?",
					 rule->name, prefix_format(source).text,
					 prefix_format(outer).text);
	}
	return error_set(err, -ENOENT, "rule \"%s\" has no override for %s", rule->name,
			 prefix_format(source).text);
}

int policy_unset(struct policy *policy, const struct edit *edit, struct error *err)
{
	CLEANUP(editing_free) struct editing in = editing_start(edit);
	struct rule *rule = policy_need_rule(policy, edit->rule, err);
	struct override *override;

	if (!rule)
		return edit->if_there ? 0 : -ENOENT;
	if (count_arguments(edit))
		return error_set(err, -EINVAL,
				 "unset removes a whole rule or override; to put a key back to its "
				 "default, use \"weir set RULE KEY=\"");
	if (!edit->source) {
		rule_free(rule);
		vector_remove(&policy->rules, rule);
		return 0;
	}
	in.rule = rule_copy(rule);
	overrides_own(&in.rule.overrides);
	override = override_find(&in.rule, edit->source);
	if (!override)
		return edit->if_there ? 0 : refuse_missing(rule, edit->source, err);
	vector_remove(&in.rule.overrides, override);
	overrides_hand_over_group(&in.rule.overrides, override_find(rule, edit->source));
	return finish(&in, policy, rule, err);
}
