#include "check.h"

#include <string.h>

#include "policy/redis.h"

void assert_refused(const struct refusal *refusal, int result, const struct error *err)
{
	if (result >= 0)
		fail_msg("accepted: %.200s", refusal->input);
	if (!strstr(err->text, refusal->message))
		fail_msg("%.200s\n  gave: %s\n  want: %s", refusal->input, err->text,
			 refusal->message);
	for (const char *at = err->text; *at; at++)
		assert_false((unsigned char)*at < ' ' || *at == 0x7f);
}

void assert_accepted(const char *input, int result, const struct error *err)
{
	if (result)
		fail_msg("%.2000s\n  gave: %s", input, err->text);
}

struct policy policy_of(const char *text)
{
	struct policy policy;
	struct error err;

	assert_accepted(text, policy_parse(text, strlen(text), "p.yaml", &policy, &err), &err);
	return policy;
}

struct policy policy_of_rule(const char *keys)
{
	AUTO_FREE char *text = memory_format("rules: [{name: r, %s}]", keys);

	return policy_of(text);
}

static void assert_same_ports(const port_list *a, const port_list *b)
{
	assert_int_equal(a->count, b->count);
	for (size_t i = 0; i < a->count; i++) {
		assert_memory_equal(&a->items[i].ports, &b->items[i].ports, sizeof(struct range));
		assert_int_equal(a->items[i].proto, b->items[i].proto);
	}
}

static void assert_same_ranges(const range_list *a, const range_list *b)
{
	assert_int_equal(a->count, b->count);
	for (size_t i = 0; i < a->count; i++)
		assert_memory_equal(&a->items[i], &b->items[i], sizeof(a->items[i]));
}

static void assert_same_prefixes(const prefix_list *a, const prefix_list *b)
{
	assert_int_equal(a->count, b->count);
	for (size_t i = 0; i < a->count; i++)
		assert_int_equal(prefix_compare(&a->items[i], &b->items[i]), 0);
}

static void assert_same_strings(const string_list *a, const string_list *b)
{
	assert_int_equal(a->count, b->count);
	for (size_t i = 0; i < a->count; i++)
		assert_string_equal(a->items[i], b->items[i]);
}

static void assert_same_rate(const struct rate *a, const struct rate *b)
{
	assert_int_equal(a->unit, b->unit);
	assert_int_equal(a->count, b->count);
	assert_int_equal(a->period_ns, b->period_ns);
}

static void assert_same_override(const struct override *a, const struct override *b)
{
	assert_int_equal(prefix_compare(&a->prefix, &b->prefix), 0);
	assert_int_equal(a->given, b->given);
	assert_int_equal(a->unlimited, b->unlimited);
	assert_same_rate(&a->rate, &b->rate);
	assert_int_equal(a->burst, b->burst);
	assert_string_equal(a->group, b->group);
}

static void assert_same_rule(const struct rule *a, const struct rule *b)
{
	assert_string_equal(a->name, b->name);
	assert_int_equal(a->given, b->given);
	assert_int_equal(a->direction, b->direction);
	assert_same_ranges(&a->protos, &b->protos);
	assert_same_ranges(&a->except_protos, &b->except_protos);
	assert_same_ports(&a->ports, &b->ports);
	assert_int_equal(a->tcp_flags, b->tcp_flags);
	assert_same_ranges(&a->tcp_windows, &b->tcp_windows);
	assert_same_ranges(&a->ttls, &b->ttls);
	assert_same_ranges(&a->source_ports, &b->source_ports);
	assert_int_equal(a->syn, b->syn);
	assert_int_equal(a->handshake, b->handshake);
	assert_same_prefixes(&a->from, &b->from);
	assert_same_prefixes(&a->to, &b->to);
	assert_same_ports(&a->except_ports, &b->except_ports);
	assert_same_prefixes(&a->except, &b->except);
	assert_same_strings(&a->except_files, &b->except_files);
	assert_same_strings(&a->from_files, &b->from_files);
	assert_same_ranges(&a->icmp_types, &b->icmp_types);
	assert_same_ranges(&a->lengths, &b->lengths);
	assert_same_strings(&a->interfaces, &b->interfaces);
	assert_int_equal(a->fragment, b->fragment);
	assert_memory_equal(&a->payload, &b->payload, sizeof(a->payload));
	assert_int_equal(a->exempt, b->exempt);
	assert_int_equal(a->per, b->per);
	assert_memory_equal(a->prefix_length, b->prefix_length, sizeof(a->prefix_length));
	assert_int_equal(a->max_sources, b->max_sources);
	assert_int_equal(a->algorithm, b->algorithm);
	assert_same_rate(&a->rate, &b->rate);
	assert_int_equal(a->burst, b->burst);
	assert_int_equal(a->slots, b->slots);
	assert_int_equal(a->warm_up_ns, b->warm_up_ns);
	assert_int_equal(a->max_delay_ns, b->max_delay_ns);
	assert_int_equal(a->idle_timeout_ns, b->idle_timeout_ns);
	assert_int_equal(a->action, b->action);
	assert_int_equal(a->mark, b->mark);
	assert_int_equal(a->mark_mask, b->mark_mask);
	assert_int_equal(a->scope, b->scope);
	assert_int_equal(a->on_outage, b->on_outage);
	assert_same_rate(&a->ban_after, &b->ban_after);
	assert_int_equal(a->ban_for_ns, b->ban_for_ns);
	assert_int_equal(a->ban_scope, b->ban_scope);
	assert_int_equal(a->ban_renew, b->ban_renew);
	assert_int_equal(a->overrides.count, b->overrides.count);
	for (size_t i = 0; i < a->overrides.count; i++)
		assert_same_override(&a->overrides.items[i], &b->overrides.items[i]);
}

void assert_same_policy(const struct policy *a, const struct policy *b)
{
	assert_same_strings(&a->interfaces, &b->interfaces);
	assert_same_strings(&a->allow_files, &b->allow_files);
	assert_same_strings(&a->deny_files, &b->deny_files);
	assert_int_equal(a->interface_deny_files.count, b->interface_deny_files.count);
	for (size_t i = 0; i < a->interface_deny_files.count; i++) {
		assert_same_strings(&a->interface_deny_files.items[i].paths,
				    &b->interface_deny_files.items[i].paths);
		assert_same_strings(&a->interface_deny_files.items[i].interfaces,
				    &b->interface_deny_files.items[i].interfaces);
	}
	assert_int_equal(a->known_for_ns, b->known_for_ns);
	assert_int_equal(a->mode, b->mode);
	assert_same_prefixes(&a->allow, &b->allow);
	assert_same_prefixes(&a->deny, &b->deny);
	assert_int_equal(a->max_flows, b->max_flows);
	assert_int_equal(a->challenge_rate.count, b->challenge_rate.count);
	assert_true(listen_equal(&a->metrics, &b->metrics));
	assert_string_equal(a->notify ? a->notify : "", b->notify ? b->notify : "");
	assert_true(redis_settings_equal(a->redis, b->redis));
	assert_int_equal(a->rules.count, b->rules.count);
	for (size_t i = 0; i < a->rules.count; i++)
		assert_same_rule(&a->rules.items[i], &b->rules.items[i]);
}

void assert_policy_refused(const char *text, const char *message)
{
	struct policy policy;
	struct error err;

	assert_refused(&(struct refusal){text, message},
		       policy_parse(text, strlen(text), "p.yaml", &policy, &err), &err);
	assert_int_equal(policy.rules.count + policy.interfaces.count + policy.allow.count, 0);
}

void assert_rules_refused(const struct refusal *cases, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		AUTO_FREE char *text = memory_format("rules: {name: r, %s}", cases[i].input);
		struct policy policy;
		struct error err;

		assert_refused(&cases[i], policy_parse(text, strlen(text), "p", &policy, &err),
			       &err);
	}
}

void assert_reads_back(const struct policy *policy)
{
	json_auto_t *object = policy_to_json(policy);
	AUTO_FREE char *json = json_dumps(object, 0);
	AUTO_FREE char *yaml = policy_to_yaml(policy);
	AUTO_POLICY from_json = policy_of(json);
	AUTO_POLICY from_yaml = policy_of(yaml);
	AUTO_FREE char *again = policy_to_yaml(&from_yaml);

	assert_same_policy(&from_json, policy);
	assert_same_policy(&from_yaml, policy);
	assert_string_equal(again, yaml);
}

struct prefix prefix_of(const char *text)
{
	struct prefix prefix;
	struct error err;

	assert_accepted(text, prefix_parse(text, &prefix, &err), &err);
	return prefix;
}

uint64_t random_below(uint64_t *seed, uint64_t bound)
{
	*seed = *seed * 6364136223846793005ULL + 1442695040888963407ULL;
	return (*seed >> 16) % bound;
}
