/* Values that name something: rules, groups, interfaces and files. */
#include <errno.h>
#include <net/if.h>
#include <string.h>

#include "policy/text.h"
#include "policy/values/values.h"

#define PATTERN_MAX 63

static int parse_name(const struct key *key, void *owner, const char *text, struct error *err)
{
	size_t size = strlen(text);

	if (size > RULE_NAME_MAX || strspn(text, NAME_LETTERS) != size)
		return error_set(err, -EINVAL,
				 "%s must be 1 to %d letters, digits, \"-\", \"_\" or \".\"",
				 text_quote(text).text, RULE_NAME_MAX);
	memcpy((char *)owner + key->offset, text, size + 1);
	return 0;
}

static json_t *format_name(const struct key *key, const void *owner)
{
	const char *name = (const char *)owner + key->offset;

	return *name ? json_string(name) : NULL;
}

const struct value_type value_name = {.parse = parse_name, .format = format_name};

static int parse_name_or_none(const struct key *key, void *owner, const char *text,
			      struct error *err)
{
	return parse_name(key, owner, strcmp(text, "none") ? text : "", err);
}

const struct value_type value_name_or_none = {.parse = parse_name_or_none, .format = format_name};

/* The kernel's rules are in its dev_valid_name(). */
static const char *interface_flaw(const char *name)
{
	const char *bracket = strrchr(name, '[');
	bool is_pattern = strpbrk(name, "*?[");

	if (bracket && !strchr(bracket, ']'))
		return "has a [ with no ]; write a set without commas, such as eth[01]";
	if (is_pattern && strlen(name) > PATTERN_MAX)
		return "is too long for a pattern: those have at most 63 bytes";
	if (!is_pattern && strlen(name) >= IFNAMSIZ)
		return "is not an interface name: those have at most 15 bytes";
	if (strpbrk(name, strstr(name, "[:") ? "/ " : "/: ") || !text_is_visible(name))
		return "is not an interface name: those have no slash, colon, space or control "
		       "character";
	if (!strcmp(name, ".") || !strcmp(name, ".."))
		return "is not an interface name";
	return NULL;
}

static int parse_interface(const struct key *key, void *owner, const char *text, struct error *err)
{
	const char *flaw = interface_flaw(text);

	if (flaw)
		return error_set(err, -EINVAL, "%s %s", text_quote(text).text, flaw);
	return strings_add_new(field_of(key, owner), text, POLICY_MAX_INTERFACES, err);
}

static int parse_interface_name(const struct key *key, void *owner, const char *text,
				struct error *err)
{
	if (strpbrk(text, "*?["))
		return error_set(err, -EINVAL, "%s is a pattern; list the names",
				 text_quote(text).text);
	return parse_interface(key, owner, text, err);
}

static int parse_path(const struct key *key, void *owner, const char *text, struct error *err)
{
	return strings_add_new(field_of(key, owner), text, POLICY_MAX_FILES, err);
}

static json_t *format_strings(const struct key *key, const void *owner)
{
	const string_list *strings = field_of(key, owner);
	json_t *list = strings->count ? json_array() : NULL;

	for (size_t i = 0; i < strings->count; i++)
		json_array_append_new(list, json_string(strings->items[i]));
	return list;
}

void value_clear_strings(const struct key *key, void *owner)
{
	strings_free(field_of(key, owner));
}

const struct value_type value_interfaces = {
	.parse = parse_interface, .format = format_strings, .clear = value_clear_strings};

const struct value_type value_interface_names = {
	.parse = parse_interface_name, .format = format_strings, .clear = value_clear_strings};

const struct value_type value_paths = {.parse = parse_path,
				       .format = format_strings,
				       .clear = value_clear_strings,
				       .is_path = true};
