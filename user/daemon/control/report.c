#include "daemon/control/report.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/json.h"
#include "datapath/attach/owner.h"
#include "datapath/challenge/proofs.h"
#include "datapath/inspect/tracker.h"
#include "datapath/maps/bans.h"
#include "datapath/pacing/pacing.h"

static const char *const other_names[OTHER_COUNT] = {
	[OTHER_ALLOWED] = "allowed", [OTHER_DENIED] = "denied",	    [OTHER_MALFORMED] = "malformed",
	[OTHER_NOT_IP] = "not_ip",   [OTHER_CONTROL] = "essential", [OTHER_BANNED] = "banned",
};

/* JSON's integers are signed, so a counter starts again at 2^63. */
static json_t *counter_json(struct counter counter)
{
	return json_pack("{sIsI}", "packets", (json_int_t)(counter.packets & INT64_MAX), "bytes",
			 (json_int_t)(counter.bytes & INT64_MAX));
}

static json_t *rule_json(const struct datapath *datapath, size_t position)
{
	struct rule_counters counters = datapath_rule_counters(datapath, position);
	struct table_usage usage = datapath_rule_usage(datapath, position);

	return json_pack("{ss so so so so sI sI sI s{sI sI sI sI}}", "name",
			 datapath_rule_name(datapath, position), "limit",
			 json_text(datapath_rule_limit(datapath, position)), "passed",
			 counter_json(counters.passed), "limited", counter_json(counters.limited),
			 "exempt", counter_json(counters.exempt), "challenged",
			 (json_int_t)counters.challenged, "proven", (json_int_t)counters.proven,
			 "by_signature", (json_int_t)counters.by_signature, "table", "slots",
			 (json_int_t)usage.slots, "used", (json_int_t)usage.used, "evictions",
			 (json_int_t)counters.evictions, "untracked",
			 (json_int_t)counters.untracked);
}

json_t *report_counters(const struct datapath *datapath)
{
	json_t *rules = json_array(), *other = json_object();

	for (size_t i = 0; i < datapath_rule_count(datapath); i++)
		json_array_append_new(rules, rule_json(datapath, i));
	for (enum other_traffic kind = 0; kind < OTHER_COUNT; kind++)
		json_object_set_new(other, other_names[kind],
				    counter_json(datapath_other_counter(datapath, kind)));
	return json_pack("{soso}", "rules", rules, "other", other);
}

void report_adaptive(json_t *report, const struct adaptive *adaptive)
{
	json_t *rule;
	size_t i;

	json_array_foreach(json_object_get(report, "rules"), i, rule)
		json_object_set_new(rule, "adaptive",
				    adaptive_report(adaptive, text_at(rule, "name")));
}

static json_t *tracker_json(const struct datapath *datapath)
{
	static const char *const names[] = {[TRACKER_FLOWS] = "flows", [TRACKER_KNOWN] = "known"};
	json_t *tables = json_object();

	for (enum tracker_table table = 0; table < TRACKER_TABLES; table++) {
		struct tracker_usage usage = tracker_usage(datapath, table);

		if (usage.capacity)
			json_object_set_new(tables, names[table],
					    json_pack("{sI sI sI}", "capacity",
						      (json_int_t)usage.capacity, "used",
						      (json_int_t)usage.used, "evictions",
						      (json_int_t)usage.evictions));
	}
	return tables;
}

static json_t *proofs_json(const struct datapath *datapath)
{
	port_proof_list rows = proofs_list(datapath);
	json_t *proofs = json_array();

	for (size_t i = 0; i < rows.count; i++) {
		const struct port_proof *row = &rows.items[i];

		json_array_append_new(
			proofs,
			json_pack("{ss ss? so ss ss}", "proto", row->is_udp ? "udp" : "tcp",
				  "address", row->port ? prefix_format(&row->address).text : NULL,
				  "port", row->port ? json_integer(row->port) : json_null(),
				  "proof", proof_name(row->proof), "why", row->why));
	}
	free(rows.items);
	return proofs;
}

static json_t *queues_json(const struct hooks *hooks)
{
	CLEANUP(qdisc_list_free) qdisc_list qdiscs = {0};
	json_t *queues = json_array();
	struct error ignored;
	struct qdisc queue;

	if (!owner_is_here(hooks->folder) || qdisc_list_all(&qdiscs, &ignored))
		return queues;
	for (size_t i = 0; i < hooks->attached.count; i++) {
		const struct attachment *attachment = &hooks->attached.items[i];

		for (enum direction way = INBOUND; way <= OUTBOUND; way++)
			if (attachment->pacing[way].wanted &&
			    pacing_queue(&qdiscs, attachment->ifindex, way, &queue))
				json_array_append_new(
					queues, json_pack("{so ss sb sI sI sI}", "interface",
							  json_text(attachment->name), "direction",
							  way == INBOUND ? "in" : "out", "own",
							  qdisc_is_own(&queue), "limit",
							  (json_int_t)queue.size.packets, "waiting",
							  (json_int_t)queue.waiting, "dropped",
							  (json_int_t)queue.dropped));
	}
	return queues;
}

void report_degraded(const struct datapath *datapath, string_list *lines)
{
	const struct hooks *hooks = datapath_hooks(datapath);

	for (size_t i = 0; i < hooks->attached.count; i++)
		for (enum direction way = INBOUND; way <= OUTBOUND; way++)
			if (*hooks->attached.items[i].pacing[way].problem)
				*vector_add(lines) = memory_format(
					"%s", hooks->attached.items[i].pacing[way].problem);
	for (size_t i = 0; i < hooks->attached.count; i++)
		if (hooks->attached.items[i].is_refused)
			*vector_add(lines) = memory_format(
				"%s is limited at tc, and not as its mode says: %s",
				hooks->attached.items[i].name, hooks->attached.items[i].note);
	for (size_t i = 0; i < hooks->doubts.count; i++)
		*vector_add(lines) = memory_format("%s", hooks->doubts.items[i]);
	tracker_degraded(datapath, lines);
}

json_t *report_status(const struct datapath *datapath, const char *instance)
{
	const struct hooks *hooks = datapath_hooks(datapath);
	json_t *interfaces = json_array(), *skipped = json_array(), *status;

	for (size_t i = 0; i < hooks->attached.count; i++) {
		const struct attachment *attachment = &hooks->attached.items[i];

		json_array_append_new(interfaces, json_pack("{so ss ss so}", "name",
							    json_text(attachment->name), "mode",
							    attachment_mode(attachment), "hook",
							    attachment->clsact ? "clsact" : "tcx",
							    "note", json_text(attachment->note)));
	}
	for (size_t i = 0; i < hooks->skipped.count; i++)
		json_array_append_new(skipped,
				      json_pack("{soso}", "name",
						json_text(hooks->skipped.items[i].name), "reason",
						json_text(hooks->skipped.items[i].reason)));
	status = json_pack("{ss sn so so so so so}", "instance", instance, "controller",
			   "interfaces", interfaces, "skipped", skipped, "queues",
			   queues_json(hooks), "tracker", tracker_json(datapath), "challenges",
			   proofs_json(datapath));
	json_object_update_new(status, report_counters(datapath));
	return status;
}

json_t *report_lines(const string_list *lines)
{
	json_t *array = json_array();

	for (size_t i = 0; i < lines->count; i++)
		json_array_append_new(array, json_text(lines->items[i]));
	return array;
}

json_t *report_lists(const list_set *lists)
{
	json_t *array = json_array();

	for (size_t i = 0; i < lists->count; i++)
		json_array_append_new(
			array, json_pack("{sosI}", "paths", report_lines(&lists->items[i].paths),
					 "entries", (json_int_t)lists->items[i].entries));
	return array;
}

json_t *report_seconds_left(uint64_t until_ns, uint64_t now_ns)
{
	return until_ns == FOREVER_NS ? json_null()
				      : json_integer((json_int_t)seconds_until(until_ns, now_ns));
}

json_t *report_deadline(const struct history *history)
{
	return report_seconds_left(history_is_pending(history) ? history->deadline_ns : FOREVER_NS,
				   boot_ns());
}

json_t *report_outcome(const string_list *changes, const struct history *history,
		       const struct health *health)
{
	const char *cause = health_not_stored(health);

	return json_pack("{so so so*}", "changes", report_lines(changes), "confirm_in",
			 report_deadline(history), "not_stored", cause ? json_text(cause) : NULL);
}

void report_history(json_t *status, const struct history *history, const struct datapath *datapath,
		    size_t manual_bans)
{
	CLEANUP(strings_free) string_list live = history_live_changes(history);
	const struct state *now = &history->states[STATE_NOW];
	const struct runtime_entries *entries = &now->runtime->entries;
	earned_ban_list earned = bans_earned(datapath);
	json_int_t bans = (json_int_t)earned.count + (json_int_t)manual_bans;
	json_t *paused = json_array();
	uint64_t now_ns = boot_ns();

	free(earned.items);

	for (size_t i = 0; i < entries->pauses.count; i++) {
		const struct pause *pause = &entries->pauses.items[i];

		if (pause->until_ns > now_ns)
			json_array_append_new(
				paused, json_pack("{ss?so}", "rule",
						  *pause->rule ? pause->rule : NULL, "expires_in",
						  report_seconds_left(pause->until_ns, now_ns)));
	}
	json_object_update_new(
		status, json_pack("{so so so so sI}", "live_changes", report_lines(&live),
				  "confirm_in", report_deadline(history), "paused", paused, "lists",
				  report_lists(&now->snapshot->lists), "bans", bans));
}
