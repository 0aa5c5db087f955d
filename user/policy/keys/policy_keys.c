/* The table of top-level keys, and the list of rules among them. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "policy/challenge.h"
#include "policy/notify.h"
#include "policy/per_interface.h"
#include "policy/rule.h"
#include "policy/values/values.h"

#define FIELD(member) offsetof(struct policy, member)

static const struct word modes[] = {
	{"auto", MODE_AUTO},
	{"native", MODE_NATIVE},
	{"generic", MODE_GENERIC},
	{"tc", MODE_TC},
	{0},
};

int policy_check_scope(const struct policy *policy, const struct rule *rule, struct error *err)
{
	if (rule->scope == SCOPE_HOST || policy->redis)
		return 0;
	return error_set(err, -EINVAL,
			 "rule \"%s\": scope: fleet needs the top-level key redis, such as redis: "
			 "redis://HOST",
			 rule->name);
}

int policy_read_rule(struct policy *policy, const struct node *mapping, struct fault *fault)
{
	struct rule *rule;

	if (policy->rules.count == POLICY_MAX_RULES)
		return fault_set(fault, mapping->line, "there are more than the limit of %d rules",
				 POLICY_MAX_RULES);
	rule = vector_add(&policy->rules);
	if (rule_read(rule, mapping, fault))
		return -EINVAL;
	if (policy_find_rule(policy, rule->name) != rule)
		return fault_set(fault, mapping->line,
				 "an earlier rule is already named \"%s\"; names must be unique",
				 rule->name);
	return 0;
}

/* Whether it is `{ssh: {rate: ...}}`, where a single rule would be `{name: ssh, rate: ...}`. */
static bool is_keyed_by_name(const struct node *value)
{
	const node_list *items = &value->children;

	return value->kind == NODE_MAPPING && items->count &&
	       items->items[1]->kind == NODE_MAPPING && items->items[0]->text[0] != '<' &&
	       !keys_find(&rule_keys, items->items[0]->text);
}

static int parse_rules(void *owner, const struct node *value, struct fault *fault)
{
	if (value->kind == NODE_EMPTY)
		return 0;
	if (is_keyed_by_name(value))
		return fault_set(fault, value->line,
				 "rules is a list; start each rule with \"- name: \"");
	if (value->kind != NODE_LIST)
		return policy_read_rule(owner, value, fault);
	for (size_t i = 0; i < value->children.count; i++)
		if (policy_read_rule(owner, value->children.items[i], fault))
			return -EINVAL;
	return 0;
}

static json_t *format_rules(const struct key *key, const void *owner)
{
	const struct policy *policy = owner;
	json_t *list = policy->rules.count ? json_array() : NULL;

	(void)key;
	for (size_t i = 0; i < policy->rules.count; i++)
		json_array_append_new(
			list, keys_to_json(&rule_keys, &policy->rules.items[i], KEYS_GIVEN));
	return list;
}

static void clear_rules(const struct key *key, void *owner)
{
	struct policy *policy = owner;

	(void)key;
	while (policy->rules.count)
		rule_free(&policy->rules.items[--policy->rules.count]);
	free(TAKE(policy->rules.items));
	policy->rules.room = 0;
}

static const struct value_type value_rules = {
	.parse_node = parse_rules, .format = format_rules, .clear = clear_rules};

static const struct key keys[] = {
	{
		.name = "interfaces",
		.type = &value_interfaces,
		.offset = FIELD(interfaces),
		.help = "the network interfaces to limit: names, or patterns such as eth*",
		.default_text = "none",
	},
	{
		.name = "mode",
		.type = &value_choice,
		.offset = FIELD(mode),
		.words = modes,
		.help = "auto, native, generic or tc",
		.default_text = "auto",
	},
	{
		.name = "allow",
		.type = &value_prefixes,
		.offset = FIELD(allow),
		.help = "addresses or prefixes that are never limited",
		.default_text = "none",
	},
	{
		.name = "deny",
		.type = &value_prefixes,
		.offset = FIELD(deny),
		.help = "sources that are always dropped",
		.default_text = "none",
	},
	{
		.name = "allow-files",
		.type = &value_paths,
		.offset = FIELD(allow_files),
		.help = "files of addresses that are never limited",
		.default_text = "none",
	},
	{
		.name = "deny-files",
		.type = &value_deny_files,
		.offset = FIELD(deny_files),
		.help = "files of sources that are dropped, except for replies; or {file, "
			"interface}",
		.default_text = "none",
	},
	{
		.name = "max-flows",
		.type = &value_count,
		.offset = FIELD(max_flows),
		.least = 1,
		.most = POLICY_MAX_KEYS,
		.help = "open flows that exemptions have room for",
		.default_text = "100000",
	},
	{
		.name = "known-for",
		.type = &value_duration,
		.offset = FIELD(known_for_ns),
		.least = NS_PER_SECOND,
		.most = KNOWN_MAX_NS,
		.help = "how long a source that connected stays known",
		.default_text = "24h",
	},
	{
		.name = "challenge-rate",
		.type = &value_challenge_rate,
		.offset = FIELD(challenge_rate),
		.help = "the most answers that challenges send",
		.default_text = "500k/s",

	},
	{
		.name = "metrics",
		.type = &value_listen,
		.offset = FIELD(metrics),
		.help = "where Prometheus can scrape /metrics: ADDRESS:PORT, or a port on loopback",
		.default_text = "off",
	},
	{
		.name = "ban-group",
		.type = &value_name_or_none,
		.offset = FIELD(ban_group),
		.help = "a group whose programs may ban and unban, on a socket of their own",
		.default_text = "none",
	},
	{
		.name = "notify",
		.type = &value_notify,
		.help = "the webhook that is told of incidents: a URL, or {url-file: PATH}",
		.default_text = "none",
	},
	{
		.name = "redis",
		.type = &value_redis,
		.help = "the Redis that a fleet shares: a URL, or {url, password-file, ...}",
		.default_text = "none",
	},
	{
		.name = "include",
		.type = &value_paths,
		.offset = FIELD(includes),
		.help = "files of more rules and lists: paths, or patterns such as conf.d/*.yaml",
		.default_text = "none",
	},
	{
		.name = "rules",
		.type = &value_rules,
		.help = "a list of rules, in a file only",
		.default_text = "none",
	},
};

_Static_assert(ARRAY_SIZE(keys) <= KEYS_MAX, "each key needs a bit of policy.given");

const struct key_table policy_keys = {keys, ARRAY_SIZE(keys), FIELD(given), "at the top level"};

const char *attach_mode_name(enum attach_mode mode)
{
	return word_name(modes, mode);
}
