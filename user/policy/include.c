#include "policy/include.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "policy/keys/keys.h"
#include "policy/per_interface.h"
#include "policy/rule.h"
#include "policy/text.h"
#include "policy/values/path.h"
#include "policy/values/pattern.h"

#define DROP_IN_KEYS "rules, allow, deny, allow-files and deny-files"

struct file_id {
	dev_t device;
	ino_t inode;
};

/* One call of policy_merge_includes(). */
struct merging {
	struct policy *policy;
	const char *rule_files[POLICY_MAX_RULES]; /* where each rule came from */
	VECTOR(struct file_id) seen;
	size_t bytes;
};

/* One included file, read as a policy of its own. */
struct drop_in {
	const char *path;
	struct document document;
	const struct node *root;
	struct policy keys;
	struct key_lines lines;
	struct fault fault;
};

static void merging_free(struct merging *merging)
{
	free(merging->seen.items);
}

static void drop_in_free(struct drop_in *file)
{
	document_free(&file->document);
	keys_clear(&policy_keys, &file->keys);
}

/* True only the first time, so that overlapping patterns and links read a file once. */
static bool is_new_file(struct merging *merging, const struct stat *status)
{
	for (size_t i = 0; i < merging->seen.count; i++)
		if (merging->seen.items[i].device == status->st_dev &&
		    merging->seen.items[i].inode == status->st_ino)
			return false;
	*vector_add(&merging->seen) = (struct file_id){status->st_dev, status->st_ino};
	return true;
}

static unsigned int line_of_rule(const struct drop_in *file, size_t index)
{
	const node_list *pairs = &file->root->children;

	for (size_t i = 0; i < pairs->count; i += 2) {
		const struct node *value = pairs->items[i + 1];

		if (!strcmp(pairs->items[i]->text, "rules") && value->kind == NODE_LIST)
			return value->children.items[index]->line;
	}
	return keys_line(&policy_keys, &file->lines, "rules");
}

static int merge_rules(struct merging *merging, struct drop_in *file)
{
	struct policy *policy = merging->policy;
	struct error *err = &file->fault.error;

	for (size_t i = 0; i < file->keys.rules.count; i++) {
		const struct rule *rule = &file->keys.rules.items[i];
		const struct rule *earlier = policy_find_rule(policy, rule->name);

		file->fault.line = line_of_rule(file, i);
		if (earlier)
			return error_set(
				err, -EINVAL,
				"a rule in %s is already named \"%s\"; names must be unique",
				text_show(merging->rule_files[earlier - policy->rules.items]).text,
				rule->name);
		if (policy->rules.count == POLICY_MAX_RULES)
			return error_set(err, -EINVAL,
					 "all files together have more than the limit of %d rules",
					 POLICY_MAX_RULES);
		merging->rule_files[policy->rules.count] = file->path;
		*vector_add(&policy->rules) = rule_copy(rule);
		if (policy_check_scope(policy, rule, err) ||
		    check_named_interfaces(policy, NULL, err))
			return -EINVAL;
	}
	return 0;
}

static void append_prefixes(prefix_list *to, const prefix_list *from)
{
	for (size_t i = 0; i < from->count; i++)
		*vector_add(to) = from->items[i];
}

static int merge_deny_files(struct policy *policy, const struct policy *from, struct error *err)
{
	if (strings_merge(&policy->deny_files, &from->deny_files, POLICY_MAX_FILES, err))
		return -EINVAL;
	return interface_lists_merge(policy, from, err)
		       ?: check_named_interfaces(policy, NULL, err);
}

static int merge_key(struct merging *merging, struct drop_in *file, const char *name)
{
	struct policy *policy = merging->policy;
	const struct policy *from = &file->keys;
	struct error *err = &file->fault.error;

	file->fault.line = keys_line(&policy_keys, &file->lines, name);
	if (!strcmp(name, "rules"))
		return merge_rules(merging, file);
	if (!strcmp(name, "deny-files"))
		return merge_deny_files(policy, from, err);
	if (!strcmp(name, "allow-files"))
		return strings_merge(&policy->allow_files, &from->allow_files, POLICY_MAX_FILES,
				     err);
	if (!strcmp(name, "allow"))
		append_prefixes(&policy->allow, &from->allow);
	else if (!strcmp(name, "deny"))
		append_prefixes(&policy->deny, &from->deny);
	else
		return error_set(err, -EINVAL,
				 "%s belongs in the main policy file; an included file takes "
				 "only " DROP_IN_KEYS,
				 name);
	return 0;
}

static int merge_text(struct merging *merging, struct drop_in *file, const bytes *text)
{
	if (!text->count)
		return fault_set(&file->fault, 1,
				 "the file is empty, as after a failed write; remove it, or put a "
				 "# comment in it");
	if ((merging->bytes += text->count) > POLICY_MAX_BYTES)
		return fault_set(&file->fault, 1,
				 "the included files together are larger than the limit of %u MiB",
				 POLICY_MAX_BYTES >> 20);
	if (document_read(&file->document, text->items, text->count, &file->root, &file->fault))
		return -EINVAL;
	if (file->root->kind == NODE_EMPTY)
		return 0;
	if (file->root->kind == NODE_LIST)
		return fault_set(&file->fault, file->root->line,
				 "the file is a list; put \"rules:\" above a list of rules");
	/* An alias counts as often as it is used, as it does within one file. */
	if (file->root->weight > text->count)
		merging->bytes += file->root->weight - text->count;
	if (keys_read(&policy_keys, &file->keys, file->root, &file->lines, &file->fault))
		return -EINVAL;
	for (size_t i = 0; i < policy_keys.count; i++) {
		const struct key *key = &policy_keys.keys[i];

		if (keys_given(&policy_keys, &file->keys, key) &&
		    merge_key(merging, file, key->name))
			return -EINVAL;
	}
	merging->policy->given |= file->keys.given;
	return 0;
}

static int merge_file(struct merging *merging, const char *path, struct error *err)
{
	AUTO_FREE char *copy = memory_format("%s", path);
	CLEANUP(drop_in_free)
	struct drop_in file = {.path = path, .document.folder = dirname(copy), .fault = NO_FAULT};
	CLEANUP(bytes_free) bytes text = {0};
	int code = path_read(path, POLICY_MAX_BYTES, &text, err);

	if (code)
		return code;
	if (merge_text(merging, &file, &text))
		return error_set(err, -EINVAL, "%s:%u: %s", text_show(path).text, file.fault.line,
				 file.fault.error.text);
	return 0;
}

/*
 * A pattern may match nothing, but its folder must be there. Otherwise a policy that is read from
 * the wrong place would lose all its drop-ins without a word.
 */
static int find_files(struct merging *merging, const char *pattern, string_list *files,
		      struct error *err)
{
	CLEANUP(strings_free) string_list matches = {0};
	const char *start = pattern_start(pattern);
	struct stat status;
	int code;

	if (start && strchr(start, '/'))
		return error_set(err, -EINVAL, "%s: only the file's name may have wildcards",
				 text_show(pattern).text);
	if ((code = pattern_expand(pattern, &matches, err)) == -ENOENT)
		return error_set(err, code,
				 "%s; make it, or give --base if the policy is not in its place",
				 err->text);
	if (code)
		return code;
	for (size_t i = 0; i < matches.count; i++) {
		if (path_stat_regular(matches.items[i], &status, err))
			return -EINVAL;
		if (!is_new_file(merging, &status))
			continue;
		if (files->count == INCLUDE_MAX_FILES)
			return error_set(err, -EINVAL, "there are more than the limit of %d files",
					 INCLUDE_MAX_FILES);
		*vector_add(files) = TAKE(matches.items[i]);
	}
	return 0;
}

int policy_merge_includes(struct policy *policy, const char *path, unsigned int line,
			  struct error *err)
{
	CLEANUP(merging_free) struct merging merging = {.policy = policy};
	CLEANUP(strings_free) string_list patterns = policy->includes, files = {0};
	struct stat status;

	policy->includes = (string_list){0};
	keys_forget(&policy_keys, policy, keys_find(&policy_keys, "include"));
	if (!patterns.count)
		return 0;
	if (!stat(path, &status))
		is_new_file(&merging, &status);
	for (size_t i = 0; i < policy->rules.count; i++)
		merging.rule_files[i] = path;
	for (size_t i = 0; i < patterns.count; i++)
		if (find_files(&merging, patterns.items[i], &files, err))
			return error_wrap(err, -EINVAL, "%s:%u: include", text_show(path).text,
					  line);
	for (size_t i = 0; i < files.count; i++)
		if (merge_file(&merging, files.items[i], err))
			return -EINVAL;
	return 0;
}
