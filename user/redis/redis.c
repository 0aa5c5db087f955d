/*
 * Finds the Redis master, directly or through Sentinel or Cluster, and reconnects after a failure.
 */
#include "redis/redis.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "redis/private.h"
#include "redis/secret.h"

#define REDIRECTS_MAX  5
#define LOGGED_MAX     32
#define LEARN_EVERY_NS (30 * NS_PER_SECOND)

static void log_once(struct redis *redis, const char *failure)
{
	if (redis->logged.count == LOGGED_MAX || strings_have(&redis->logged, failure))
		return;
	lines_add(&redis->logged, "%s", failure);
	log_line("Redis: %s", failure);
}

static void go_down(struct redis *redis, const char *failure)
{
	error_set(&redis->failure, 0, "%s", failure);
	redis->state = REDIS_DOWN;
	redis_requests_wake(redis);
}

static void hang_up(struct redis *redis, const char *failure, bool resend)
{
	redis->ready = false;
	redis_requests_drop(redis, &redis->link, failure, resend);
}

static void on_broken(void *context, const char *failure)
{
	struct redis *redis = context;
	struct error err;

	error_set(&err, 0, "%s: %s", redis->server.text, failure);
	log_once(redis, err.text);
	go_down(redis, failure);
	hang_up(redis, failure, false);
	redis_requests_drop(redis, &redis->detour, failure, false);
	redis->redirects = 0;
	timer_start(redis->retry, redis_backoff_ms(redis->failures++ / MAX(redis->nodes.count, 1)));
	if (redis->sentinel)
		redis_sentinel_rotate(redis->sentinel);
}

static void on_slots(void *context, const redisReply *reply)
{
	struct redis *redis = context;

	if (reply->type != REDIS_REPLY_ARRAY)
		return;
	redis_nodes_learn(&redis->nodes, reply, &redis->address);
	redis->learnt_ns = boot_ns();
}

static void learn_nodes(struct redis *redis)
{
	redis->learnt_ns = 0;
	redis_link_say(redis->link, on_slots, redis, "CLUSTER", "SLOTS");
}

static bool handle_master_error(struct redis *redis, const redisReply *reply);

static void redis_served(struct redis *redis)
{
	redis->failures = redis->redirects = 0;
	if (redis->ready && redis->learnt_ns && boot_ns() - redis->learnt_ns > LEARN_EVERY_NS)
		learn_nodes(redis);
}

static void on_role(void *context, const redisReply *reply)
{
	const redisReply *role = redis_reply_item(reply, 0, REDIS_REPLY_STRING);

	if (reply->type == REDIS_REPLY_ERROR)
		on_broken(context, redis_reply_failure(reply).text);
	else if (!role || strcmp(role->str, "master") != 0)
		on_broken(context, "Sentinel names it, but it is not a master");
}

static void on_probe(void *context, const redisReply *reply)
{
	struct redis *redis = context;

	if (handle_master_error(redis, reply))
		return;
	if (reply->type == REDIS_REPLY_ERROR && !redis_reply_is(reply, "ASK")) {
		on_broken(redis, redis_reply_failure(reply).text);
		return;
	}
	if (redis->state != REDIS_UP || redis->sentinel || redis->redirects)
		log_line("Redis: connected to %s", redis->server.text);
	strings_free(&redis->logged);
	redis->failure.text[0] = '\0';
	redis->state = REDIS_UP;
	redis->ready = true;
	if (!redis->sentinel)
		learn_nodes(redis);
	redis_requests_wake(redis);
}

static struct redis_link *redis_connect(struct redis *redis, const struct redis_address *address,
					redis_link_broken *broken)
{
	const struct redis_settings *settings = redis->dialer.settings;
	struct redis_link_plan plan = {*address, &settings->login, settings->database, broken,
				       redis};

	return redis_link_open(&redis->dialer, &plan);
}

/*
 * Connects, and probes with a DEL of a key that never exists. That changes nothing, but only the
 * master of the fleet's slot accepts it.
 */
static void try_server(struct redis *redis, struct redis_address address)
{
	AUTO_FREE char *key = memory_format("{%s}:probe", redis->dialer.settings->prefix);

	evtimer_del(redis->retry);
	redis->address = address;
	redis->server = redis_address_format(&address);
	redis->link = redis_connect(redis, &address, on_broken);
	if (redis->sentinel)
		redis_link_say(redis->link, on_role, redis, "ROLE");
	redis_link_say(redis->link, on_probe, redis, "DEL", key);
}

static void on_retry(evutil_socket_t fd, short what, void *argument)
{
	struct redis *redis = argument;

	(void)fd, (void)what;
	try_server(redis, redis->sentinel ? redis->address : redis_nodes_next(&redis->nodes));
}

static void follow_move(struct redis *redis, const redisReply *reply)
{
	struct redis_address owner;

	if (++redis->redirects > REDIRECTS_MAX) {
		on_broken(redis, "the Cluster's nodes disagree about who has the slot");
	} else if (redis_redirect_parse(reply->str, &redis->address, &owner)) {
		hang_up(redis, "the slot has moved", true);
		try_server(redis, owner);
	} else {
		on_broken(redis, redis_reply_failure(reply).text);
	}
}

static bool handle_master_error(struct redis *redis, const redisReply *reply)
{
	static const char *const unfit[] = {"READONLY", "LOADING", "MASTERDOWN", "CLUSTERDOWN",
					    "NOAUTH"};
	/* Before Redis 7, a script wraps the error of its command in its own. */
	bool is_unfit = redis_reply_is(reply, "ERR") && strstr(reply->str, " -READONLY ");

	if (redis_reply_is(reply, "MOVED")) {
		follow_move(redis, reply);
		return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(unfit); i++)
		is_unfit |= redis_reply_is(reply, unfit[i]);
	if (is_unfit)
		on_broken(redis, redis_reply_failure(reply).text);
	return is_unfit;
}

static void on_sentinel(void *context, const struct redis_address *master, const char *failure)
{
	struct redis *redis = context;

	if (!master) {
		log_once(redis, failure);
		if (!redis->address.host[0] &&
		    ++redis->failures >= redis->dialer.settings->sentinels.count)
			go_down(redis, failure);
	} else if (!redis_address_equal(master, &redis->address)) {
		hang_up(redis, "Sentinel has named another master", false);
		redis->failures = 0;
		try_server(redis, *master);
	}
}

static int check_files(struct redis_dialer *dialer, struct error *err)
{
	const struct redis_settings *settings = dialer->settings;
	CLEANUP(redis_secret_wipe) struct redis_secret secret;

	if (redis_secret_read(&settings->login, &secret, err) ||
	    redis_secret_read(&settings->sentinel_login, &secret, err))
		return -EINVAL;
	return redis_settings_use_tls(settings) ? redis_tls_load(&dialer->tls, settings, err) : 0;
}

static const struct master_ops master_ops = {redis_connect, handle_master_error, redis_served};

int redis_open(struct event_base *base, const struct redis_settings *settings,
	       struct redis_hooks hooks, struct redis **opened, struct error *err)
{
	struct redis *redis = memory_zeroed(1, sizeof(*redis));

	redis->dialer = (struct redis_dialer){
		.base = base, .settings = redis_settings_copy(settings), .hooks = hooks};
	redis->retry = evtimer_new(base, on_retry, redis);
	redis_requests_init(redis, &master_ops);
	if (check_files(&redis->dialer, err)) {
		redis_close(redis);
		return -EINVAL;
	}
	if (settings->sentinels.count) {
		snprintf(redis->server.text, sizeof(redis->server.text), "Sentinel's master %s",
			 settings->master);
		redis->sentinel = redis_sentinel_open(&redis->dialer, on_sentinel, redis);
	} else {
		redis_nodes_seed(&redis->nodes, settings);
		redis->server = redis_address_format(&redis->nodes.items[0]);
		timer_start(redis->retry, 0);
	}
	error_set(&redis->failure, 0, "not connected yet");
	*opened = redis;
	return 0;
}

void redis_close(struct redis *redis)
{
	if (!redis)
		return;
	redis_sentinel_close(redis->sentinel);
	redis_link_close(redis->link);
	redis_requests_free(redis);
	event_free(redis->retry);
	strings_free(&redis->logged);
	redis_tls_free(&redis->dialer.tls);
	redis_settings_free(redis->dialer.settings);
	free(redis);
}

struct redis_health redis_health(const struct redis *redis)
{
	return (struct redis_health){
		.up = redis->state == REDIS_UP,
		.server = redis->server.text,
		.failure = redis->failure.text,
		.latency_ns = redis->latency_ns,
		.requests = redis->total_requests,
		.errors = redis->total_errors,
	};
}
