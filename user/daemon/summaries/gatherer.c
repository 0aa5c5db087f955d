#include "daemon/summaries/gatherer.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/timer.h"
#include "daemon/summaries/host_rows.h"

#define PATIENCE_NS (2 * NS_PER_SECOND) /* for the hosts to answer */
#define POLL_MS	    100
#define GIVE_UP_MS                                                                                 \
	(4 * (uint64_t)REDIS_TIMEOUT_MS) /* a connection that is replaced never answers */
#define MAX_WAITING 256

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

/* Gives those who are served the result or, if that is NULL, the error. Takes the reference. */
static void finish(struct gathering *in, json_t *result, const struct error *err)
{
	for (; in->served; in->served--) {
		if (result)
			client_answer(in->clients.items[0], json_incref(result));
		else
			client_fail(in->clients.items[0], err);
		vector_remove(&in->clients, in->clients.items);
	}
	json_decref(result);
	question_round_free(&in->round);
	in->awaits_reply = false;
	event_del(in->timer);
	if (in->clients.count)
		timer_start(in->timer, 0);
}

static void fail(struct gathering *in, const char *cause)
{
	struct error err;

	error_set(&err, -EIO, "cannot ask the fleet: %s; without --fleet, this host answers alone",
		  cause);
	finish(in, NULL, &err);
}

static void on_reply(void *context, const redisReply *reply, const char *failure)
{
	struct gathering *in = context;
	struct error err;

	if (!in->awaits_reply)
		return;
	in->awaits_reply = false;
	if (!reply)
		fail(in, failure);
	else if (in->round.question ? exchange_take_summaries(reply, &in->round, &err)
				    : exchange_take_hosts(reply, &in->round, &err))
		fail(in, err.text);
	else
		timer_start(in->timer, 0);
}

static void await_reply(struct gathering *in)
{
	in->awaits_reply = true;
	timer_start(in->timer, GIVE_UP_MS);
}

static void ask(struct gathering *in, struct redis *redis)
{
	in->deadline_ns = boot_ns() + PATIENCE_NS;
	in->next_host = 0;
	in->is_last_pass = false;
	exchange_ask(redis, in->view, on_reply, in);
	await_reply(in);
}

static bool is_any_awaited(const struct question_round *round)
{
	for (size_t i = 0; i < round->hosts.count; i++)
		if (!round->hosts.items[i].answered && host_is_alive(&round->hosts.items[i]))
			return true;
	return false;
}

static void fetch_more(struct gathering *in, struct redis *redis)
{
	CLEANUP(strings_free) string_list ids = {0};
	const struct question_round *round = &in->round;

	for (; in->next_host < round->hosts.count && ids.count < EXCHANGE_MAX_FETCH;
	     in->next_host++)
		if (!round->hosts.items[in->next_host].answered)
			lines_add(&ids, "%s", round->hosts.items[in->next_host].id);
	if (ids.count) {
		exchange_fetch(redis, in->view, &ids, in->is_last_pass ? 1 : round->question,
			       on_reply, in);
		await_reply(in);
	} else if (in->is_last_pass) {
		finish(in, host_rows(round), NULL);
	} else {
		in->next_host = 0;
		in->is_last_pass = !is_any_awaited(round) || boot_ns() >= in->deadline_ns;
		timer_start(in->timer, in->is_last_pass ? 0 : POLL_MS);
	}
}

static void on_timer(evutil_socket_t fd, short what, void *data)
{
	struct gathering *in = data;
	struct redis *redis = fleet_redis(in->fleet);

	(void)fd, (void)what;
	if (!in->served)
		in->served = in->clients.count;
	if (in->awaits_reply)
		fail(in, "Redis does not answer");
	else if (!redis)
		fail(in, "the settings of Redis cannot be used");
	else if (!in->round.question)
		ask(in, redis);
	else
		fetch_more(in, redis);
}

struct gatherer *gatherer_open(struct event_base *base, const struct fleet *fleet)
{
	struct gatherer *gatherer = memory_zeroed(1, sizeof(*gatherer));

	for (enum view view = 0; view < VIEW_COUNT; view++) {
		struct gathering *in = &gatherer->views[view];

		*in = (struct gathering){
			.fleet = fleet, .view = view, .timer = evtimer_new(base, on_timer, in)};
	}
	return gatherer;
}

void gatherer_ask(struct gatherer *gatherer, enum view view, struct client *client)
{
	struct gathering *in = &gatherer->views[view];
	struct error err;

	if (!fleet_host_name(in->fleet)) {
		error_set(&err, -EINVAL, "--fleet needs `redis` in the policy");
		client_fail(client, &err);
	} else if (in->clients.count >= MAX_WAITING) {
		error_set(&err, -EBUSY, "too many commands are waiting for the fleet; try again");
		client_fail(client, &err);
	} else {
		*vector_add(&in->clients) = client;
		if (!in->served)
			timer_start(in->timer, 0);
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
