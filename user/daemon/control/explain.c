#include "daemon/control/explain.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json.h"
#include "daemon/bans/listing.h"
#include "daemon/control/explain_question.h"
#include "daemon/control/report.h"
#include "datapath/inspect/explain.h"
#include "policy/text.h"
#include "policy/values/units.h"

static const char *const state_names[] = {
	[OUTLOOK_OK] = "ok",	     [OUTLOOK_LIMITED] = "limited",
	[OUTLOOK_BANNED] = "banned", [OUTLOOK_CLOSED] = "closed",
	[OUTLOOK_OPEN] = "open",     [OUTLOOK_UNLIMITED] = "unlimited",
	[OUTLOOK_KNOWN] = "known",   [OUTLOOK_UNTOLD] = "untold",
};

/* By the bits of enum question_part. */
static const char *const option_names[] = {"--to", "--port", "--source-port", "--interface"};

/* Rounded up to a millisecond, so that whoever waits that long is not early. */
static json_t *seconds_json(uint64_t ns)
{
	return ns == USAGE_NEVER ? json_null() : json_real(ceil((double)ns / NS_PER_MS) / 1000);
}

static json_t *seconds_or_null(uint64_t ns)
{
	return ns ? seconds_json(ns) : json_null();
}

static json_t *text_or_null(const char *text)
{
	return text ? json_text(text) : json_null();
}

static json_t *override_json(const struct rule *rule, const struct override *override,
			     const timed_override_list *timed)
{
	uint64_t until_ns;

	if (!override)
		return json_null();
	until_ns = timed_override_end(timed, rule->name, &override->prefix);
	return json_pack("{ss ss? ss? so}", "prefix", prefix_format(&override->prefix).text, "rate",
			 override->unlimited ? NULL : rate_format(&override->rate).text, "group",
			 *override->group ? override->group : NULL, "expires_in",
			 report_seconds_left(until_ns ?: FOREVER_NS, boot_ns()));
}

static json_t *reading_json(const struct rule_outlook *outlook)
{
	const struct key_usage *reading = &outlook->reading;

	if (outlook->state >= OUTLOOK_OPEN)
		return json_pack("{sn sn sn sn}", "limit", "remaining", "retry_after",
				 "reset_after");
	return json_pack("{sI sI so so}", "limit", (json_int_t)reading->capacity, "remaining",
			 (json_int_t)reading->remaining, "retry_after",
			 seconds_json(reading->retry_after_ns), "reset_after",
			 seconds_json(reading->reset_after_ns));
}

static const char *unit_of(const struct rule *rule)
{
	if (rule->algorithm == ALGORITHM_CONNECTIONS)
		return "connections";
	return rule->rate.unit == UNIT_BYTES ? "bytes" : "packets";
}

static json_t *rule_json(const struct rule *rule, const struct rule_outlook *outlook,
			 const timed_override_list *timed)
{
	json_t *json = json_pack("{ss}", "name", rule->name), *needs = json_array();
	AUTO_FREE char *description = rule_describe_limit(rule);

	for (size_t bit = 0; bit < ARRAY_SIZE(option_names); bit++)
		if (outlook->lacks & 1u << bit)
			json_array_append_new(needs, json_string(option_names[bit]));
	json_object_update_new(json, reading_json(outlook));
	json_object_update_new(json,
			       json_pack("{ss ss so ss ss sb sb so so so so}", "unit",
					 unit_of(rule), "state", state_names[outlook->state],
					 "description", json_text(description), "direction",
					 rule->direction == INBOUND ? "in" : "out", "action",
					 rule_action_name(rule), "total", !rule->per, "fleet",
					 rule->scope == SCOPE_FLEET, "needs", needs, "override",
					 override_json(rule, outlook->override, timed), "file",
					 text_or_null(outlook->file), "paused_for",
					 seconds_or_null(outlook->paused_ns)));
	return json;
}

static void add_hit(json_t *hits, const char *list, const struct prefix *prefix)
{
	if (prefix)
		json_array_append_new(hits,
				      json_pack("{ss ss sn s[]}", "list", list, "prefix",
						prefix_format(prefix).text, "file", "interfaces"));
}

/* Sets `allowed` if an allow list is among them. */
static json_t *lists_json(const struct datapath *datapath, const struct policy *policy,
			  const struct question *question, bool *allowed)
{
	file_hit_list files = explain_files(datapath, question);
	json_t *hits = json_array();

	add_hit(hits, "allow", prefixes_covering(&policy->allow, &question->remote));
	*allowed = json_array_size(hits);
	add_hit(hits, "deny", prefixes_covering(&policy->deny, &question->remote));
	for (size_t i = 0; i < files.count; i++) {
		const struct file_hit *hit = &files.items[i];

		*allowed |= !hit->denies;
		json_array_append_new(
			hits, json_pack("{ss sn so so}", "list", hit->denies ? "deny" : "allow",
					"prefix", "file", json_text(hit->path), "interfaces",
					report_lines(hit->interfaces ?: &(string_list){0})));
	}
	free(files.items);
	return hits;
}

/* `exempt` has the bits of enum exemption of the rules that may match. */
static json_t *exemptions_json(const struct datapath *datapath, const struct question *question,
			       unsigned int exempt)
{
	static const struct {
		enum exemption bit;
		const char *name;
	} of_flows[] = {{EXEMPT_REPLIES, "replies"},
			{EXEMPT_ESTABLISHED, "established"},
			{EXEMPT_ONGOING, "ongoing"}};
	uint64_t known_ns = explain_known_ns(datapath, question);
	json_t *untold = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(of_flows); i++)
		if (exempt & of_flows[i].bit)
			json_array_append_new(untold, json_string(of_flows[i].name));
	return json_pack("{sb so so}", "known", known_ns > 0, "known_for",
			 seconds_or_null(known_ns), "untold", untold);
}

static int add_rules(const struct datapath *datapath, const struct snapshot *snapshot,
		     const struct question *question, bool allowed, json_t *answer,
		     struct error *err)
{
	const struct policy *policy = &snapshot->policy;
	json_t *rules = json_array(), *skipped = json_array();
	unsigned int exempt = 0;

	json_object_update_new(answer, json_pack("{so so}", "rules", rules, "skipped", skipped));
	for (size_t i = 0; i < policy->rules.count; i++) {
		const struct rule *rule = &policy->rules.items[i];
		struct rule_outlook outlook = {.excluded_by = "allow"};
		int code = allowed ? 0 : explain_rule(datapath, question, i, &outlook, err);

		if (code)
			return code;
		if (outlook.excluded_by) {
			json_array_append_new(skipped, json_pack("{ss ss so}", "name", rule->name,
								 "by", outlook.excluded_by, "file",
								 text_or_null(outlook.file)));
			continue;
		}
		json_array_append_new(rules, rule_json(rule, &outlook, &snapshot->timed));
		exempt |= rule->exempt;
	}
	json_object_set_new(answer, "exemptions", exemptions_json(datapath, question, exempt));
	return 0;
}

int explain_answer(const struct datapath *datapath, const struct state *state,
		   const struct ban_list *bans, const json_t *request, json_t **answer,
		   struct error *err)
{
	const struct runtime_entries *entries = &state->runtime->entries;
	const struct pause *pause = pause_find(entries, "");
	const struct policy *policy = &state->snapshot->policy;
	struct question question = {0};
	json_auto_t *json = NULL;
	uint64_t now_ns = boot_ns();
	bool allowed;
	int code = question_read(datapath, request, &question, err);

	if (code)
		return code;
	json = json_pack("{ss so so}", "address", prefix_format(&question.remote).text,
			 "paused_for",
			 seconds_or_null(pause ? MAX(pause->until_ns, now_ns) - now_ns : 0),
			 "lists", lists_json(datapath, policy, &question, &allowed));
	json_object_update_new(
		json, report_bans_covering(&(struct ban_sources){bans, &entries->allows, datapath},
					   &question.remote));
	allowed |= json_array_size(json_object_get(json, "allows")) > 0;
	if ((code = add_rules(datapath, state->snapshot, &question, allowed, json, err)))
		return code;
	*answer = json_incref(json);
	return 0;
}
