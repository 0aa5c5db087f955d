/* Requests to run a script, from redis_run() to their callback. */
#include <stdlib.h>
#include <string.h>

#include <openssl/sha.h>

#include "base/clock.h"
#include "base/timer.h"
#include "redis/private.h"

#define QUEUE_MAX	4096
#define QUEUE_MAX_BYTES (16u << 20)
#define PUMP_EVERY_MS	25
#define HEAD_WORDS	2 /* EVAL and the source, or EVALSHA and its digest */

struct redis_request {
	TAILQ_ENTRY(redis_request) queue;
	struct redis *redis;
	const struct redis_script *script;
	string_list words; /* the command's words after the first HEAD_WORDS */
	size_t bytes;
	redis_callback *callback;
	void *context;

	uint64_t start_ns;
	uint64_t not_before_ns;
	struct redis_link *link; /* NULL while it waits */
	bool with_source;
	char *failure; /* set once it has failed, until the callback is told */
};

static void request_free(struct redis_request *request)
{
	struct redis *redis = request->redis;

	TAILQ_REMOVE(&redis->requests, request, queue);
	redis->request_count--;
	redis->request_bytes -= request->bytes;
	strings_free(&request->words);
	free(request->failure);
	free(request);
}

/* The callback may close the connection, so nothing may follow this. */
static void finish(struct redis_request *request, const redisReply *reply)
{
	AUTO_FREE char *failure = TAKE(request->failure);
	redis_callback *callback = request->callback;
	void *context = request->context;

	request->redis->total_errors += !reply;
	request_free(request);
	callback(context, reply, failure);
}

static void fail(struct redis_request *request, const char *failure)
{
	request->link = NULL;
	request->failure = memory_format("%s", failure);
	redis_requests_wake(request->redis);
}

/*
 * Whether a queued request has timed out. If it could have been sent, the delay was the
 * controller's own, and does not count.
 */
static bool is_late(const struct redis_request *request)
{
	return (!request->redis->ready || request->not_before_ns) &&
	       boot_ns() - request->start_ns > REDIS_TIMEOUT_MS * NS_PER_MS;
}

static void on_reply(void *context, const redisReply *reply);

static void send_on(struct redis_request *request, struct redis_link *link)
{
	size_t count = HEAD_WORDS + request->words.count;
	AUTO_FREE const char **words = memory_zeroed(count, sizeof(*words));
	const char *source = request->script->source;
	unsigned char digest[SHA_DIGEST_LENGTH];
	char hex[2 * SHA_DIGEST_LENGTH + 1];

	SHA1((const unsigned char *)source, strlen(source), digest);
	for (size_t i = 0; i < sizeof(digest); i++)
		snprintf(hex + 2 * i, 3, "%02x", digest[i]);
	words[0] = request->with_source ? "EVAL" : "EVALSHA";
	words[1] = request->with_source ? source : hex;
	memcpy(words + HEAD_WORDS, request->words.items, request->words.count * sizeof(*words));
	if (link == request->redis->detour)
		redis_link_say(link, NULL, NULL, "ASKING");
	request->link = link;
	redis_link_send(link, words, count, on_reply, request);
}

static void on_detour_broken(void *context, const char *failure)
{
	struct redis *redis = context;

	redis_requests_drop(redis, &redis->detour, failure, false);
}

static bool follow_ask(struct redis_request *request, const redisReply *reply)
{
	struct redis *redis = request->redis;
	struct redis_address target;

	if (request->link != redis->link || !redis_reply_is(reply, "ASK") ||
	    !redis_redirect_parse(reply->str, &redis->address, &target))
		return false;
	if (!redis->detour || !redis_address_equal(&target, &redis->detour_address)) {
		on_detour_broken(redis, "the slot is moving elsewhere");
		redis->detour_address = target;
		redis->detour = redis->master->connect(redis, &target, on_detour_broken);
	}
	send_on(request, redis->detour);
	return true;
}

static void on_error(struct redis_request *request, const redisReply *reply)
{
	struct redis *redis = request->redis;

	if ((request->link == redis->link && redis->master->handle_error(redis, reply)) ||
	    follow_ask(request, reply))
		return;
	if (redis_reply_is(reply, "NOSCRIPT") && !request->with_source) {
		request->with_source = true;
		send_on(request, request->link);
	} else if (redis_reply_is(reply, "TRYAGAIN") || redis_reply_is(reply, "MOVED")) {
		/* The keys are on two nodes for the moment. */
		request->link = NULL;
		request->not_before_ns = boot_ns() + PUMP_EVERY_MS * NS_PER_MS;
		redis_requests_wake(redis);
	} else {
		fail(request, redis_reply_failure(reply).text);
	}
}

static void on_reply(void *context, const redisReply *reply)
{
	struct redis_request *request = context;
	struct redis *redis = request->redis;
	uint64_t took_ns = boot_ns() - request->start_ns;

	if (reply->type == REDIS_REPLY_ERROR) {
		on_error(request, reply);
		return;
	}
	redis->latency_ns = redis->latency_ns ? (7 * redis->latency_ns + took_ns) / 8 : took_ns;
	redis->master->served(redis);
	finish(request, reply);
}

static void advance(struct redis_request *request)
{
	struct redis *redis = request->redis;

	if (redis->state == REDIS_DOWN)
		fail(request, redis->failure.text);
	else if (is_late(request))
		fail(request, request->not_before_ns ? "the Cluster is moving the fleet's slot"
						     : "not connected yet");
	else if (redis->ready && boot_ns() >= request->not_before_ns)
		send_on(request, redis->link);
	else if (!evtimer_pending(redis->pump, NULL))
		timer_start(redis->pump, PUMP_EVERY_MS);
}

/* Each run makes at most one callback, as its last step, since that may close the connection. */
static void on_pump(evutil_socket_t fd, short what, void *argument)
{
	struct redis *redis = argument;
	const struct redis_hooks *hooks = &redis->dialer.hooks;
	struct redis_request *request;

	(void)fd, (void)what;
	if (redis->announced != redis->state) {
		redis->announced = redis->state;
		redis_requests_wake(redis);
		if (hooks->changed)
			hooks->changed(hooks->context, redis->state == REDIS_UP);
		return;
	}
	for (request = TAILQ_FIRST(&redis->requests); request;
	     request = TAILQ_NEXT(request, queue)) {
		if (!request->link && !request->failure)
			advance(request);
		if (request->failure) {
			redis_requests_wake(redis);
			finish(request, NULL);
			return;
		}
	}
}

static void add_word(struct redis_request *request, char *word)
{
	*vector_add(&request->words) = word;
	request->bytes += strlen(word);
}

void redis_run(struct redis *redis, const struct redis_script *script, const string_list *keys,
	       const string_list *arguments, redis_callback *callback, void *context)
{
	struct redis_request *request = memory_zeroed(1, sizeof(*request));

	*request = (struct redis_request){
		.redis = redis,
		.script = script,
		.callback = callback,
		.context = context,
		.start_ns = boot_ns(),
	};
	add_word(request, memory_format("%zu", keys->count));
	for (size_t i = 0; i < keys->count; i++)
		add_word(request,
			 memory_format("{%s}:%s", redis->dialer.settings->prefix, keys->items[i]));
	for (size_t i = 0; i < arguments->count; i++)
		add_word(request, memory_format("%s", arguments->items[i]));
	TAILQ_INSERT_TAIL(&redis->requests, request, queue);
	redis->total_requests++;
	redis->request_bytes += request->bytes;
	if (++redis->request_count > QUEUE_MAX || redis->request_bytes > QUEUE_MAX_BYTES)
		fail(request, "too many requests are waiting for Redis");
	redis_requests_wake(redis);
}

void redis_requests_wake(struct redis *redis)
{
	/* As a timer, so that a caller who retries from its callback cannot starve the loop. */
	timer_start(redis->pump, 0);
}

void redis_requests_drop(struct redis *redis, struct redis_link **link, const char *failure,
			 bool resend)
{
	struct redis_request *request;

	if (!*link)
		return;
	for (request = TAILQ_FIRST(&redis->requests); request;
	     request = TAILQ_NEXT(request, queue)) {
		if (request->link != *link)
			continue;
		request->link = NULL;
		if (!resend)
			fail(request, failure);
	}
	redis_link_close(TAKE(*link));
	redis_requests_wake(redis);
}

void redis_requests_init(struct redis *redis, const struct master_ops *master)
{
	redis->master = master;
	TAILQ_INIT(&redis->requests);
	redis->pump = evtimer_new(redis->dialer.base, on_pump, redis);
}

void redis_requests_free(struct redis *redis)
{
	struct redis_request *request = TAILQ_FIRST(&redis->requests), *next;

	for (; request; request = next) {
		next = TAILQ_NEXT(request, queue);
		request_free(request);
	}
	redis_link_close(redis->detour);
	event_free(redis->pump);
}
