#include "daemon/report.h"

#include "daemon/control.h"
#include "datapath/hooks.h"

static const char *const other_names[OTHER_COUNT] = {
	[OTHER_ALLOWED] = "allowed",	 [OTHER_DENIED] = "denied",
	[OTHER_MALFORMED] = "malformed", [OTHER_NOT_IP] = "not_ip",
	[OTHER_ESSENTIAL] = "essential", [OTHER_BANNED] = "banned",
};

static json_t *counter_json(struct counter counter)
{
	return json_pack("{sIsI}", "packets", (json_int_t)counter.packets, "bytes",
			 (json_int_t)counter.bytes);
}

static json_t *rule_json(const struct datapath *datapath, size_t position)
{
	struct rule_counters counters = datapath_rule_counters(datapath, position);
	struct table_usage usage = datapath_rule_usage(datapath, position);

	return json_pack(
		"{ss so so so so s{sI sI sI sI}}", "name", datapath_rule_name(datapath, position),
		"limit", json_text(datapath_rule_limit(datapath, position)), "passed",
		counter_json(counters.passed), "limited", counter_json(counters.limited), "exempt",
		counter_json(counters.exempt), "table", "slots", (json_int_t)usage.slots, "used",
		(json_int_t)usage.used, "evictions", (json_int_t)counters.evictions, "untracked",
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
	status = json_pack("{ss sn so so}", "instance", instance, "controller", "interfaces",
			   interfaces, "skipped", skipped);
	json_object_update_new(status, report_counters(datapath));
	return status;
}
