#include "daemon/summaries/publisher.h"

#include <stdlib.h>

#include "base/timer.h"
#include "fleet/summaries/exchange.h"

#define HEARTBEAT_MS 500

struct publisher {
	const struct fleet *fleet;
	view_reporter *report;
	void *context;
	struct event *timer;
	uint64_t answered[VIEW_COUNT]; /* the last question of each view */
	bool is_stopped;
};

/* After a failure, the question is answered again if it is still open at the next heartbeat. */
static void on_published(void *answered, const redisReply *reply, const char *failure)
{
	(void)failure;
	if (!reply)
		*(uint64_t *)answered = 0;
}

/* However many ask, a view costs this host at most one report for each heartbeat. */
static void on_heartbeat(void *context, const redisReply *reply, const char *failure)
{
	struct publisher *publisher = context;

	(void)failure;
	for (enum view view = 0; reply && !publisher->is_stopped && view < VIEW_COUNT; view++) {
		uint64_t question = exchange_open_question(reply, view);
		AUTO_FREE char *text = NULL;

		if (!question || question == publisher->answered[view])
			continue;
		publisher->answered[view] = question;
		text = summary_write(view, publisher->report(publisher->context, view));
		exchange_publish(fleet_redis(publisher->fleet), view,
				 fleet_host_id(publisher->fleet), question, text, on_published,
				 &publisher->answered[view]);
	}
}

static void on_timer(evutil_socket_t fd, short what, void *data)
{
	struct publisher *publisher = data;
	struct redis *redis = fleet_redis(publisher->fleet);

	(void)fd, (void)what;
	if (redis && redis_health(redis).up)
		exchange_heartbeat(redis, fleet_host_id(publisher->fleet),
				   fleet_host_name(publisher->fleet), on_heartbeat, publisher);
	timer_start(publisher->timer, HEARTBEAT_MS);
}

struct publisher *publisher_open(struct event_base *base, const struct fleet *fleet,
				 view_reporter *report, void *context)
{
	struct publisher *publisher = memory_zeroed(1, sizeof(*publisher));

	*publisher = (struct publisher){.fleet = fleet,
					.report = report,
					.context = context,
					.timer = evtimer_new(base, on_timer, publisher)};
	timer_start(publisher->timer, 0);
	return publisher;
}

void publisher_stop(struct publisher *publisher)
{
	if (!publisher)
		return;
	publisher->is_stopped = true;
	event_del(publisher->timer);
}

void publisher_free(struct publisher *publisher)
{
	if (publisher)
		event_free(publisher->timer);
	free(publisher);
}
