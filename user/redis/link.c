#include "redis/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include <event2/buffer.h>

#include "base/timer.h"
#include "policy/text.h"
#include "redis/secret.h"

/* Waiting is counted in ticks, so that a stall of our own is not blamed on the server. */
#define TICK_MS 50

struct awaited {
	redis_link_handler *handler;
	void *context;
	uint64_t since_tick;
};

struct redis_link {
	struct redis_link_plan plan;
	struct redis_dial *dial;
	struct bufferevent *stream;
	struct evbuffer *held;	  /* commands that wait for the login */
	struct evbuffer *awaited; /* a queue of struct awaited */
	bool awaits_auth, awaits_select;

	redisReader *reader;
	size_t reply_bytes;

	struct event *timer;
	uint64_t tick;
	bool reading, closed;
};

bool redis_reply_is(const redisReply *reply, const char *code)
{
	return reply->type == REDIS_REPLY_ERROR && strcspn(reply->str, " ") == strlen(code) &&
	       !strncmp(reply->str, code, strlen(code));
}

struct error redis_reply_failure(const redisReply *reply)
{
	struct error err;

	if (redis_reply_is(reply, "NOAUTH"))
		error_set(&err, 0, "it needs a password, and the policy names none for it");
	else
		error_set(&err, 0, "%s", text_show(reply->str).text);
	return err;
}

const redisReply *redis_reply_item(const redisReply *array, size_t index, int type)
{
	if (!array || array->type != REDIS_REPLY_ARRAY || index >= array->elements)
		return NULL;
	return array->element[index]->type == type ? array->element[index] : NULL;
}

static void put_command(struct evbuffer *out, const char **words, size_t count)
{
	char *text;
	long long size = redisFormatCommandArgv(&text, (int)count, words, NULL);

	if (size < 0 || evbuffer_add(out, text, (size_t)size))
		abort(); /* out of memory */
	redisFreeCommand(text);
}

static bool is_logged_in(const struct redis_link *link)
{
	return link->stream && !link->awaits_auth && !link->awaits_select;
}

static void keep_ticking(struct redis_link *link)
{
	if (link->stream && !evtimer_pending(link->timer, NULL))
		timer_start(link->timer, TICK_MS);
}

static void release_commands(struct redis_link *link)
{
	if (is_logged_in(link))
		bufferevent_write_buffer(link->stream, link->held);
	keep_ticking(link);
}

void redis_link_send(struct redis_link *link, const char **words, size_t count,
		     redis_link_handler *handler, void *context)
{
	struct awaited awaited = {handler, context, link->tick};

	evbuffer_add(link->awaited, &awaited, sizeof(awaited));
	put_command(link->held, words, count);
	release_commands(link);
}

static void on_tick(evutil_socket_t fd, short what, void *argument)
{
	struct redis_link *link = argument;
	struct awaited oldest;
	struct error err;

	(void)fd, (void)what;
	if (evbuffer_copyout(link->awaited, &oldest, sizeof(oldest)) <= 0)
		return;
	if (++link->tick - oldest.since_tick < REDIS_TIMEOUT_MS / TICK_MS) {
		keep_ticking(link);
		return;
	}
	error_set(&err, 0, "no reply within %d ms", REDIS_TIMEOUT_MS);
	link->plan.broken(link->plan.context, err.text);
}

/* The error never quotes the server, since "unknown command" would repeat the password. */
static int check_auth(const redisReply *reply, struct error *err)
{
	if (reply->type != REDIS_REPLY_ERROR)
		return 0;
	if (redis_reply_is(reply, "WRONGPASS") || strstr(reply->str, "invalid password"))
		return error_set(err, -EACCES, "it refused the password, or the user is disabled");
	if (strstr(reply->str, "without any password"))
		return error_set(err, -EACCES, "it has no password, and the policy names one");
	if (strstr(reply->str, "max number of clients"))
		return error_set(err, -EBUSY, "it has reached its maxclients");
	return error_set(err, -EACCES, "it refused the login");
}

static int take_reply(struct redis_link *link, const redisReply *reply, struct error *err)
{
	struct awaited awaited;

	if (link->awaits_auth) {
		if (check_auth(reply, err))
			return -EACCES;
		link->awaits_auth = false;
		release_commands(link);
	} else if (link->awaits_select) {
		if (reply->type == REDIS_REPLY_ERROR)
			return error_set(err, -EINVAL, "cannot select database %u: %s",
					 link->plan.database, redis_reply_failure(reply).text);
		link->awaits_select = false;
		release_commands(link);
	} else if (evbuffer_remove(link->awaited, &awaited, sizeof(awaited)) <= 0) {
		return error_set(err, -EPROTO, "it sent a reply that nothing asked for");
	} else if (awaited.handler) {
		awaited.handler(awaited.context, reply);
	}
	return 0;
}

static int take_replies(struct redis_link *link, struct error *err)
{
	while (!link->closed) {
		void *reply = NULL;
		int result;

		if (redisReaderGetReply(link->reader, &reply) != REDIS_OK)
			return error_set(err, -EPROTO, "its reply is not Redis's, or too large: %s",
					 text_show(link->reader->errstr).text);
		if (!reply)
			break;
		link->reply_bytes = 0;
		result = take_reply(link, reply, err);
		freeReplyObject(reply);
		if (result)
			return result;
	}
	if (link->reply_bytes > REDIS_MAX_REPLY_BYTES)
		return error_set(err, -EMSGSIZE, "its reply is larger than the limit of %u MiB",
				 REDIS_MAX_REPLY_BYTES >> 20);
	return 0;
}

static void on_readable(struct bufferevent *stream, void *argument)
{
	struct evbuffer *input = bufferevent_get_input(stream);
	size_t size = evbuffer_get_length(input);
	struct redis_link *link = argument;
	struct error err;
	int result;

	redisReaderFeed(link->reader, (const char *)evbuffer_pullup(input, -1), size);
	evbuffer_drain(input, size);
	link->reply_bytes += size;
	link->reading = true;
	result = take_replies(link, &err);
	link->reading = false;
	if (link->closed)
		free(link);
	else if (result)
		link->plan.broken(link->plan.context, err.text);
}

static void on_event(struct bufferevent *stream, short what, void *argument)
{
	struct error err = redis_stream_failure(stream, what);
	struct redis_link *link = argument;

	link->plan.broken(link->plan.context, err.text);
}

static int log_in(struct redis_link *link, struct error *err)
{
	struct evbuffer *out = bufferevent_get_output(link->stream);
	AUTO_FREE char *database = memory_format("%u", link->plan.database);
	CLEANUP(redis_secret_wipe) struct redis_secret secret;
	const char *user = link->plan.login->user;

	if (redis_secret_read(link->plan.login, &secret, err))
		return -EINVAL;
	link->awaits_auth = user || secret.text[0];
	link->awaits_select = link->plan.database;
	if (user)
		put_command(out, (const char *[]){"AUTH", user, secret.text}, 3);
	else if (link->awaits_auth)
		put_command(out, (const char *[]){"AUTH", secret.text}, 2);
	if (link->awaits_select)
		put_command(out, (const char *[]){"SELECT", database}, 2);
	return 0;
}

static void on_dialled(void *context, struct bufferevent *stream, const char *failure)
{
	struct redis_link *link = context;
	struct error err;

	link->stream = stream;
	if (!stream || log_in(link, &err)) {
		link->plan.broken(link->plan.context, stream ? err.text : failure);
		return;
	}
	bufferevent_setcb(stream, on_readable, NULL, on_event, link);
	bufferevent_enable(stream, EV_READ | EV_WRITE);
	release_commands(link);
}

/* hiredis allocates for whatever length an array claims, before any item has come. */
#if HIREDIS_MAJOR
static void bound_arrays(redisReader *reader)
{
	reader->maxelements = REDIS_MAX_REPLY_ITEMS;
}
#else
static void *(*create_any_array)(const redisReadTask *task, int count);

static void *create_bounded_array(const redisReadTask *task, int count)
{
	return count > REDIS_MAX_REPLY_ITEMS ? NULL : create_any_array(task, count);
}

static void bound_arrays(redisReader *reader)
{
	static redisReplyObjectFunctions builders;

	builders = *reader->fn;
	create_any_array = builders.createArray;
	builders.createArray = create_bounded_array;
	reader->fn = &builders;
}
#endif

redisReader *redis_reader_new(void)
{
	redisReader *reader = redisReaderCreate();

	if (!reader)
		abort();
	bound_arrays(reader);
	return reader;
}

struct redis_link *redis_link_open(struct redis_dialer *dialer, const struct redis_link_plan *plan)
{
	struct redis_link *link = memory_zeroed(1, sizeof(*link));

	link->plan = *plan;
	link->held = evbuffer_new();
	link->awaited = evbuffer_new();
	link->reader = redis_reader_new();
	link->timer = evtimer_new(dialer->base, on_tick, link);
	link->dial = redis_dial_start(dialer, &plan->address, on_dialled, link);
	return link;
}

void redis_link_close(struct redis_link *link)
{
	if (!link)
		return;
	redis_dial_free(link->dial);
	event_free(link->timer);
	redisReaderFree(link->reader);
	evbuffer_free(link->awaited);
	evbuffer_free(link->held);
	link->closed = true;
	if (!link->reading)
		free(link);
}
