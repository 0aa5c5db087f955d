#include "daemon/telemetry/watch.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/timer.h"
#include "daemon/incidents/trigger.h"
#include "daemon/telemetry/event_log.h"
#include "daemon/telemetry/monitors.h"
#include "daemon/telemetry/traffic.h"
#include "state/state.h"

#define LINGER_NS     (3 * NS_PER_SECOND)
#define QUIET_TICK_MS 500
#define STEER_NS      (100 * NS_PER_MS)

#define QUIET_COUNT_MS 1000

/* While only incidents want samples, they get one in this many of WATCH_SAMPLES_A_SECOND. */
#define INCIDENT_THINNING 15

/* Samples wake nobody. With their frames, they would fill their half of the ring in 50 ms. */
static const struct timeval poll_interval = {.tv_usec = 20000};

struct watch {
	earned_ban_handler *on_earned_ban;
	void *earned_ban_context;
	struct datapath *datapath;
	struct event *readable;
	struct event *poll;
	struct adaptive *adaptive;
	struct event *detect;
	struct incidents *incidents;
	struct event *count;
	bool is_counting; /* some rule is limiting, so its counters are read often */
	struct event_log record;
	struct monitors monitors;
	struct traffic *traffic; /* NULL while no `top` is open */
	uint64_t top_until_ns;
	bool is_detecting; /* some adaptive rule is refusing packets, or has signatures */

	uint64_t started_ns; /* an older sample is left from another time */
	uint64_t polled_ns;
	uint64_t taken; /* since then */
	uint64_t steered_ns;
	uint64_t picked; /* since then, lost or not */
	double a_jiffy;
	double thinning; /* 1 or INCIDENT_THINNING; 0 while there are no samples */
};

static void on_event(void *context, const struct packet_event *event)
{
	struct watch *watch = context;

	event_log_write(&watch->record, event);
	if (event->kind == EVENT_BANNED && watch->on_earned_ban)
		watch->on_earned_ban(watch->earned_ban_context, &event->remote, event->rule,
				     event->until_ns);
	/* Samples wake nobody, but the first packet that a rule refuses does. */
	if (!watch->is_detecting && adaptive_has_rules(watch->adaptive)) {
		watch->is_detecting = true;
		timer_start(watch->detect, ADAPTIVE_TICK_NS / NS_PER_MS);
	}
	if (!watch->is_counting) {
		watch->is_counting = true;
		timer_start(watch->count, 0);
	}
	if (event->kind == EVENT_BANNED)
		monitors_ban(&watch->monitors, &event->remote, event->rule, event->until_ns);
}

static void on_sample(void *context, const struct sample_record *sample)
{
	struct watch *watch = context;

	if (sample->now_ns < watch->started_ns)
		return;
	watch->taken++;
	incidents_add_sample(watch->incidents, sample);
	if (watch->traffic)
		traffic_add(watch->traffic, sample);
	if (sample->dropped)
		monitors_drop(&watch->monitors, watch->datapath, sample);
}

static void read_events(struct watch *watch)
{
	uint64_t missed = events_read(watch->datapath, on_event, on_sample, watch);

	event_log_missed_bans(missed);
	monitors_missed_bans(&watch->monitors, missed);
}

static void on_readable(evutil_socket_t fd, short what, void *watch)
{
	(void)fd, (void)what;
	read_events(watch);
}

static void on_detect(evutil_socket_t fd, short what, void *data)
{
	struct watch *watch = data;

	(void)fd, (void)what;
	read_events(watch);
	adaptive_tick(watch->adaptive, boot_ns());
	watch->is_detecting = adaptive_is_busy(watch->adaptive, boot_ns());
	if (adaptive_has_rules(watch->adaptive))
		timer_start(watch->detect,
			    watch->is_detecting ? ADAPTIVE_TICK_NS / NS_PER_MS : QUIET_TICK_MS);
}

void watch_follow(struct watch *watch)
{
	adaptive_follow(watch->adaptive);
	timer_start(watch->detect, 0);
	incidents_follow(watch->incidents);
	timer_start(watch->count, 0);
}

/* No core needs more than the whole budget; more would only fill the ring when a flood starts. */
double watch_steer(double a_jiffy, double jiffy_seconds, double samples_a_second)
{
	double factor = MIN(WATCH_SAMPLES_A_SECOND / MAX(samples_a_second, 1), 1.5);

	return MAX(MIN(a_jiffy * factor, WATCH_SAMPLES_A_SECOND * jiffy_seconds), 1);
}

static bool has_viewers(const struct watch *watch)
{
	return watch->traffic || !LIST_EMPTY(&watch->monitors.all);
}

static void renew(struct watch *watch)
{
	double thinning = has_viewers(watch) ? 1 : INCIDENT_THINNING;
	double most = MAX(WATCH_SAMPLES_A_SECOND * events_jiffy_seconds() / thinning, 1);
	uint64_t now_ns = watch->polled_ns;

	if (thinning != watch->thinning) {
		watch->thinning = thinning;
		watch->a_jiffy = most;
	}
	if (now_ns - watch->steered_ns >= STEER_NS) {
		watch->a_jiffy = watch_steer(watch->a_jiffy, events_jiffy_seconds(),
					     thinning * (double)watch->picked /
						     seconds_of(now_ns - watch->steered_ns));
		watch->a_jiffy = MIN(watch->a_jiffy, most);
		watch->steered_ns = now_ns;
		watch->picked = 0;
	}
	events_sample(watch->datapath, now_ns + LINGER_NS, (uint32_t)watch->a_jiffy,
		      monitors_want_frames(&watch->monitors) ||
			      incidents_want_samples(watch->incidents));
}

static void catch_up(struct watch *watch)
{
	uint64_t now_ns, lost;

	read_events(watch);
	now_ns = boot_ns();
	lost = events_samples_lost(watch->datapath);
	if (now_ns > watch->top_until_ns)
		traffic_close(TAKE(watch->traffic));
	if (watch->traffic)
		traffic_advance(watch->traffic, now_ns,
				lost ? (double)watch->taken / (double)(watch->taken + lost) : 1);
	monitors_tick(&watch->monitors, seconds_of(now_ns - watch->polled_ns));
	watch->picked += watch->taken + lost;
	watch->taken = 0;
	watch->polled_ns = now_ns;
}

static void on_poll(evutil_socket_t fd, short what, void *data)
{
	struct watch *watch = data;

	(void)fd, (void)what;
	catch_up(watch);
	if (has_viewers(watch) || incidents_want_samples(watch->incidents)) {
		renew(watch);
		return;
	}
	events_sample(watch->datapath, 0, 0, false);
	event_del(watch->poll);
}

static void wake(struct watch *watch)
{
	if (!evtimer_pending(watch->poll, NULL)) {
		watch->started_ns = watch->polled_ns = watch->steered_ns = boot_ns();
		watch->thinning = 0;
		event_add(watch->poll, &poll_interval);
	}
	catch_up(watch);
}

static void on_count(evutil_socket_t fd, short what, void *data)
{
	struct watch *watch = data;

	(void)fd, (void)what;
	watch->is_counting = incidents_tick(watch->incidents, boot_ns());
	timer_start(watch->count,
		    watch->is_counting ? TRIGGER_TICK_NS / NS_PER_MS : QUIET_COUNT_MS);
	if (incidents_want_samples(watch->incidents) && !evtimer_pending(watch->poll, NULL)) {
		wake(watch);
		renew(watch);
	}
}

struct watch *watch_open(struct event_base *base, struct datapath *datapath,
			 struct adaptive *adaptive, struct incidents *incidents)
{
	struct watch *watch = memory_zeroed(1, sizeof(*watch));

	watch->datapath = datapath;
	watch->poll = event_new(base, -1, EV_PERSIST, on_poll, watch);
	watch->readable =
		event_new(base, events_fd(datapath), EV_READ | EV_PERSIST, on_readable, watch);
	event_add(watch->readable, NULL);
	watch->adaptive = adaptive;
	watch->detect = evtimer_new(base, on_detect, watch);
	timer_start(watch->detect, 0);
	watch->incidents = incidents;
	watch->count = evtimer_new(base, on_count, watch);
	timer_start(watch->count, 0);
	return watch;
}

void watch_close(struct watch *watch)
{
	events_sample(watch->datapath, 0, 0, false);
	read_events(watch);
	monitors_close(&watch->monitors);
	traffic_close(watch->traffic);
	event_free(watch->readable);
	event_free(watch->poll);
	event_free(watch->detect);
	event_free(watch->count);
	free(watch->record.paces.items);
	free(watch);
}

static const char *name_cause(const void *datapath, uint32_t rule, uint8_t other)
{
	return events_cause(datapath, rule, other);
}

json_t *watch_top(struct watch *watch, const json_t *request)
{
	const json_t *since = json_object_get(request, "since_ns");
	struct traffic_query query = {
		.sort = json_string_value(json_object_get(request, "sort")) ?: "pps",
		.name_cause = name_cause,
		.context = watch->datapath,
	};
	json_t *report;

	wake(watch);
	if (!watch->traffic) {
		watch->traffic = traffic_open(watch->polled_ns, arc4random());
	} else if (!since) {
		traffic_turn(watch->traffic);
	}
	watch->top_until_ns = watch->polled_ns + LINGER_NS;
	renew(watch);
	query.since_ns = since ? (uint64_t)json_integer_value(since) : watch->polled_ns;
	report = traffic_report(watch->traffic, &query);
	json_object_set_new(report, "now_ns", json_integer((json_int_t)watch->polled_ns));
	return report;
}

void watch_monitor(struct watch *watch, struct client *client, const json_t *request)
{
	wake(watch);
	monitors_add(&watch->monitors, client, request);
	renew(watch);
}

void watch_incident(struct watch *watch, json_t *incident)
{
	monitors_incident(&watch->monitors, incident);
}

void watch_ban(struct watch *watch, const struct manual_ban *ban)
{
	monitors_ban(&watch->monitors, &ban->prefix, NULL, ban->until_ns);
}

void watch_earned_bans(struct watch *watch, earned_ban_handler *handler, void *context)
{
	watch->on_earned_ban = handler;
	watch->earned_ban_context = context;
}
