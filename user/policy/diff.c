/* How two policies differ, in lines for people. */
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "policy/edit.h"
#include "policy/override.h"
#include "policy/rule.h"
#include "policy/text.h"
#include "policy/values/units.h"

#define LINES_MAX     100
#define ITEMS_MAX     6	 /* of a list, in one line */
#define OVERRIDES_MAX 10 /* lines for one rule */

struct diff {
	string_list lines;
	size_t left_out;
	bool as_written; /* order, and whether a value is given or a default, count too */
};

/* One side of a comparison of keys. */
struct side {
	json_t *value;
	bool given;
};

enum override_change {
	ADDED,
	REMOVED,
	CHANGED,
};

/* Takes `line`. */
static void add_line(struct diff *diff, char *line)
{
	if (diff->lines.count < LINES_MAX) {
		*vector_add(&diff->lines) = line;
		return;
	}
	diff->left_out++;
	free(line);
}

static char *scalar_text(const json_t *value)
{
	if (json_is_string(value))
		return memory_format("%s", json_string_value(value));
	return json_dumps(value, JSON_ENCODE_ANY);
}

static char *value_text(const json_t *value)
{
	size_t count = json_array_size(value);
	bytes text = {0};

	if (!count)
		return scalar_text(value);
	for (size_t i = 0; i < count && i < ITEMS_MAX; i++) {
		AUTO_FREE char *item = scalar_text(json_array_get(value, i));

		bytes_format(&text, "%s%s", i ? "," : "", text_show(item).text);
	}
	if (count > ITEMS_MAX)
		bytes_format(&text, " and %zu more", count - ITEMS_MAX);
	return text.items;
}

/* The items of the list `a` that are not in `b`. Either may be NULL. */
static json_t *items_only_in(const json_t *a, const json_t *b)
{
	json_auto_t *others = json_object();
	json_t *only = json_array();

	for (size_t i = 0; i < json_array_size(b); i++) {
		AUTO_FREE char *text = scalar_text(json_array_get(b, i));

		json_object_set_new(others, text, json_true());
	}
	for (size_t i = 0; i < json_array_size(a); i++) {
		AUTO_FREE char *text = scalar_text(json_array_get(a, i));

		if (!json_object_get(others, text))
			json_array_append(only, json_array_get(a, i));
	}
	return only;
}

static char *side_text(const struct diff *diff, const struct key *key, struct side side)
{
	AUTO_FREE char *text = side.value ? value_text(side.value) : NULL;
	const char *absent = key->if_empty ? key->default_text : "none";

	return memory_format("%s%s", text ? text : absent,
			     diff->as_written && !side.given ? " (default)" : "");
}

static void add_items(struct diff *diff, const char *lead, const struct key *key, const char *verb,
		      const json_t *items)
{
	AUTO_FREE char *text = value_text(items);

	if (json_array_size(items))
		add_line(diff, memory_format("%s%s %s %s", lead, key->name, verb, text));
}

/* Returns false if the lists differ, and are short enough to be shown whole. */
static bool diff_lists(struct diff *diff, const char *lead, const struct key *key,
		       const json_t *before, const json_t *after)
{
	json_auto_t *gained = items_only_in(after, before);
	json_auto_t *lost = items_only_in(before, after);
	bool is_long = json_array_size(before) > ITEMS_MAX || json_array_size(after) > ITEMS_MAX;

	if (!json_array_size(gained) && !json_array_size(lost))
		return true;
	/* To or from "any", what is gained is the opposite of what the items suggest. */
	if (!is_long || (key->if_empty && (!before || !after)))
		return false;
	add_items(diff, lead, key, "gains", gained);
	add_items(diff, lead, key, "loses", lost);
	return true;
}

static bool is_list(const json_t *value)
{
	return !value || json_is_array(value);
}

static void diff_key(struct diff *diff, const char *lead, const struct key *key, struct side before,
		     struct side after)
{
	bool same = before.value == after.value || json_equal(before.value, after.value);
	AUTO_FREE char *old = NULL, *new = NULL;

	if (same && (!diff->as_written || before.given == after.given))
		return;
	if (!diff->as_written && is_list(before.value) && is_list(after.value) &&
	    diff_lists(diff, lead, key, before.value, after.value))
		return;
	/* A key that comes or goes with another, at its default, is no news. */
	if (!diff->as_written && !before.given && !after.given && (!before.value || !after.value) &&
	    !key->derive)
		return;
	old = side_text(diff, key, before);
	new = side_text(diff, key, after);
	add_line(diff, memory_format("%s%s %s -> %s", lead, key->name, old, new));
}

/* Rules and overrides, which are more than text, are compared one by one elsewhere. */
static bool is_simple(const struct key *key)
{
	return !key->type->parse_node || key->type->is_small;
}

static void diff_keys(struct diff *diff, const char *lead, const struct key_table *table,
		      const void *before, const void *after)
{
	for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
		json_auto_t *old = is_simple(key) ? keys_value(table, before, key) : NULL;
		json_auto_t *new = is_simple(key) ? keys_value(table, after, key) : NULL;

		if (is_simple(key))
			diff_key(diff, lead, key,
				 (struct side){old, keys_given(table, before, key)},
				 (struct side){new, keys_given(table, after, key)});
	}
}

static char *override_text(const struct diff *diff, const struct rule *rule,
			   const struct override *override)
{
	if (diff->as_written) {
		json_auto_t *given = override_to_json(override);

		return scalar_text(given);
	}
	return override_describe(rule, override);
}

static bool overrides_equal(const struct diff *diff, const struct override *a,
			    const struct override *b)
{
	return override_same_limit(a, b) && (!diff->as_written || a->given == b->given);
}

/* Either override may be NULL. */
static char *override_line(const struct diff *diff, const struct rule *before,
			   const struct override *old, const struct rule *after,
			   const struct override *new)
{
	AUTO_FREE char *from = old ? override_text(diff, before, old) : NULL;
	AUTO_FREE char *to = new ? override_text(diff, after, new) : NULL;
	struct prefix_text prefix = prefix_format(old ? &old->prefix : &new->prefix);

	if (old && new)
		return memory_format("rule %s: override %s: %s -> %s", after->name, prefix.text,
				     from, to);
	return memory_format("rule %s: override %s %s: %s", after->name, prefix.text,
			     old ? "removed" : "added", old ? from : to);
}

static void diff_overrides(struct diff *diff, const struct rule *before, const struct rule *after)
{
	size_t shown = 0, more[CHANGED + 1] = {0};

	if (before->overrides.digest == after->overrides.digest)
		return;
	for (size_t i = 0; i < before->overrides.count; i++) {
		const struct override *old = &before->overrides.items[i];
		const struct override *new = override_find(after, &old->prefix);

		if (new != NULL && overrides_equal(diff, old, new))
			continue;
		if (shown++ < OVERRIDES_MAX)
			add_line(diff, override_line(diff, before, old, after, new));
		else
			more[new ? CHANGED : REMOVED]++;
	}
	for (size_t i = 0; i < after->overrides.count; i++) {
		const struct override *new = &after->overrides.items[i];

		if (override_find(before, &new->prefix))
			continue;
		if (shown++ < OVERRIDES_MAX)
			add_line(diff, override_line(diff, before, NULL, after, new));
		else
			more[ADDED]++;
	}
	if (shown > OVERRIDES_MAX)
		add_line(diff,
			 memory_format(
				 "rule %s: more overrides: %zu added, %zu removed, %zu changed",
				 after->name, more[ADDED], more[REMOVED], more[CHANGED]));
}

/* With its keys as `add` takes them. */
static void add_whole_rule(struct diff *diff, const struct rule *rule, const char *verb)
{
	size_t overrides = rule->overrides.count;
	bytes line = {0};

	bytes_format(&line, "rule %s: %s:", rule->name, verb);
	for (const struct key *key = rule_keys.keys; key < rule_keys.keys + rule_keys.count;
	     key++) {
		json_auto_t *value = NULL;
		AUTO_FREE char *text = NULL;

		if (!is_simple(key) || !keys_given(&rule_keys, rule, key) ||
		    !strcmp(key->name, "name"))
			continue;
		value = keys_value(&rule_keys, rule, key);
		text = value_text(value);
		bytes_format(&line, " %s=%s", key->name, text);
	}
	if (overrides)
		bytes_format(&line, ", with %zu override%s", overrides, overrides > 1 ? "s" : "");
	add_line(diff, line.items);
}

/* Of policies that have the same rules. */
static void diff_order(struct diff *diff, const struct policy *before, const struct policy *after)
{
	for (size_t i = 0; i < after->rules.count; i++) {
		if (!strcmp(before->rules.items[i].name, after->rules.items[i].name))
			continue;
		add_line(diff, memory_format("the rules are in another order"));
		return;
	}
}

static void diff_redis(struct diff *diff, const struct policy *before, const struct policy *after)
{
	const struct policy *with = after->redis ? after : before;
	json_auto_t *given = NULL;
	AUTO_FREE char *text = NULL;

	if (before->redis && after->redis) {
		diff_keys(diff, "redis: ", &redis_keys, before->redis, after->redis);
	} else if (with->redis) {
		given = keys_to_json(&redis_keys, with->redis, KEYS_GIVEN);
		text = scalar_text(given);
		add_line(diff,
			 memory_format("redis: %s: %s", after->redis ? "added" : "removed", text));
	}
}

/* diff_keys() compares URLs as they are shown, so it misses a change of the secret part alone. */
static void diff_notify(struct diff *diff, const struct policy *before, const struct policy *after)
{
	const struct key *key = keys_find(&policy_keys, "notify");
	json_auto_t *old = keys_value(&policy_keys, before, key);
	json_auto_t *new = keys_value(&policy_keys, after, key);

	if (json_equal(old, new) && strcmp(before->notify, after->notify) != 0)
		add_line(diff, memory_format("notify: another URL on the same host"));
}

static void diff_policies(struct diff *diff, const struct policy *before,
			  const struct policy *after)
{
	diff_keys(diff, "", &policy_keys, before, after);
	diff_notify(diff, before, after);
	diff_redis(diff, before, after);
	for (size_t i = 0; i < before->rules.count; i++)
		if (!policy_find_rule(after, before->rules.items[i].name))
			add_whole_rule(diff, &before->rules.items[i], "removed");
	for (size_t i = 0; i < after->rules.count; i++) {
		const struct rule *new = &after->rules.items[i];
		const struct rule *old = policy_find_rule(before, new->name);
		AUTO_FREE char *lead = memory_format("rule %s: ", new->name);

		if (!old) {
			add_whole_rule(diff, new, "added");
			continue;
		}
		diff_keys(diff, lead, &rule_keys, old, new);
		diff_overrides(diff, old, new);
	}
}

string_list policy_diff(const struct policy *before, const struct policy *after)
{
	struct diff diff = {0};

	diff_policies(&diff, before, after);
	if (!diff.lines.count) {
		diff.as_written = true;
		diff_order(&diff, before, after);
		diff_policies(&diff, before, after);
	}
	if (diff.left_out)
		*vector_add(&diff.lines) = memory_format("and %zu more", diff.left_out);
	return diff.lines;
}
