#include "state/snapshot.h"

#include <errno.h>
#include <stdlib.h>

#include "policy/keys/keys.h"
#include "policy/notify.h"

/* The fewest bytes that an override takes in JSON. */
#define LEAST_OVERRIDE_BYTES 22

static json_t *json_without_overrides(const struct policy *policy)
{
	const struct key *overrides = keys_find(&rule_keys, "overrides");
	AUTO_FREE struct rule *rules =
		memory_copy(policy->rules.items, policy->rules.count, sizeof(*rules));
	struct policy bare = *policy;
	json_t *json;

	bare.rules.items = rules;
	for (size_t i = 0; i < bare.rules.count; i++)
		keys_forget(&rule_keys, &rules[i], overrides);
	json = policy_to_json(&bare);
	/* This JSON is stored and compared, and never shown, so it has the whole URL. */
	if (policy->notify)
		json_object_set_new(json, "notify", notify_to_stored_json(policy->notify));
	return json;
}

static size_t written_bytes(const struct snapshot *snapshot)
{
	size_t size = json_dumpb(snapshot->json, NULL, 0, JSON_COMPACT);

	for (size_t i = 0; i < snapshot->policy.rules.count; i++)
		size += LEAST_OVERRIDE_BYTES * snapshot->policy.rules.items[i].overrides.count;
	return size;
}

int snapshot_make(struct policy *policy, const struct snapshot *origin, struct snapshot **result,
		  struct error *err)
{
	CLEANUP(snapshot_release) struct snapshot *snapshot = memory_zeroed(1, sizeof(*snapshot));

	*snapshot = (struct snapshot){
		.references = 1, .policy = *policy, .lists = lists_of_policy(policy)};
	*policy = (struct policy){0};
	snapshot->json = json_without_overrides(&snapshot->policy);
	if (written_bytes(snapshot) > POLICY_MAX_BYTES)
		return error_set(err, -E2BIG,
				 "written out in full, the policy is over 16 MiB; move addresses "
				 "into list files");
	if (origin)
		snapshot_identify_lists(snapshot, &origin->lists);
	*result = TAKE(snapshot);
	return 0;
}

int snapshot_lay_timed(struct snapshot *snapshot, const timed_override_list *timed,
		       struct error *err)
{
	if (!timed->count)
		return 0;
	snapshot->lasting = policy_copy(&snapshot->policy);
	snapshot->timed = timed_overrides_copy(timed, 0);
	return timed_overrides_lay(&snapshot->timed, &snapshot->policy, err);
}

struct snapshot *snapshot_with_timed(struct snapshot *snapshot, const timed_override_list *timed)
{
	struct snapshot *copy;
	struct error ignored;

	if (timed_overrides_same(&snapshot->timed, timed))
		return snapshot_hold(snapshot);
	copy = memory_zeroed(1, sizeof(*copy));
	*copy = (struct snapshot){.references = 1,
				  .policy = policy_copy(snapshot_lasting(snapshot)),
				  .lists = lists_copy(&snapshot->lists),
				  .json = json_incref(snapshot->json)};
	snapshot_lay_timed(copy, timed, &ignored);
	return copy;
}

static const json_t *json_of_rule(const struct snapshot *snapshot, const struct rule *rule)
{
	return json_array_get(json_object_get(snapshot->json, "rules"),
			      (size_t)(rule - snapshot_lasting(snapshot)->rules.items));
}

bool snapshot_same_rule(const struct snapshot *a, const struct snapshot *b, const char *name)
{
	const struct rule *first = policy_find_rule(snapshot_lasting(a), name);
	const struct rule *second = policy_find_rule(snapshot_lasting(b), name);
	timed_override_list first_timed = timed_overrides_of(&a->timed, name, NULL);
	timed_override_list second_timed = timed_overrides_of(&b->timed, name, NULL);

	if (!first || !second)
		return first == second;
	return first->overrides.digest == second->overrides.digest &&
	       json_equal(json_of_rule(a, first), json_of_rule(b, second)) &&
	       timed_overrides_same(&first_timed, &second_timed);
}

void snapshot_identify_lists(struct snapshot *snapshot, const list_set *known)
{
	for (size_t i = 0; i < snapshot->lists.count; i++) {
		struct list *list = &snapshot->lists.items[i];
		const struct list *same = lists_find(known, &list->paths);

		if (same) {
			list->digest = same->digest;
			list->entries = same->entries;
		}
	}
}

struct snapshot *snapshot_hold(struct snapshot *snapshot)
{
	if (snapshot)
		snapshot->references++;
	return snapshot;
}

void snapshot_release(struct snapshot **held)
{
	struct snapshot *snapshot = TAKE(*held);

	if (!snapshot || --snapshot->references)
		return;
	policy_free(&snapshot->policy);
	policy_free(&snapshot->lasting);
	timed_overrides_free(&snapshot->timed);
	lists_free(&snapshot->lists);
	json_decref(snapshot->json);
	free(snapshot);
}

bool snapshot_same_policy(const struct snapshot *a, const struct snapshot *b)
{
	if (a == b || !a || !b || !json_equal(a->json, b->json))
		return a == b;
	for (size_t i = 0; i < a->policy.rules.count; i++)
		if (snapshot_lasting(a)->rules.items[i].overrides.digest !=
		    snapshot_lasting(b)->rules.items[i].overrides.digest)
			return false;
	return true;
}

bool snapshot_same(const struct snapshot *a, const struct snapshot *b)
{
	if (!snapshot_same_policy(a, b) || (a != b && !timed_overrides_same(&a->timed, &b->timed)))
		return false;
	for (size_t i = 0; a != b && i < a->lists.count; i++)
		if (a->lists.items[i].digest != b->lists.items[i].digest ||
		    a->lists.items[i].entries != b->lists.items[i].entries)
			return false;
	return true;
}
