#include "daemon/summaries/gatherer.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/timer.h"
#include "daemon/summaries/host_rows.h"

#define PATIENCE_NS (2 * NS_PER_SECOND) /* for the hosts to answer */
#define POLL_MS	    100
#define MAX_WAITING 256

/* For one request to Redis. If its connection is replaced meanwhile, no reply ever comes. */
#define GIVE_UP_MS (4 * (uint64_t)REDIS_TIMEOUT_MS)

/*
 * The question of one view. It makes passes over the hosts, a few to a request, until all have
 * answered or the time is up. A last pass then takes whatever older summaries the rest have.
 */
struct gathering {
	const struct fleet *fleet;
	enum view view;
	struct event *timer;
	VECTOR(struct client *) clients;
	size_t served; /* how many of them came before this question; the rest get the next */
	struct question_round round;
	uint64_t deadline_ns;
	size_t next_host; /* in this pass */
	bool is_last_pass;
	bool awaits_reply;
};

struct gatherer {
	struct gathering views[VIEW_COUNT];
};

/*
 * Gives the clients of this question the result or, if that is NULL, the error. Takes the
 * reference.
 */
static void finish(struct gathering *gathering, json_t *result, const struct error *err)
{
	for (; gathering->served; gathering->served--) {
		if (result)
			client_answer(gathering->clients.items[0], json_incref(result));
		else
			client_fail(gathering->clients.items[0], err);
		vector_remove(&gathering->clients, gathering->clients.items);
	}
	json_decref(result);
	question_round_free(&gathering->round);
	gathering->awaits_reply = false;
	event_del(gathering->timer);
	if (gathering->clients.count)
		timer_start(gathering->timer, 0);
}

static void fail(struct gathering *gathering, const char *cause)
{
	struct error err;

	error_set(&err, -EIO, "cannot ask the fleet: %s; without --fleet, this host answers alone",
		  cause);
	finish(gathering, NULL, &err);
}

static void on_reply(void *context, const redisReply *reply, const char *failure)
{
	struct gathering *gathering = context;
	struct error err;

	if (!gathering->awaits_reply)
		return;
	gathering->awaits_reply = false;
	if (!reply)
		fail(gathering, failure);
	else if (gathering->round.question ? exchange_take_summaries(reply, &gathering->round, &err)
					   : exchange_take_hosts(reply, &gathering->round, &err))
		fail(gathering, err.text);
	else
		timer_start(gathering->timer, 0);
}

static void await_reply(struct gathering *gathering)
{
	gathering->awaits_reply = true;
	timer_start(gathering->timer, GIVE_UP_MS);
}

static void ask(struct gathering *gathering, struct redis *redis)
{
	gathering->deadline_ns = boot_ns() + PATIENCE_NS;
	gathering->next_host = 0;
	gathering->is_last_pass = false;
	exchange_ask(redis, gathering->view, on_reply, gathering);
	await_reply(gathering);
}

static bool is_any_awaited(const struct question_round *round)
{
	for (size_t i = 0; i < round->hosts.count; i++)
		if (!round->hosts.items[i].answered && host_is_alive(&round->hosts.items[i]))
			return true;
	return false;
}

static void fetch_more(struct gathering *gathering, struct redis *redis)
{
	CLEANUP(strings_free) string_list ids = {0};
	const struct question_round *round = &gathering->round;

	for (; gathering->next_host < round->hosts.count && ids.count < EXCHANGE_MAX_FETCH;
	     gathering->next_host++)
		if (!round->hosts.items[gathering->next_host].answered)
			lines_add(&ids, "%s", round->hosts.items[gathering->next_host].id);
	if (ids.count) {
		exchange_fetch(redis, gathering->view, &ids,
			       gathering->is_last_pass ? 1 : round->question, on_reply, gathering);
		await_reply(gathering);
	} else if (gathering->is_last_pass) {
		finish(gathering, host_rows(round), NULL);
	} else {
		gathering->next_host = 0;
		gathering->is_last_pass =
			!is_any_awaited(round) || boot_ns() >= gathering->deadline_ns;
		timer_start(gathering->timer, gathering->is_last_pass ? 0 : POLL_MS);
	}
}

static void on_timer(evutil_socket_t fd, short what, void *data)
{
	struct gathering *gathering = data;
	struct redis *redis = fleet_redis(gathering->fleet);

	(void)fd, (void)what;
	if (!gathering->served)
		gathering->served = gathering->clients.count;
	if (gathering->awaits_reply)
		fail(gathering, "Redis does not answer");
	else if (!redis)
		fail(gathering, "the settings of Redis cannot be used");
	else if (!gathering->round.question)
		ask(gathering, redis);
	else
		fetch_more(gathering, redis);
}

struct gatherer *gatherer_open(struct event_base *base, const struct fleet *fleet)
{
	struct gatherer *gatherer = memory_zeroed(1, sizeof(*gatherer));

	for (enum view view = 0; view < VIEW_COUNT; view++) {
		struct gathering *gathering = &gatherer->views[view];

		*gathering = (struct gathering){.fleet = fleet,
						.view = view,
						.timer = evtimer_new(base, on_timer, gathering)};
	}
	return gatherer;
}

void gatherer_ask(struct gatherer *gatherer, enum view view, struct client *client)
{
	struct gathering *gathering = &gatherer->views[view];
	struct error err;

	if (!fleet_host_name(gathering->fleet)) {
		error_set(&err, -EINVAL, "--fleet needs `redis` in the policy");
		client_fail(client, &err);
	} else if (gathering->clients.count >= MAX_WAITING) {
		error_set(&err, -EBUSY, "too many commands are waiting for the fleet; try again");
		client_fail(client, &err);
	} else {
		*vector_add(&gathering->clients) = client;
		if (!gathering->served)
			timer_start(gathering->timer, 0);
	}
}

void gatherer_stop(struct gatherer *gatherer)
{
	struct error err;

	error_set(&err, -ECANCELED, "the controller is ending");
	for (enum view view = 0; gatherer && view < VIEW_COUNT; view++) {
		gatherer->views[view].served = gatherer->views[view].clients.count;
		finish(&gatherer->views[view], NULL, &err);
	}
}

void gatherer_free(struct gatherer *gatherer)
{
	for (enum view view = 0; gatherer && view < VIEW_COUNT; view++) {
		event_free(gatherer->views[view].timer);
		free(gatherer->views[view].clients.items);
	}
	free(gatherer);
}
