/* Asks the controller for counters and samples, and makes rates of them. */
#include "cli/top/top.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#include "base/ssh.h"
#include "cli/client.h"
#include "cli/cmd/inputs.h"
#include "cli/output/print.h"
#include "daemon/telemetry/offer.h"

#define TIMEOUT_S 2

const struct sort_order sort_orders[SORT_ORDERS] = {{"pps", "packets"},
						    {"limited_pps", "limited"},
						    {"passed_pps", "passed"},
						    {"bps", "bits"},
						    {"syn_pps", "new"}};

static json_t *find_rule(const json_t *rules, const char *name)
{
	json_t *rule;
	size_t i;

	json_array_foreach(rules, i, rule)
		if (!strcmp(text_at(rule, "name"), name))
			return rule;
	return NULL;
}

/* A counter that is lower than before has been reset, and is counted from 0. */
static double rate_of(const json_t *now, const json_t *before, const char *group, const char *key,
		      double seconds)
{
	uint64_t count = number_at(group ? json_object_get(now, group) : now, key);
	uint64_t earlier = number_at(group ? json_object_get(before, group) : before, key);

	count -= earlier <= count ? earlier : 0;
	return seconds > 0 ? round(100 * (double)count / seconds) / 100 : 0;
}

static json_t *rule_rates(const json_t *now, const json_t *before, double seconds)
{
	double passed = rate_of(now, before, "passed", "packets", seconds);
	double limited = rate_of(now, before, "limited", "packets", seconds);

	return json_pack("{ss ss sf sf sf sf sf sf sf sO}", "name", text_at(now, "name"), "limit",
			 text_at(now, "limit"), "pps", passed + limited, "passed_pps", passed,
			 "limited_pps", limited, "bps",
			 8 * (rate_of(now, before, "passed", "bytes", seconds) +
			      rate_of(now, before, "limited", "bytes", seconds)),
			 "challenged_pps", rate_of(now, before, NULL, "challenged", seconds),
			 "proven_per_second", rate_of(now, before, NULL, "proven", seconds),
			 "evictions_per_second",
			 rate_of(now, before, "table", "evictions", seconds), "table",
			 json_object_get(now, "table"));
}

static void add_to_history(struct top *top, const json_t *rules)
{
	json_t *history = json_object(), *rule;
	size_t i;

	json_array_foreach(rules, i, rule) {
		const char *name = text_at(rule, "name");
		json_t *past = json_incref(json_object_get(top->history, name)) ?: json_array();

		json_array_append_new(past, json_pack("{sO sO}", "pps",
						      json_object_get(rule, "pps"), "limited_pps",
						      json_object_get(rule, "limited_pps")));
		if (json_array_size(past) > TOP_HISTORY)
			json_array_remove(past, 0);
		json_object_set_new(history, name, past);
	}
	json_decref(top->history);
	top->history = history;
}

static void measure_rules(struct top *top, json_t *answer)
{
	const json_t *before = top->baseline ? top->baseline : answer, *rule;
	uint64_t span_ms = (number_at(answer, "now_ns") - number_at(before, "now_ns")) / NS_PER_MS;
	double seconds = (double)span_ms / 1000;
	json_t *rules = json_array();
	size_t i;

	json_array_foreach(json_object_get(answer, "rules"), i, rule)
		json_array_append_new(rules, rule_rates(rule,
							find_rule(json_object_get(before, "rules"),
								  text_at(rule, "name")),
							seconds));
	if (top->baseline)
		add_to_history(top, rules);
	json_object_set_new(top->snapshot, "seconds", json_real(seconds));
	json_object_set_new(top->snapshot, "rules", rules);
	json_decref(top->baseline);
	top->baseline = json_incref(answer);
}

/* The offer is for the heaviest protocol, which may be a download that has no part in a flood. */
static bool is_flooded(const json_t *snapshot)
{
	const json_t *heaviest = json_array_get(json_object_get(snapshot, "protocols"), 0);

	return json_array_size(json_object_get(snapshot, "incidents")) &&
	       real_at(heaviest, "limited_pps") > 0;
}

static json_t *offer_json(const struct top *top)
{
	struct ssh_session session = {.server_port = SSH_PORT};
	AUTO_FREE char *connection = caller_ssh_connection(&session);
	const struct prefix_text peer = prefix_format(&session.client);
	const struct login login = {connection ? peer.text : NULL, session.server_port};
	const char *instance = top->call->instance;
	AUTO_FREE char *words = NULL;

	if (!is_flooded(top->snapshot) || !(words = offer_make(top->snapshot, &login)))
		return json_null();
	if (!strcmp(instance, "default"))
		return json_sprintf("weir add %s", words);
	return json_sprintf("weir add %s --instance %s", words, instance);
}

int top_refresh(struct top *top, bool with_rates, struct error *err)
{
	static const char *const copied[] = {
		"instance", "interfaces", "degraded",	  "paused",	     "bans",
		"fleet",    "total",	  "sources",	  "sampled_seconds", "protocols",
		"ports",    "lengths",	  "source_ports", "incidents",
	};
	json_t *request = json_pack("{ss}", "sort", sort_orders[top->order].key);
	struct invocation call = *top->call;
	json_auto_t *answer = NULL;
	int code;

	call.patience_s = top->is_live ? TIMEOUT_S : 0;
	if (top->since_ns)
		json_object_set_new(request, "since_ns", json_integer((json_int_t)top->since_ns));
	if ((code = client_ask(&call, request, &answer, err)))
		return code;
	top->since_ns = top->since_ns ? top->since_ns : number_at(answer, "now_ns");
	for (size_t i = 0; i < ARRAY_SIZE(copied); i++)
		json_object_set(top->snapshot, copied[i], json_object_get(answer, copied[i]));
	if (with_rates)
		measure_rules(top, answer);
	json_object_set_new(top->snapshot, "offer", offer_json(top));
	return 0;
}

json_t *top_rows(const struct top *top, const char *list)
{
	json_t *all = json_object_get(top->snapshot, list), *rows = json_array(), *row;
	size_t i;

	json_array_foreach(all, i, row)
		if (strcasestr(text_at(row, "name"), top->filter) ||
		    strcasestr(text_at(row, "source"), top->filter) ||
		    strcasestr(text_at(row, "cause"), top->filter))
			json_array_append(rows, row);
	/* A filter for an address should not hide the rules. */
	if (!json_array_size(rows) && !strcmp(list, "rules"))
		json_array_extend(rows, all);
	return rows;
}

size_t top_selection(const struct top *top, const json_t *sources)
{
	for (size_t i = 0; i < json_array_size(sources); i++)
		if (!strcmp(text_at(json_array_get(sources, i), "source"), top->selected))
			return i;
	return 0;
}
