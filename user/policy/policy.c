#include "policy/policy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "policy/keys.h"
#include "policy/rule.h"
#include "policy/text.h"

static int read_policy(struct policy *policy, const struct node *root, struct fault *fault)
{
	struct key_lines lines;

	/* An empty file is more often a failed write than a wish to lift every limit. */
	if (root->kind == NODE_EMPTY)
		return fault_set(fault, 1,
				 "the policy is empty; for no limits, write \"rules: []\"");
	if (root->kind == NODE_LIST)
		return fault_set(fault, root->line,
				 "the policy is a list; put \"rules:\" above a list of rules");
	if (keys_read(&policy_keys, policy, root, &lines, fault) ||
	    keys_settle(&policy_keys, policy, &lines, fault)) {
		policy_free(policy);
		return -EINVAL;
	}
	return 0;
}

int policy_parse(const char *text, size_t size, const char *path, struct policy *policy,
		 struct error *err)
{
	CLEANUP(document_free) struct document document = {0};
	struct fault fault = {0};
	const struct node *root;

	*policy = (struct policy){0};
	if (document_read(&document, text, size, &root, &fault) ||
	    read_policy(policy, root, &fault))
		return error_set(err, -EINVAL, "%s:%u: %s", text_show(path).text, fault.line,
				 fault.error.text);
	return 0;
}

int policy_load(const char *path, struct policy *policy, struct error *err)
{
	/* One byte more than the limit shows that a file is past it. Unread pages cost nothing. */
	AUTO_FREE char *text = memory_zeroed(POLICY_MAX_BYTES + 1, 1);
	AUTO_FCLOSE FILE *file = fopen(path, "re");
	size_t size = file ? fread(text, 1, POLICY_MAX_BYTES + 1, file) : 0;
	int code = -errno;

	*policy = (struct policy){0};
	if (!file || ferror(file))
		return error_system(err, code, "%s", text_show(path).text);
	return policy_parse(text, size, path, policy, err);
}

static void add_pair(struct document *document, struct node *mapping, const char *name,
		     const struct node *value)
{
	const struct node *key = document_add(document, NODE_TEXT, name);

	*vector_add(&mapping->children) = key;
	*vector_add(&mapping->children) = value;
}

/* Only what starts as YAML does is read as YAML, so "from=::1" needs no quotes. */
static int read_argument_value(struct document *document, const char *text,
			       const struct node **value, struct fault *fault)
{
	if (*text && strchr("[{\"'", *text))
		return document_read(document, text, strlen(text), value, fault);
	*value = document_add(document, NODE_TEXT, text);
	return 0;
}

static int add_argument(struct document *document, const char *argument, struct node *top,
			struct node *rule, struct fault *fault)
{
	AUTO_FREE char *copy = memory_format("%s", argument);
	char *text = copy;
	const char *name = text_trim(strsep(&text, "="));
	const struct node *value;

	if (!text || !*name)
		return fault_set(fault, 0, "%s is not KEY=VALUE, such as rate=1000/s",
				 text_quote(argument).text);
	if (!strcmp(name, "rules") || !strcmp(name, "name"))
		return fault_set(fault, 0,
				 "%s needs a policy file; arguments make one rule, named default",
				 name);
	if (read_argument_value(document, text_trim(text), &value, fault))
		return error_wrap(&fault->error, -EINVAL, "%s", text_quote(argument).text);
	add_pair(document, keys_find(&policy_keys, name) ? top : rule, name, value);
	return 0;
}

int policy_from_arguments(const char *interface, char *const *arguments, size_t count,
			  struct policy *policy, struct error *err)
{
	CLEANUP(document_free) struct document document = {0};
	struct node *top = document_add(&document, NODE_MAPPING, "");
	struct node *rule = document_add(&document, NODE_MAPPING, "");
	struct fault fault = {0};

	*policy = (struct policy){0};
	if (interface)
		add_pair(&document, top, "interfaces",
			 document_add(&document, NODE_TEXT, interface));
	add_pair(&document, rule, "name", document_add(&document, NODE_TEXT, "default"));
	for (size_t i = 0; i < count; i++)
		if (add_argument(&document, arguments[i], top, rule, &fault))
			return error_set(err, -EINVAL, "%s", fault.error.text);
	add_pair(&document, top, "rules", rule);
	if (read_policy(policy, top, &fault))
		return error_set(err, -EINVAL, "%s", fault.error.text);
	return 0;
}

struct policy policy_copy(const struct policy *policy)
{
	struct policy copy = *policy;

	vector_unshare(&copy.interfaces);
	for (size_t i = 0; i < copy.interfaces.count; i++)
		copy.interfaces.items[i] = memory_format("%s", policy->interfaces.items[i]);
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

struct rule *policy_find_rule(const struct policy *policy, const char *name)
{
	for (size_t i = 0; i < policy->rules.count; i++)
		if (!strcmp(policy->rules.items[i].name, name))
			return &policy->rules.items[i];
	return NULL;
}

void strings_free(string_list *strings)
{
	while (strings->count)
		free(strings->items[--strings->count]);
	free(strings->items);
	*strings = (string_list){0};
}
