#include "daemon/telemetry/monitors.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include <event2/buffer.h>
#include <event2/bufferevent.h>

#include "daemon/control/report.h"
#include "daemon/telemetry/traffic.h"
#include "policy/values/values.h"

/* What may wait for one client before it loses drops, and before it loses bans too. */
#define DROPS_BACKLOG_BYTES (256u << 10)
#define BANS_BACKLOG_BYTES  (4u << 20)

struct monitor {
	LIST_ENTRY(monitor) siblings;
	struct bufferevent *stream;
	double rate;
	double allowance;
	bool frames;
	uint64_t lost_drops;
	uint64_t lost_bans;
};

static void monitor_free(struct monitor *monitor)
{
	LIST_REMOVE(monitor, siblings);
	bufferevent_free(monitor->stream);
	free(monitor);
}

static size_t backlog_bytes(const struct monitor *monitor)
{
	return evbuffer_get_length(bufferevent_get_output(monitor->stream));
}

static void send_event(struct monitor *monitor, const json_t *event)
{
	AUTO_FREE char *text = json_dumps(event, JSON_COMPACT | JSON_REAL_PRECISION(16));

	evbuffer_add_printf(bufferevent_get_output(monitor->stream), "%s\n", text ? text : "{}");
}

/* A client has nothing more to say, so whatever happens to its socket is the end. */
static void on_closed(struct bufferevent *stream, short what, void *monitor)
{
	(void)stream, (void)what;
	monitor_free(monitor);
}

static void on_readable(struct bufferevent *stream, void *monitor)
{
	on_closed(stream, 0, monitor);
}

static int check_request(const struct monitors *monitors, json_int_t rate, struct error *err)
{
	const struct monitor *monitor;
	size_t count = 0;

	if (rate < 1 || rate > MONITOR_MAX_RATE)
		return error_set(err, -EINVAL, "\"rate\" is from 1 to %d", MONITOR_MAX_RATE);
	LIST_FOREACH(monitor, &monitors->all, siblings)
		count++;
	if (count >= MAX_MONITORS)
		return error_set(err, -EBUSY, "%d monitors are open, which is the most; end one",
				 MAX_MONITORS);
	return 0;
}

void monitors_add(struct monitors *monitors, struct client *client, const json_t *request)
{
	json_int_t rate = json_integer_value(json_object_get(request, "rate"));
	bool frames = json_is_true(json_object_get(request, "frames"));
	json_auto_t *result = json_pack("{s{sI}}", "result", "rate", rate);
	struct monitor *monitor;
	struct error err;

	if (check_request(monitors, rate, &err)) {
		client_fail(client, &err);
		return;
	}
	monitor = memory_zeroed(1, sizeof(*monitor));
	*monitor = (struct monitor){.stream = client_take_stream(client),
				    .rate = (double)rate,
				    .allowance = (double)rate,
				    .frames = frames};
	LIST_INSERT_HEAD(&monitors->all, monitor, siblings);
	bufferevent_setcb(monitor->stream, on_readable, NULL, on_closed, monitor);
	bufferevent_set_timeouts(monitor->stream, NULL, NULL);
	bufferevent_enable(monitor->stream, EV_READ);
	send_event(monitor, result);
}

void monitors_close(struct monitors *monitors)
{
	for (struct monitor *monitor = LIST_FIRST(&monitors->all), *next; monitor; monitor = next) {
		struct evbuffer *output = bufferevent_get_output(monitor->stream);

		next = LIST_NEXT(monitor, siblings);
		evbuffer_unfreeze(output, true);
		evbuffer_write(output, bufferevent_getfd(monitor->stream));
		monitor_free(monitor);
	}
}

bool monitors_want_frames(const struct monitors *monitors)
{
	const struct monitor *monitor;

	LIST_FOREACH(monitor, &monitors->all, siblings)
		if (monitor->frames)
			return true;
	return false;
}

/* `at_ns` is on the boot clock. */
static json_t *event_json(const char *kind, uint64_t at_ns)
{
	uint64_t utc_us = (utc_ns() - boot_ns() + at_ns) / 1000;

	return json_pack("{ss sf}", "event", kind, "time", (double)utc_us / 1e6);
}

static void tell_losses(struct monitor *monitor)
{
	json_auto_t *event = event_json("lost", boot_ns());

	json_object_set_new(event, "samples", json_integer((json_int_t)monitor->lost_drops));
	json_object_set_new(event, "bans", json_integer((json_int_t)monitor->lost_bans));
	send_event(monitor, event);
	monitor->lost_drops = monitor->lost_bans = 0;
}

void monitors_tick(struct monitors *monitors, double seconds)
{
	struct monitor *monitor;

	LIST_FOREACH(monitor, &monitors->all, siblings) {
		monitor->allowance =
			MIN(monitor->allowance + monitor->rate * seconds, monitor->rate);
		if ((monitor->lost_drops || monitor->lost_bans) &&
		    backlog_bytes(monitor) < DROPS_BACKLOG_BYTES / 2)
			tell_losses(monitor);
	}
}

static json_t *ends_json(const struct event_record *event)
{
	const struct tuple *tuple = &event->tuple;
	struct prefix source = {tuple->source, tuple->family, family_bits(tuple->family)};
	struct prefix destination = {tuple->destination, source.family, source.length};
	AUTO_FREE char *proto = proto_name(tuple->proto);
	bool has_ports = event->packet_flags & PACKET_HAS_PORTS;

	return json_pack("{ss ss so* ss so*}", "proto", proto, "source",
			 prefix_format(&source).text, "source_port",
			 has_ports ? json_integer(tuple->source_port) : NULL, "destination",
			 prefix_format(&destination).text, "port",
			 has_ports ? json_integer(tuple->port) : NULL);
}

static json_t *drop_json(const struct datapath *datapath, const struct sample_record *sample)
{
	const char *cause = events_cause(datapath, sample->event.rule, sample->other);
	json_t *event = event_json("drop", sample->now_ns);

	json_object_update_new(event, json_pack("{ss ss? ss sI}", "cause",
						sample->other ? cause : "limited", "rule",
						sample->other ? NULL : cause, "direction",
						sample->direction == INBOUND ? "in" : "out",
						"length", (json_int_t)sample->bytes));
	if (sample_is_ip(sample))
		json_object_update_new(event, ends_json(&sample->event));
	return event;
}

void monitors_drop(struct monitors *monitors, const struct datapath *datapath,
		   const struct sample_record *sample)
{
	json_auto_t *event = NULL;
	struct monitor *monitor;

	LIST_FOREACH(monitor, &monitors->all, siblings) {
		if (monitor->allowance < 1 || (monitor->frames && !sample->captured))
			continue;
		monitor->allowance--;
		if (monitor->lost_drops || backlog_bytes(monitor) >= DROPS_BACKLOG_BYTES) {
			monitor->lost_drops++;
			continue;
		}
		event = event ? event : drop_json(datapath, sample);
		if (monitor->frames)
			json_object_set_new(event, "frame", sample_frame_json(sample));
		send_event(monitor, event);
		json_object_del(event, "frame");
	}
}

static json_t *ban_json(const struct prefix *prefix, const char *rule, uint64_t until_ns)
{
	uint64_t now_ns = boot_ns();
	json_t *event = event_json("ban", now_ns);

	json_object_update_new(event,
			       json_pack("{ss ss ss? so}", "prefix", prefix_format(prefix).text,
					 "kind", rule ? "automatic" : "manual", "rule", rule,
					 "expires_in", report_seconds_left(until_ns, now_ns)));
	return event;
}

void monitors_ban(struct monitors *monitors, const struct prefix *prefix, const char *rule,
		  uint64_t until_ns)
{
	json_auto_t *event = NULL;
	struct monitor *monitor;

	LIST_FOREACH(monitor, &monitors->all, siblings) {
		if (backlog_bytes(monitor) >= BANS_BACKLOG_BYTES) {
			monitor->lost_bans++;
			continue;
		}
		event = event ? event : ban_json(prefix, rule, until_ns);
		send_event(monitor, event);
	}
}

void monitors_incident(struct monitors *monitors, json_t *incident)
{
	json_auto_t *event = event_json("incident", boot_ns());
	struct monitor *monitor;

	json_object_set(event, "incident", incident);
	LIST_FOREACH(monitor, &monitors->all, siblings)
		if (backlog_bytes(monitor) < BANS_BACKLOG_BYTES)
			send_event(monitor, event);
}

void monitors_missed_bans(struct monitors *monitors, uint64_t count)
{
	struct monitor *monitor;

	LIST_FOREACH(monitor, &monitors->all, siblings)
		monitor->lost_bans += count;
}
