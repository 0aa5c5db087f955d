#include "state/rule_undo.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "policy/keys/keys.h"
#include "policy/per_interface.h"
#include "policy/redis.h"
#include "policy/rule.h"

rule_undo_list rule_undos_copy(const rule_undo_list *list)
{
	rule_undo_list copy = *list;

	vector_unshare(&copy);
	for (size_t i = 0; i < copy.count; i++) {
		snapshot_hold(copy.items[i].before);
		snapshot_hold(copy.items[i].fallback);
	}
	return copy;
}

static void record_release(struct rule_undo *record)
{
	snapshot_release(&record->before);
	snapshot_release(&record->fallback);
}

void rule_undos_free(rule_undo_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		record_release(&list->items[i]);
	free(list->items);
	*list = (rule_undo_list){0};
}

bool rule_undos_same(const rule_undo_list *a, const rule_undo_list *b)
{
	for (size_t i = 0; a->count == b->count && i < a->count; i++)
		if (strcmp(a->items[i].rule, b->items[i].rule) != 0 ||
		    !snapshot_same(a->items[i].before, b->items[i].before) ||
		    !snapshot_same(a->items[i].fallback, b->items[i].fallback))
			return false;
	return a->count == b->count;
}

static struct rule_undo *find_record(const rule_undo_list *list, const char *rule)
{
	for (size_t i = 0; i < list->count; i++)
		if (!strcmp(list->items[i].rule, rule))
			return &list->items[i];
	return NULL;
}

static uint64_t policy_key_bit(const char *name)
{
	return keys_bit(&policy_keys, keys_find(&policy_keys, name));
}

/* A snapshot of one rule, with the top-level keys that a rule is checked against. */
static struct snapshot *cut_out(const struct snapshot *whole, const char *name)
{
	const struct policy *lasting = snapshot_lasting(whole);
	const struct rule *rule = policy_find_rule(lasting, name);
	timed_override_list timed = timed_overrides_of(&whole->timed, name, NULL);
	struct policy policy = {
		.given = lasting->given & (policy_key_bit("interfaces") | policy_key_bit("redis")),
		.interfaces = strings_copy(&lasting->interfaces),
		.redis = redis_settings_copy(lasting->redis),
	};
	struct snapshot *part = NULL;
	struct error ignored;

	if (rule) {
		*vector_add(&policy.rules) = rule_copy(rule);
		policy.given |= policy_key_bit("rules");
	}
	/* Only its size can refuse a snapshot, and this one is part of one that was accepted. */
	if (!snapshot_make(&policy, whole, &part, &ignored))
		snapshot_lay_timed(part, &timed, &ignored);
	return part;
}

static void note_rule(rule_undo_list *list, const char *name, size_t position,
		      const struct snapshot *before, const struct snapshot *fallback)
{
	const struct policy *policy = &before->policy;
	struct rule_undo *record = find_record(list, name);

	if (!record && list->count >= RULE_UNDO_MAX)
		record = list->items;
	if (record) {
		record_release(record);
		vector_remove(list, record);
	}
	record = vector_add(list);
	*record = (struct rule_undo){.position = position, .before = cut_out(before, name)};
	snprintf(record->rule, sizeof(record->rule), "%s", name);
	if (position + 1 < policy->rules.count)
		memcpy(record->next, policy->rules.items[position + 1].name, sizeof(record->next));
	if (fallback && !snapshot_same_rule(before, fallback, name))
		record->fallback = cut_out(fallback, name);
}

void rule_undos_note(rule_undo_list *list, const struct snapshot *before,
		     const struct snapshot *fallback, const struct snapshot *after)
{
	if (before == after)
		return;
	for (size_t i = 0; i < before->policy.rules.count; i++)
		if (!snapshot_same_rule(before, after, before->policy.rules.items[i].name))
			note_rule(list, before->policy.rules.items[i].name, i, before, fallback);
	for (size_t i = 0; i < after->policy.rules.count; i++)
		if (!policy_find_rule(&before->policy, after->policy.rules.items[i].name))
			note_rule(list, after->policy.rules.items[i].name,
				  before->policy.rules.count, before, fallback);
}

void rule_undos_settle(rule_undo_list *list, bool confirmed)
{
	for (size_t i = 0; i < list->count; i++) {
		struct rule_undo *record = &list->items[i];

		if (record->fallback && !confirmed) {
			snapshot_release(&record->before);
			record->before = TAKE(record->fallback);
		}
		snapshot_release(&record->fallback);
	}
}

/* A change that does not fit the earlier rule is left out of it, as in the history's states. */
static void follow(struct snapshot **snapshot, const struct change *change, uint64_t until_ns,
		   uint64_t now_ns)
{
	CLEANUP(state_release) struct state state = state_empty();
	CLEANUP(editor_free) struct editor editor = {.state = &state, .overwrites = true};
	struct error ignored;

	state_set_snapshot(&state, TAKE(*snapshot));
	if (!editor_apply(&editor, change, until_ns, &ignored))
		editor_finish(&editor, now_ns, &ignored);
	*snapshot = snapshot_hold(state.snapshot);
}

void rule_undos_follow(rule_undo_list *list, const struct change *change, uint64_t until_ns,
		       uint64_t now_ns)
{
	struct rule_undo *record =
		change->kind <= CHANGE_UNSET ? find_record(list, change->rule) : NULL;

	if (record)
		follow(&record->before, change, until_ns, now_ns);
	if (record && record->fallback)
		follow(&record->fallback, change, until_ns, now_ns);
}

/* Makes room for a rule where it used to be, since the order of rules matters. */
static struct rule *make_room(struct policy *policy, const struct rule_undo *record)
{
	const struct rule *next = policy_find_rule(policy, record->next);
	size_t position = next ? (size_t)(next - policy->rules.items)
			       : MIN(record->position, policy->rules.count);
	struct rule *place = vector_add(&policy->rules);

	for (; place > &policy->rules.items[position]; place--)
		*place = place[-1];
	policy->given |= policy_key_bit("rules");
	return place;
}

/* `earlier` is NULL if the rule is to go. */
static int put_rule(struct policy *policy, const struct rule_undo *record,
		    const struct rule *earlier, struct error *err)
{
	struct rule *rule = policy_find_rule(policy, record->rule);

	if (!earlier)
		return rule ? policy_unset(policy, &(struct edit){.rule = record->rule}, err) : 0;
	if (!rule && policy->rules.count == POLICY_MAX_RULES)
		return error_set(err, -E2BIG, "the policy already has the limit of %d rules",
				 POLICY_MAX_RULES);
	if (rule)
		rule_free(rule);
	else
		rule = make_room(policy, record);
	*rule = rule_copy(earlier);
	return policy_check_scope(policy, rule, err) ?: check_named_interfaces(policy, NULL, err);
}

static int restore(struct state *state, const struct rule_undo *record,
		   const struct snapshot *earlier, uint64_t now_ns, struct error *err)
{
	CLEANUP(policy_free) struct policy policy = policy_copy(snapshot_lasting(state->snapshot));
	CLEANUP(timed_overrides_free)
	timed_override_list timed = timed_overrides_copy(&state->snapshot->timed, now_ns);
	struct snapshot *snapshot;

	if (put_rule(&policy, record, policy_find_rule(snapshot_lasting(earlier), record->rule),
		     err) ||
	    snapshot_make(&policy, earlier, &snapshot, err))
		return error_wrap(err, -EINVAL, "rule \"%s\" cannot go back to what it was",
				  record->rule);
	/* Other rules may use the same files, so a list that is in force keeps its contents. */
	snapshot_identify_lists(snapshot, &state->snapshot->lists);
	timed_overrides_replace(&timed, record->rule, NULL, &earlier->timed);
	snapshot_lay_timed(snapshot, &timed, err);
	state_set_snapshot(state, snapshot);
	state_end_overrides(state, now_ns);
	state_prune(state, now_ns);
	return 0;
}

int rule_undo(const rule_undo_list *list, const char *rule, struct state *now,
	      struct state *fallback, uint64_t now_ns, struct error *err)
{
	CLEANUP(snapshot_release) struct snapshot *present = snapshot_hold(now->snapshot);
	const struct rule_undo *record = find_record(list, rule);
	int code;

	if (!record && !policy_need_rule(&present->policy, rule, err))
		return -ENOENT;
	if (record && (code = restore(now, record, record->before, now_ns, err)))
		return code;
	if (!record || snapshot_same_rule(present, now->snapshot, rule))
		return error_set(err, -EINVAL, "there is nothing to undo for rule \"%s\"%s", rule,
				 present->policy.redis
					 ? " on this host; --fleet withdraws the fleet's changes"
					 : "");
	return fallback ? restore(fallback, record, record->fallback ?: record->before, now_ns, err)
			: 0;
}
