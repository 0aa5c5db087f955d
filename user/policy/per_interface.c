#include "policy/per_interface.h"

#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "policy/rule.h"
#include "policy/values/values.h"

#define FIELD(member) offsetof(struct interface_item, member)
#define BOND_NAMES    "bond*"

struct interface_item {
	uint64_t given;
	string_list file;
	struct interface_files list;
};

static const struct key keys[] = {
	{.name = "file", .type = &value_paths, .offset = FIELD(file)},
	{.name = "files", .type = &value_paths, .offset = FIELD(list.paths)},
	{.name = "interface", .type = &value_interface_names, .offset = FIELD(list.interfaces)},
};

static const struct key_table item_keys = {keys, ARRAY_SIZE(keys), FIELD(given),
					   "in an item of deny-files"};

static void interface_item_free(struct interface_item *item)
{
	keys_clear(&item_keys, item);
}

static struct interface_files *find_interface_list(const struct policy *policy,
						   const string_list *interfaces)
{
	for (size_t i = 0; i < policy->interface_deny_files.count; i++) {
		struct interface_files *list = &policy->interface_deny_files.items[i];

		if (list->interfaces.count == interfaces->count &&
		    strings_have_all(&list->interfaces, interfaces))
			return list;
	}
	return NULL;
}

/* Finds or makes the list for these interfaces. NULL if there is no room for it. */
static struct interface_files *need_interface_list(struct policy *policy,
						   const string_list *interfaces, struct error *err)
{
	struct interface_files *list = find_interface_list(policy, interfaces);

	if (list)
		return list;
	if (policy->interface_deny_files.count == POLICY_MAX_INTERFACE_LISTS) {
		error_set(err, -EINVAL,
			  "files are tied to more than the limit of %d sets of interfaces",
			  POLICY_MAX_INTERFACE_LISTS);
		return NULL;
	}
	list = vector_add(&policy->interface_deny_files);
	*list = (struct interface_files){.interfaces = strings_copy(interfaces)};
	return list;
}

int interface_lists_merge(struct policy *policy, const struct policy *from, struct error *err)
{
	for (size_t i = 0; i < from->interface_deny_files.count; i++) {
		const struct interface_files *more = &from->interface_deny_files.items[i];
		struct interface_files *list = need_interface_list(policy, &more->interfaces, err);

		if (!list || strings_merge(&list->paths, &more->paths, POLICY_MAX_FILES, err))
			return -EINVAL;
	}
	return 0;
}

static int add_paths(struct interface_files *list, const string_list *paths, struct error *err)
{
	for (size_t i = 0; i < paths->count; i++)
		if (strings_add_new(&list->paths, paths->items[i], POLICY_MAX_FILES, err))
			return -EINVAL;
	return 0;
}

/* Items for the same interfaces make one list. */
static int parse_interface_item(void *owner, const struct node *mapping, struct fault *fault)
{
	CLEANUP(interface_item_free) struct interface_item item = {0};
	struct policy *policy = owner;
	struct key_lines lines;
	struct interface_files *list;

	if (keys_read(&item_keys, &item, mapping, &lines, fault))
		return -EINVAL;
	if (!item.list.interfaces.count || (!item.file.count && !item.list.paths.count))
		return fault_set(
			fault, mapping->line,
			"an item is a path, or has both keys of {file: PATH, interface: NAME}");
	fault->line = mapping->line;
	if (!(list = need_interface_list(policy, &item.list.interfaces, &fault->error)))
		return -EINVAL;
	return add_paths(list, &item.file, &fault->error)
		       ?: add_paths(list, &item.list.paths, &fault->error);
}

static int parse_path(const struct key *key, void *owner, const char *text, struct error *err)
{
	return value_paths.parse(key, owner, text, err);
}

static json_t *format_deny_files(const struct key *key, const void *owner)
{
	const struct policy *policy = owner;
	json_t *items = value_paths.format(key, owner);

	for (size_t i = 0; i < policy->interface_deny_files.count; i++) {
		struct interface_item item = {.list = policy->interface_deny_files.items[i]};

		items = items ? items : json_array();
		json_array_append_new(items, keys_to_json(&item_keys, &item, KEYS_DEFAULTED));
	}
	return items;
}

static void clear_deny_files(const struct key *key, void *owner)
{
	struct policy *policy = owner;

	value_paths.clear(key, owner);
	while (policy->interface_deny_files.count) {
		struct interface_files *list =
			&policy->interface_deny_files.items[--policy->interface_deny_files.count];

		strings_free(&list->paths);
		strings_free(&list->interfaces);
	}
	free(TAKE(policy->interface_deny_files.items));
	policy->interface_deny_files.room = 0;
}

const struct value_type value_deny_files = {
	.parse = parse_path,
	.parse_mapping = parse_interface_item,
	.format = format_deny_files,
	.clear = clear_deny_files,
	.is_path = true,
};

void interface_lists_unshare(struct policy *policy)
{
	vector_unshare(&policy->interface_deny_files);
	for (size_t i = 0; i < policy->interface_deny_files.count; i++) {
		struct interface_files *list = &policy->interface_deny_files.items[i];

		*list = (struct interface_files){strings_copy(&list->paths),
						 strings_copy(&list->interfaces)};
	}
}

/*
 * Whether the policy's `interfaces` could cover `name`. A policy must be valid before its devices
 * exist, so a bond is recognised only by its name.
 */
static bool may_be_limited(const string_list *patterns, const char *name)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (!strcmp(patterns->items[i], name) ||
		    (strcmp(name, "lo") != 0 && !fnmatch(patterns->items[i], name, 0)))
			return true;
	return !patterns->count || !fnmatch(BOND_NAMES, name, 0);
}

static int check_names(const struct policy *policy, const string_list *names, string_list *seen,
		       struct error *err)
{
	for (size_t i = 0; i < names->count; i++) {
		const char *name = names->items[i];

		if (strings_have(seen, name))
			continue;
		if (!may_be_limited(&policy->interfaces, name))
			return error_set(
				err, -EINVAL,
				"interface: \"%s\" is not among the policy's interfaces, so "
				"it could never match; add it there",
				name);
		if (strings_add_new(seen, name, POLICY_MAX_NAMED_INTERFACES, err))
			return error_wrap(err, -EINVAL, "interface: in the whole policy");
	}
	return 0;
}

int check_named_interfaces(const struct policy *policy, const struct rule *changed,
			   struct error *err)
{
	CLEANUP(strings_free) string_list seen = {0};

	for (size_t i = 0; i < policy->interface_deny_files.count; i++)
		if (check_names(policy, &policy->interface_deny_files.items[i].interfaces, &seen,
				err))
			return error_wrap(err, -EINVAL, "deny-files");
	for (size_t i = 0; i < policy->rules.count; i++) {
		const struct rule *rule = &policy->rules.items[i];

		if (changed && !strcmp(changed->name, rule->name))
			rule = changed;
		if (check_names(policy, &rule->interfaces, &seen, err))
			return error_wrap(err, -EINVAL, "rule \"%s\"", rule->name);
	}
	return 0;
}
