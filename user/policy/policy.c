#include "policy/policy.h"

#include <errno.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "policy/builtin.h"
#include "policy/include.h"
#include "policy/keys/keys.h"
#include "policy/per_interface.h"
#include "policy/redis.h"
#include "policy/rule.h"
#include "policy/text.h"
#include "policy/values/path.h"

static int read_policy(struct policy *policy, const struct node *root, struct key_lines *lines,
		       struct fault *fault)
{
	/* An empty file is more often a failed write than a wish to lift every limit. */
	if (root->kind == NODE_EMPTY)
		return fault_set(fault, 1,
				 "the policy is empty; for no limits, write \"rules: []\"");
	if (root->kind == NODE_LIST)
		return fault_set(fault, root->line,
				 "the policy is a list; put \"rules:\" above a list of rules");
	if (keys_read(&policy_keys, policy, root, lines, fault) ||
	    keys_settle(&policy_keys, policy, lines, fault)) {
		policy_free(policy);
		return -EINVAL;
	}
	for (size_t i = 0; i < policy->rules.count; i++) {
		if (!policy_check_scope(policy, &policy->rules.items[i], &fault->error))
			continue;
		fault->line = keys_line(&policy_keys, lines, "rules");
		policy_free(policy);
		return -EINVAL;
	}
	if (!check_named_interfaces(policy, NULL, &fault->error))
		return 0;
	fault->line = keys_line(&policy_keys, lines, "interfaces");
	policy_free(policy);
	return -EINVAL;
}

int policy_parse_at(const char *text, size_t size, const char *path, const char *base,
		    struct policy *policy, struct error *err)
{
	AUTO_FREE char *copy = memory_format("%s", path);
	CLEANUP(document_free) struct document document = {.folder = base ?: dirname(copy)};
	struct fault fault = NO_FAULT;
	struct key_lines lines;
	const struct node *root;

	*policy = (struct policy){0};
	if (document_read(&document, text, size, &root, &fault) ||
	    read_policy(policy, root, &lines, &fault))
		return error_set(err, -EINVAL, "%s:%u: %s", text_show(path).text, fault.line,
				 fault.error.text);
	if (!policy_merge_includes(policy, path, keys_line(&policy_keys, &lines, "include"), err))
		return 0;
	policy_free(policy);
	return -EINVAL;
}

int policy_parse(const char *text, size_t size, const char *path, struct policy *policy,
		 struct error *err)
{
	return policy_parse_at(text, size, path, NULL, policy, err);
}

int policy_load(const char *path, struct policy *policy, struct error *err)
{
	CLEANUP(bytes_free) bytes text = {0};

	*policy = (struct policy){0};
	return path_read(path, POLICY_MAX_BYTES, &text, err)
		       ?: policy_parse(text.items, text.count, path, policy, err);
}

static int add_argument(struct document *document, const char *argument, struct node *top,
			struct node *rule, struct fault *fault)
{
	const struct node *value;
	const char *name;

	if (document_read_argument(document, argument, &name, &value, fault))
		return -EINVAL;
	if (!strcmp(name, "rules") || !strcmp(name, "name") || !strcmp(name, "include"))
		return fault_set(fault, 0,
				 "%s needs a policy file; arguments make one rule, named default",
				 name);
	document_add_pair(document, keys_find(&policy_keys, name) ? top : rule, name, value);
	return 0;
}

int policy_from_arguments(const char *interface, char *const *arguments, size_t count,
			  struct policy *policy, struct error *err)
{
	CLEANUP(document_free) struct document document = {0};
	struct node *top = document_add(&document, NODE_MAPPING, "");
	struct node *rule = document_add(&document, NODE_MAPPING, "");
	struct fault fault = NO_FAULT;
	struct key_lines lines;

	*policy = (struct policy){0};
	if (interface)
		document_add_pair(&document, top, "interfaces",
				  document_add(&document, NODE_TEXT, interface));
	for (size_t i = 0; i < count; i++)
		if (add_argument(&document, arguments[i], top, rule, &fault))
			return error_set(err, -EINVAL, "%s", fault.error.text);
	if (rule->children.count) {
		document_add_pair(&document, rule, "name",
				  document_add(&document, NODE_TEXT, ARGUMENTS_RULE));
		document_add_pair(&document, top, "rules", rule);
	} else if (builtin_add_keys(&document, top, &fault)) {
		return error_set(err, -EINVAL, "the built-in policy: %s", fault.error.text);
	}
	if (read_policy(policy, top, &lines, &fault))
		return error_set(err, -EINVAL, "%s", fault.error.text);
	return 0;
}

struct policy policy_copy(const struct policy *policy)
{
	struct policy copy = *policy;

	copy.interfaces = strings_copy(&policy->interfaces);
	copy.allow_files = strings_copy(&policy->allow_files);
	copy.deny_files = strings_copy(&policy->deny_files);
	copy.redis = redis_settings_copy(policy->redis);
	copy.notify = policy->notify ? memory_format("%s", policy->notify) : NULL;
	interface_lists_unshare(&copy);
	vector_unshare(&copy.allow);
	vector_unshare(&copy.deny);
	vector_unshare(&copy.rules);
	for (size_t i = 0; i < copy.rules.count; i++)
		copy.rules.items[i] = rule_copy(&policy->rules.items[i]);
	return copy;
}

void policy_free(struct policy *policy)
{
	keys_clear(&policy_keys, policy);
	*policy = (struct policy){0};
}
