/*
 * Keys of the change log. Each names what a change is about: a rule, an override, a ban, an allow
 * or a pause. This file builds the names, and captures what a state has under one.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "policy/override.h"

#include "state/replica/replicated.h"

#define RULE_LEAD  "rule "
#define TIMED_MARK ", timed"
#define BAN_LEAD   "ban "
#define ALLOW_LEAD "allow "

enum log_key_kind log_key_kind(const struct change *change)
{
	switch (change->kind) {
	case CHANGE_BAN:
	case CHANGE_UNBAN:
		return LOG_KEY_BAN;
	case CHANGE_ALLOW:
	case CHANGE_UNALLOW:
		return LOG_KEY_ALLOW;
	case CHANGE_PAUSE:
	case CHANGE_RESUME:
		return LOG_KEY_PAUSE;
	default:
		if (change->for_ns || change->only_timed)
			return LOG_KEY_TIMED_OVERRIDE;
		return change->source.count ? LOG_KEY_OVERRIDE : LOG_KEY_RULE;
	}
}

char *log_key_of(const struct change *change)
{
	switch (log_key_kind(change)) {
	case LOG_KEY_RULE:
		return memory_format(RULE_LEAD "%s", change->rule);
	case LOG_KEY_OVERRIDE:
		return memory_format(RULE_LEAD "%s for %s", change->rule,
				     prefix_format(change->source.items).text);
	case LOG_KEY_TIMED_OVERRIDE:
		return memory_format(RULE_LEAD "%s for %s" TIMED_MARK, change->rule,
				     prefix_format(change->source.items).text);
	case LOG_KEY_BAN:
		return memory_format(BAN_LEAD "%s%s%s", prefix_format(change->prefixes.items).text, change->by ? " by " : change->rule ? " in rule " : "", change->by ?: change->rule ?: "");
	case LOG_KEY_ALLOW:
		return memory_format(ALLOW_LEAD "%s", prefix_format(change->prefixes.items).text);
	default:
		return change->rule ? memory_format("pause of rule %s", change->rule)
				    : memory_format("pause of everything");
	}
}

bool log_key_is_of_prefix(const char *log_key)
{
	return !strncmp(log_key, BAN_LEAD, strlen(BAN_LEAD)) ||
	       !strncmp(log_key, ALLOW_LEAD, strlen(ALLOW_LEAD));
}

bool log_key_read_plain_ban(const char *log_key, struct prefix *prefix)
{
	return !strncmp(log_key, BAN_LEAD, strlen(BAN_LEAD)) &&
	       !strchr(log_key + strlen(BAN_LEAD), ' ') &&
	       !prefix_parse(log_key + strlen(BAN_LEAD), prefix, &(struct error){""});
}

bool log_key_is_in_policy(const char *log_key)
{
	return !strncmp(log_key, RULE_LEAD, strlen(RULE_LEAD));
}

bool log_key_is_timed(const char *log_key)
{
	return strstr(log_key, TIMED_MARK) != NULL;
}

json_t *log_key_request(const struct change *change, const char *command)
{
	json_t *request = json_pack("{ss ss* ss* sb}", "command", command, "rule", change->rule,
				    "by", change->by, "fleet", true);

	if (change->source.count)
		json_object_set_new(request, "source",
				    json_string(prefix_format(change->source.items).text));
	if (log_key_kind(change) == LOG_KEY_TIMED_OVERRIDE && strcmp(command, "set") != 0)
		json_object_set_new(request, "timed", json_true());
	if (change->prefixes.count)
		json_object_set_new(request, "prefixes",
				    json_pack("[s]", prefix_format(change->prefixes.items).text));
	return request;
}

/* A request that sets the rule keys in `keys`, written as in a policy file. Releases `keys`. */
static json_t *capture_keys(const struct change *change, const char *command, json_t *keys)
{
	json_t *request = log_key_request(change, command), *arguments = json_array(), *value;
	const char *name;

	if (json_is_string(keys))
		json_array_append(arguments, keys);
	json_object_del(keys, "name");
	json_object_foreach(keys, name, value) {
		AUTO_FREE char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);

		json_array_append_new(arguments, json_sprintf("%s=%s", name, text));
	}
	json_decref(keys);
	json_object_set_new(request, "arguments", arguments);
	return request;
}

static json_t *time_left(uint64_t until_ns, uint64_t now_ns)
{
	return json_sprintf("%" PRIu64 "ms", (uint64_t)((until_ns - now_ns - 1) / NS_PER_MS + 1));
}

json_t *log_key_capture_timed(const struct change *change, const struct timed_override *timed,
			      uint64_t now_ns)
{
	json_t *request = capture_keys(change, "set", override_to_json(&timed->override));

	json_object_set_new(request, "for", time_left(timed->until_ns, now_ns));
	return request;
}

json_t *log_key_capture_all_timed(const struct change *change, const timed_override_list *timed,
				  uint64_t now_ns)
{
	timed_override_list own = timed_overrides_of(timed, change->rule, change->source.items);
	json_t *requests = json_pack("[o]", log_key_request(change, "unset"));

	for (size_t i = own.count; i-- && own.items[i].until_ns > now_ns;)
		json_array_append_new(requests,
				      log_key_capture_timed(change, &own.items[i], now_ns));
	return requests;
}

static json_t *capture_timed(const struct change *change, const char *begin, const char *end,
			     uint64_t until_ns, uint64_t now_ns)
{
	json_t *request = log_key_request(change, until_ns > now_ns ? begin : end);

	if (until_ns > now_ns && until_ns != FOREVER_NS)
		json_object_set_new(request, "for", time_left(until_ns, now_ns));
	return request;
}

static uint64_t expiry_of(const timed_prefix_list *list, const struct change *change)
{
	const struct timed_prefix *entry = timed_find(list, change->prefixes.items);

	return entry ? entry->until_ns : 0;
}

json_t *log_key_capture(const struct change *change, const struct policy *policy,
			const struct runtime_entries *entries, uint64_t now_ns)
{
	const struct rule *rule = change->rule ? policy_find_rule(policy, change->rule) : NULL;
	const struct override *override;
	const struct pause *pause;

	switch (log_key_kind(change)) {
	case LOG_KEY_RULE:
		return rule ? capture_keys(change, "add",
					   keys_to_json(&rule_keys, rule, KEYS_GIVEN))
			    : log_key_request(change, "unset");
	case LOG_KEY_OVERRIDE:
		override = rule ? override_find(rule, change->source.items) : NULL;
		return override ? capture_keys(change, "set", override_to_json(override))
				: log_key_request(change, "unset");
	case LOG_KEY_TIMED_OVERRIDE: /* a lasting policy has none */
		return log_key_request(change, "unset");
	case LOG_KEY_BAN:
		return capture_timed(change, "ban", "unban", expiry_of(&entries->bans, change),
				     now_ns);
	case LOG_KEY_ALLOW:
		return capture_timed(change, "allow", "unallow",
				     expiry_of(&entries->allows, change), now_ns);
	default:
		pause = pause_find(entries, change->rule ? change->rule : "");
		return capture_timed(change, "pause", "resume", pause ? pause->until_ns : 0,
				     now_ns);
	}
}
