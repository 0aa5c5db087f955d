#include "redis/sentinel.h"

#include <stdlib.h>
#include <sys/param.h>

#include <event2/util.h>

#include "base/timer.h"

#define ASK_EVERY_MS	 250
#define FIRST_BACKOFF_MS 100U
#define LAST_BACKOFF_MS	 2000U

struct redis_sentinel {
	struct redis_dialer *dialer;
	redis_sentinel_callback *callback;
	void *context;
	struct event *timer;
	struct redis_link *link;
	struct redis_address address;
	size_t turn;
	size_t failures;
	bool should_rotate;
};

uint64_t redis_backoff_ms(size_t failures)
{
	uint32_t most_ms = MIN(FIRST_BACKOFF_MS << MIN(failures, 8), LAST_BACKOFF_MS), random;

	evutil_secure_rng_get_bytes(&random, sizeof(random));
	return most_ms - random % (most_ms / 2);
}

static void on_broken(void *context, const char *failure)
{
	struct redis_sentinel *sentinel = context;
	size_t rounds = sentinel->failures++ / sentinel->dialer->settings->sentinels.count;
	struct error err;

	error_set(&err, 0, "Sentinel %s: %s", redis_address_format(&sentinel->address).text,
		  failure);
	redis_link_close(TAKE(sentinel->link));
	timer_start(sentinel->timer, redis_backoff_ms(rounds));
	sentinel->callback(sentinel->context, NULL, err.text);
}

static void on_answer(void *context, const redisReply *reply)
{
	const redisReply *host = redis_reply_item(reply, 0, REDIS_REPLY_STRING);
	const redisReply *port = redis_reply_item(reply, 1, REDIS_REPLY_STRING);
	struct redis_sentinel *sentinel = context;
	struct redis_address master = sentinel->address;
	struct error err;

	if (host && port && redis_address_set(&master, host->str, port->str)) {
		sentinel->failures = 0;
		timer_start(sentinel->timer, ASK_EVERY_MS);
		sentinel->callback(sentinel->context, &master, NULL);
		return;
	}
	if (reply->type == REDIS_REPLY_ERROR)
		err = redis_reply_failure(reply);
	else
		error_set(&err, 0, "it knows no master named \"%s\"",
			  sentinel->dialer->settings->master);
	on_broken(sentinel, err.text);
}

static void open_next(struct redis_sentinel *sentinel)
{
	const struct redis_settings *settings = sentinel->dialer->settings;
	const char *next = settings->sentinels.items[sentinel->turn++ % settings->sentinels.count];
	struct redis_link_plan plan = {
		.login = &settings->sentinel_login, .broken = on_broken, .context = sentinel};
	struct error unused;

	redis_sentinel_parse(next, &plan.address, &unused);
	sentinel->address = plan.address;
	sentinel->should_rotate = false;
	redis_link_close(sentinel->link);
	sentinel->link = redis_link_open(sentinel->dialer, &plan);
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
	struct redis_sentinel *sentinel = argument;

	(void)fd, (void)what;
	if (!sentinel->link || sentinel->should_rotate)
		open_next(sentinel);
	redis_link_say(sentinel->link, on_answer, sentinel, "SENTINEL", "get-master-addr-by-name",
		       sentinel->dialer->settings->master);
}

void redis_sentinel_rotate(struct redis_sentinel *sentinel)
{
	sentinel->should_rotate = sentinel->dialer->settings->sentinels.count > 1;
}

struct redis_sentinel *redis_sentinel_open(struct redis_dialer *dialer,
					   redis_sentinel_callback *callback, void *context)
{
	struct redis_sentinel *sentinel = memory_zeroed(1, sizeof(*sentinel));

	sentinel->dialer = dialer;
	sentinel->callback = callback;
	sentinel->context = context;
	sentinel->timer = evtimer_new(dialer->base, on_timer, sentinel);
	timer_start(sentinel->timer, 0);
	return sentinel;
}

void redis_sentinel_close(struct redis_sentinel *sentinel)
{
	if (!sentinel)
		return;
	redis_link_close(sentinel->link);
	event_free(sentinel->timer);
	free(sentinel);
}
