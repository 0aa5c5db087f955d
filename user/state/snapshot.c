#include "state/snapshot.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "policy/keys/keys.h"

/* Takes the JSON, and leaves off its last `open` characters, so that more can go into it. */
static void put_json(bytes *out, json_t *json, size_t open)
{
	AUTO_FREE char *text = json_dumps(json, JSON_COMPACT);

	if (!text)
		abort(); /* out of memory */
	bytes_add(out, text, strlen(text) - open);
	json_decref(json);
}

/* Spelling out 10,000 overrides would be most of the time that a change of their rule takes. */
static void put_overrides(bytes *out, const struct rule *rule, const struct snapshot *origin)
{
	const struct rule *old = origin ? policy_find_rule(&origin->policy, rule->name) : NULL;
	const struct snapshot_excerpt *excerpt;

	if (!old || old->overrides.count != rule->overrides.count ||
	    memcmp(old->overrides.items, rule->overrides.items,
		   rule->overrides.count * sizeof(struct override)) != 0) {
		put_json(out, keys_value(&rule_keys, rule, keys_find(&rule_keys, "overrides")), 0);
		return;
	}
	excerpt = &origin->overrides[old - origin->policy.rules.items];
	bytes_add(out, origin->text + excerpt->start, excerpt->size);
}

static void put_rule(bytes *out, const struct rule *rule, const struct snapshot *origin,
		     struct snapshot_excerpt *overrides)
{
	struct rule bare = *rule;

	bare.overrides.count = 0;
	put_json(out, keys_to_json(&rule_keys, &bare, KEYS_GIVEN), strlen("}"));
	if (rule->overrides.count) {
		bytes_format(out, ",\"overrides\":");
		overrides->start = out->count;
		put_overrides(out, rule, origin);
		overrides->size = out->count - overrides->start;
	}
	bytes_format(out, "}");
}

/* As policy_to_json() has it, but with rules and overrides as the last keys. */
static void write_text(struct snapshot *snapshot, const struct snapshot *origin)
{
	const struct policy *policy = &snapshot->policy;
	struct policy bare = *policy;
	bytes out = {0};
	json_t *json;

	bare.rules.count = 0;
	json = policy_to_json(&bare);
	json_object_del(json, "rules");
	json_object_set_new(json, "rules", json_array());
	put_json(&out, json, strlen("]}"));
	snapshot->overrides = memory_zeroed(policy->rules.count, sizeof(*snapshot->overrides));
	for (size_t i = 0; i < policy->rules.count; i++) {
		if (i)
			bytes_format(&out, ",");
		put_rule(&out, &policy->rules.items[i], origin, &snapshot->overrides[i]);
	}
	bytes_format(&out, "]}");
	snapshot->text = out.items;
}

int snapshot_make(struct policy *policy, const struct snapshot *origin, struct snapshot **result,
		  struct error *err)
{
	CLEANUP(snapshot_release) struct snapshot *snapshot = memory_zeroed(1, sizeof(*snapshot));

	*snapshot = (struct snapshot){
		.references = 1, .policy = *policy, .lists = lists_of_policy(policy)};
	*policy = (struct policy){0};
	write_text(snapshot, origin);
	if (strlen(snapshot->text) > POLICY_MAX_BYTES)
		return error_set(err, -E2BIG,
				 "written out in full, the policy is over 16 MiB; move addresses "
				 "into list files");
	if (origin)
		snapshot_identify_lists(snapshot, &origin->lists);
	*result = TAKE(snapshot);
	return 0;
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
	lists_free(&snapshot->lists);
	free(snapshot->text);
	free(snapshot->overrides);
	free(snapshot);
}

bool snapshot_same_policy(const struct snapshot *a, const struct snapshot *b)
{
	return a == b || (a && b && !strcmp(a->text, b->text));
}

bool snapshot_same(const struct snapshot *a, const struct snapshot *b)
{
	if (!snapshot_same_policy(a, b))
		return false;
	for (size_t i = 0; a != b && i < a->lists.count; i++)
		if (a->lists.items[i].digest != b->lists.items[i].digest ||
		    a->lists.items[i].entries != b->lists.items[i].entries)
			return false;
	return true;
}
