/* One table says where in a status each metric is. So the two cannot disagree. */
#include <stdlib.h>
#include <string.h>

#include <event2/buffer.h>

#include "daemon/telemetry/metrics.h"

struct label {
	const char *name;
	const char *path; /* from the item; NULL for its key */
};

/* Paths are keys with dots between them. */
struct metric {
	const char *name; /* a counter's ends in _total. Rows of one name follow each other */
	const char *help;
	const char *each;  /* an array or object, for a sample from each item; or NULL for one */
	const char *value; /* a number, a boolean, or an array for its length; NULL for 1 */
	struct label labels[2];
	const char *fixed;  /* one more label, as it is written */
	const char *equals; /* the value is whether it is this text */
	double divisor;
};

#define OF_RULES(path)	     .each = "rules", .value = (path), .labels = {{"rule", "name"}}
#define OF_FLEET_RULES(path) .each = "fleet.rules", .value = (path), .labels = {{"rule", "name"}}
#define OF_OTHER(path)	     .each = "other", .value = (path), .labels = {{"kind", NULL}}
#define OF_TRACKER(path)     .each = "tracker", .value = (path), .labels = {{"table", NULL}}
#define OF_QUEUES(path)                                                                            \
	.each = "queues", .value = (path),                                                         \
	.labels = {{"interface", "interface"}, {"direction", "direction"}}
#define IN_UNITS(path)                                                                             \
	.each = "fleet.rules", .value = (path), .labels = {{"rule", "name"}, {"unit", "unit"}}

static const struct metric metrics[] = {
	{"build_info", "The controller's version.", .labels = {{"version", "controller.version"}}},
	{"degraded", "How many things are amiss; `weir status` names them.", .value = "degraded"},
	{"log_dropped_lines_total", "Log lines that were dropped, since nobody read them.",
	 .value = "controller.log_dropped"},
	{"interfaces_attached", "Interfaces that weir is attached to.", .value = "interfaces"},
	{"interface_attached", "An interface that weir is attached to, and how.",
	 .each = "interfaces", .labels = {{"interface", "name"}, {"mode", "mode"}}},
	{"interface_skipped", "An interface that the policy lists, and weir is not attached to.",
	 .each = "skipped", .labels = {{"interface", "name"}}},

	{"rule_packets_total", "Packets that matched a rule.", OF_RULES("passed.packets"),
	 .fixed = "verdict=\"passed\""},
	{"rule_packets_total", OF_RULES("limited.packets"), .fixed = "verdict=\"limited\""},
	{"rule_bytes_total", "IP bytes that matched a rule.", OF_RULES("passed.bytes"),
	 .fixed = "verdict=\"passed\""},
	{"rule_bytes_total", OF_RULES("limited.bytes"), .fixed = "verdict=\"limited\""},
	{"rule_exempt_packets_total", "Passed packets that an exemption spared.",
	 OF_RULES("exempt.packets")},
	{"rule_exempt_bytes_total", "Passed bytes that an exemption spared.",
	 OF_RULES("exempt.bytes")},
	{"rule_challenged_total", "Limited packets whose sender was given a way to prove itself.",
	 OF_RULES("challenged")},
	{"rule_proven_total", "Senders that have met a challenge.", OF_RULES("proven")},
	{"rule_signature_packets_total", "Limited packets that fit a flood's signature.",
	 OF_RULES("by_signature")},
	{"rule_signatures", "Signatures in force, for an adaptive rule.",
	 OF_RULES("adaptive.signatures")},
	{"rule_incident_open", "Whether a rule has an open incident.", OF_RULES("incidents.open")},
	{"rule_incidents_total", "Incidents that a rule has opened.", OF_RULES("incidents.count")},
	{"other_packets_total", "Packets that never reached the rules.", OF_OTHER("packets")},
	{"other_bytes_total", "Bytes that never reached the rules.", OF_OTHER("bytes")},

	{"table_slots", "Slots in a rule's table; 0 for a total.", OF_RULES("table.slots")},
	{"table_used_slots", "Slots of keys whose bucket is not full.", OF_RULES("table.used")},
	{"table_evictions_total", "Keys that lost their slot before their bucket was full.",
	 OF_RULES("table.evictions")},
	{"table_untracked_packets_total", "Packets that found no slot, and passed.",
	 OF_RULES("table.untracked")},

	{"tracker_capacity", "Open flows, or known clients, that max-flows has room for.",
	 OF_TRACKER("capacity")},
	{"tracker_used", "Open flows, or known clients.", OF_TRACKER("used")},
	{"tracker_evictions_total",
	 "Open flows, or known clients, that were forgotten for want of room.",
	 OF_TRACKER("evictions")},

	{"bans", "Bans in force, manual and automatic.", .value = "bans"},
	{"pauses", "Pauses in force.", .value = "paused"},
	{"pause_remaining_seconds", "Until a pause ends. The pause of everything has no rule.",
	 .each = "paused", .value = "expires_in", .labels = {{"rule", "rule"}}},
	{"live_changes", "Differences between the policy in force and its file.",
	 .value = "live_changes"},
	{"queue_waiting_packets", "Paced packets that wait in a queue.", OF_QUEUES("waiting")},
	{"queue_dropped_packets_total", "Packets that a pacing queue had no room for.",
	 OF_QUEUES("dropped")},

	{"fleet_hosts", "Hosts in the fleet at the last sync.", .value = "fleet.hosts"},
	{"fleet_share_ratio", "This host's part of a fleet limit.", OF_FLEET_RULES("share")},
	{"fleet_rate", "This host's part of a fleet limit, in units a second.", IN_UNITS("rate")},
	{"fleet_demand", "What comes to this host for a fleet rule, in units a second.",
	 IN_UNITS("demand")},
	{"fleet_outage", "Whether a fleet rule is cut off from the fleet.", OF_FLEET_RULES("state"),
	 .equals = "outage"},
	{"redis_up", "Whether Redis answers.", .value = "fleet.redis.up"},
	{"redis_latency_seconds", "Smoothed time of a request to Redis.",
	 .value = "fleet.redis.latency_ms", .divisor = 1000},
	{"redis_requests_total", "Requests to Redis.", .value = "fleet.redis.requests"},
	{"redis_errors_total", "Failures of Redis or the way to it.",
	 .value = "fleet.redis.errors"},
};

static const json_t *follow(const json_t *json, const char *path)
{
	while (*path) {
		size_t length = strcspn(path, ".");

		json = json_object_getn(json, path, length);
		path += length + (path[length] == '.');
	}
	return json;
}

/* The format has three escapes. Other control characters would reach the terminal of `curl`. */
static void add_escaped(struct evbuffer *out, const char *text)
{
	for (; *text; text++) {
		if (strchr("\"\\\n", *text))
			evbuffer_add_printf(out, "\\%c", *text == '\n' ? 'n' : *text);
		else if ((unsigned char)*text < ' ' || *text == 0x7f)
			evbuffer_add_printf(out, "\\\\x%02x", *text);
		else
			evbuffer_add(out, text, 1);
	}
}

static void add_labels(struct evbuffer *out, const struct metric *metric, const char *key,
		       const json_t *item)
{
	if (!metric->labels[0].name)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(metric->labels) && metric->labels[i].name; i++) {
		const struct label *label = &metric->labels[i];

		evbuffer_add_printf(out, "%c%s=\"", i ? ',' : '{', label->name);
		add_escaped(out, (label->path ? json_string_value(follow(item, label->path)) : key)
					 ?: "");
		evbuffer_add(out, "\"", 1);
	}
	evbuffer_add_printf(out, "%s%s}", metric->fixed ? "," : "", metric->fixed ?: "");
}

static double number_of(const struct metric *metric, const json_t *value)
{
	if (!value)
		return 1;
	if (metric->equals)
		return json_is_string(value) && !strcmp(json_string_value(value), metric->equals);
	if (json_is_number(value))
		return json_number_value(value) / (metric->divisor ?: 1);
	return json_is_array(value) ? (double)json_array_size(value) : json_is_true(value);
}

static void add_sample(struct evbuffer *out, const struct metric *metric, const char *key,
		       const json_t *item)
{
	const json_t *value = metric->value ? follow(item, metric->value) : NULL;

	if (metric->value && (!value || json_is_null(value)))
		return;
	evbuffer_add_printf(out, "weir_%s", metric->name);
	add_labels(out, metric, key, item);
	if (json_is_integer(value))
		evbuffer_add_printf(out, " %lld\n", (long long)json_integer_value(value));
	else
		evbuffer_add_printf(out, " %.9g\n", number_of(metric, value));
}

static void add_metric(struct evbuffer *out, const struct metric *metric, const json_t *status)
{
	json_t *items = metric->each ? (json_t *)follow(status, metric->each) : NULL, *item;
	const char *key;
	size_t i;

	if (metric->help)
		evbuffer_add_printf(out, "# HELP weir_%s %s\n# TYPE weir_%s %s\n", metric->name,
				    metric->help, metric->name,
				    strstr(metric->name, "_total") ? "counter" : "gauge");
	if (!metric->each)
		add_sample(out, metric, NULL, status);
	json_array_foreach(items, i, item)
		add_sample(out, metric, NULL, item);
	json_object_foreach(items, key, item)
		add_sample(out, metric, key, item);
}

char *metrics_text(const json_t *status)
{
	struct evbuffer *out = evbuffer_new();
	char *text;

	for (size_t i = 0; i < ARRAY_SIZE(metrics); i++)
		add_metric(out, &metrics[i], status);
	text = memory_zeroed(evbuffer_get_length(out) + 1, 1);
	evbuffer_remove(out, text, evbuffer_get_length(out));
	evbuffer_free(out);
	return text;
}
