/* A policy written out again, as JSON and as YAML. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "policy/keys/keys.h"

#define INLINE_ITEMS_MAX  6
#define DEFAULTS_PER_LINE 4

static void put(bytes *out, const char *text)
{
	bytes_add(out, text, strlen(text));
}

/* Whether every YAML reader takes it for this very string, without quotes. */
static bool is_plain(const char *text)
{
	static const char *const special[] = {"null", "true", "false", "yes", "no", "on", "off"};
	char *end;

	for (size_t i = 0; i < ARRAY_SIZE(special); i++)
		if (!strcasecmp(text, special[i]))
			return false;
	for (const char *at = text; *at; at++)
		if (!isalnum((unsigned char)*at) && !strchr("-_./:", *at))
			return false;
	if (!strncmp(text, "0b", 2))
		return false;
	(void)strtod(text, &end);
	return isalnum((unsigned char)*text) && *end && text[strspn(text, "0123456789_:")] &&
	       text[strlen(text) - 1] != ':';
}

static void put_scalar(bytes *out, const json_t *value)
{
	AUTO_FREE char *quoted = NULL;

	if (json_is_string(value) && is_plain(json_string_value(value))) {
		put(out, json_string_value(value));
		return;
	}
	quoted = json_dumps(value, JSON_ENCODE_ANY);
	put(out, quoted);
}

static void put_string(bytes *out, const char *text)
{
	json_auto_t *string = json_string(text);

	put_scalar(out, string);
}

/* A scalar, or a mapping of scalars in braces. */
static void put_inline(bytes *out, json_t *value)
{
	const char *lead = "{", *name;
	json_t *item;

	if (!json_object_size(value)) {
		put_scalar(out, value);
		return;
	}
	json_object_foreach(value, name, item) {
		put(out, lead);
		put(out, name);
		put(out, ": ");
		put_scalar(out, item);
		lead = ", ";
	}
	put(out, "}");
}

static void put_mapping(bytes *out, json_t *mapping, const char *indent)
{
	const char *name;
	json_t *value;

	json_object_foreach(mapping, name, value) {
		put(out, "\n  ");
		put(out, indent);
		put_string(out, name);
		put(out, ": ");
		put_inline(out, value);
	}
}

/* Writes "name: value", with no line break after it. */
static void put_pair(bytes *out, const char *name, json_t *value, const char *indent)
{
	size_t count = json_array_size(value);

	put(out, name);
	if (json_object_size(value)) {
		put(out, ":");
		put_mapping(out, value, indent);
	} else if (count > INLINE_ITEMS_MAX) {
		put(out, ":");
		for (size_t i = 0; i < count; i++) {
			bytes_format(out, "\n%s- ", indent);
			put_scalar(out, json_array_get(value, i));
		}
	} else if (count) {
		for (size_t i = 0; i < count; i++) {
			put(out, i ? ", " : ": [");
			put_scalar(out, json_array_get(value, i));
		}
		put(out, "]");
	} else {
		put(out, ": ");
		put_scalar(out, value);
	}
}

static void put_defaults(bytes *out, const struct key_table *table, const void *owner,
			 const char *indent)
{
	json_auto_t *defaults = keys_to_json(table, owner, KEYS_DEFAULTED);
	size_t count = 0;
	const char *name;
	json_t *value;

	json_object_foreach(defaults, name, value) {
		if (count % DEFAULTS_PER_LINE)
			put(out, ", ");
		else
			bytes_format(out, count ? ",\n%s#   " : "%s# by default ", indent);
		put_pair(out, name, value, indent);
		count++;
	}
	put(out, count ? "\n" : "");
}

static void put_rule(bytes *out, const struct rule *rule)
{
	json_auto_t *given = keys_to_json(&rule_keys, rule, KEYS_GIVEN);
	const char *lead = "  - ", *name;
	json_t *value;

	json_object_foreach(given, name, value) {
		put(out, lead);
		put_pair(out, name, value, "    ");
		put(out, "\n");
		lead = "    ";
	}
	put_defaults(out, &rule_keys, rule, "    ");
}

json_t *policy_to_json(const struct policy *policy)
{
	json_t *object = keys_to_json(&policy_keys, policy, KEYS_GIVEN);

	if (!json_object_get(object, "rules"))
		json_object_set_new(object, "rules", json_array());
	return object;
}

char *policy_to_yaml(const struct policy *policy)
{
	struct policy without_rules = *policy;
	json_auto_t *given = NULL;
	bytes out = {0};
	const char *name;
	json_t *value;

	keys_forget(&policy_keys, &without_rules, keys_find(&policy_keys, "rules"));
	given = keys_to_json(&policy_keys, &without_rules, KEYS_GIVEN);
	json_object_foreach(given, name, value) {
		put_pair(&out, name, value, "");
		put(&out, "\n");
		if (!strcmp(name, "redis"))
			put_defaults(&out, &redis_keys, policy->redis, "  ");
	}
	put_defaults(&out, &policy_keys, policy, "");
	put(&out, policy->rules.count ? "rules:\n" : "rules: []\n");
	for (size_t i = 0; i < policy->rules.count; i++)
		put_rule(&out, &policy->rules.items[i]);
	return out.items;
}
