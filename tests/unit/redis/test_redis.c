/* The client against a server that says what no healthy Redis would. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include <event2/buffer.h>
#include <event2/listener.h>

#include "redis/cluster.h"
#include "redis/link.h"
#include "redis/secret.h"
#include "unit/support/check.h"

#define SECRET "hunter2"
#define HELLO  ":0\r\n", "-ERR no cluster\r\n"

struct exchange {
	const char *settings;
	const char *replies[6]; /* one for each command; "" hangs up, and NULL stalls */
	size_t padding;		/* bytes after the last */
	const char *outcome;
	bool stalls; /* the client, once connected, between making the request and sending it */
};

struct mock {
	const struct exchange *exchange;
	struct bufferevent *stream;
	redisReader *reader;
	size_t commands;
	char *outcome;
};

static void on_commands(struct bufferevent *stream, void *argument)
{
	struct mock *mock = argument;
	char bytes[4096];
	void *command;

	redisReaderFeed(mock->reader, bytes, bufferevent_read(stream, bytes, sizeof(bytes)));
	while (redisReaderGetReply(mock->reader, &command) == REDIS_OK && command) {
		const char *reply = mock->exchange->replies[mock->commands++];
		AUTO_FREE char *padding = memory_zeroed(mock->exchange->padding, 1);

		freeReplyObject(command);
		if (!reply)
			return;
		if (!*reply)
			shutdown(bufferevent_getfd(stream), SHUT_RDWR);
		bufferevent_write(stream, reply, strlen(reply));
		if (!mock->exchange->replies[mock->commands])
			bufferevent_write(stream, padding, mock->exchange->padding);
	}
}

static void on_accept(struct evconnlistener *listener, evutil_socket_t fd, struct sockaddr *peer,
		      int size, void *argument)
{
	struct mock *mock = argument;

	evconnlistener_disable(listener);
	mock->stream = bufferevent_socket_new(evconnlistener_get_base(listener), fd,
					      BEV_OPT_CLOSE_ON_FREE);
	bufferevent_setcb(mock->stream, on_commands, NULL, NULL, mock);
	bufferevent_enable(mock->stream, EV_READ);
}

static void on_result(void *context, const redisReply *reply, const char *failure)
{
	struct mock *mock = context;

	assert_null(mock->outcome);
	mock->outcome = memory_format("%s", reply ? reply->str : failure);
}

/* The reply to one script, or why there was none. */
static char *outcome_of(const struct exchange *exchange)
{
	static const struct redis_script script = {"return 'done'"};
	char folder[] = "/tmp/weir-test-XXXXXX";
	struct sockaddr_un address = {.sun_family = AF_UNIX};
	AUTO_FREE char *text =
		memory_format("redis: {url: unix://%s/s, %s}", mkdtemp(folder), exchange->settings);
	AUTO_POLICY policy = policy_of(text);
	struct mock mock = {.exchange = exchange, .reader = redisReaderCreate()};
	struct event_base *base = event_base_new();
	struct evconnlistener *listener;
	string_list none = {0};
	struct redis *redis;
	struct error err;

	snprintf(address.sun_path, sizeof(address.sun_path), "%s/s", folder);
	listener = evconnlistener_new_bind(base, on_accept, &mock, LEV_OPT_CLOSE_ON_FREE, 1,
					   (struct sockaddr *)&address, sizeof(address));
	assert_accepted(text, redis_open(base, policy.redis, (struct redis_hooks){0}, &redis, &err),
			&err);
	while (exchange->stalls && !redis_health(redis).up)
		event_base_loop(base, EVLOOP_ONCE);
	redis_run(redis, &script, &none, &none, on_result, &mock);
	if (exchange->stalls)
		usleep((REDIS_TIMEOUT_MS + 10) * 1000);
	assert_null(mock.outcome);
	while (!mock.outcome)
		event_base_loop(base, EVLOOP_ONCE);
	redis_close(redis);
	bufferevent_free(mock.stream);
	evconnlistener_free(listener);
	event_base_free(base);
	redisReaderFree(mock.reader);
	unlink(address.sun_path);
	rmdir(folder);
	return mock.outcome;
}

static void every_request_ends_with_a_reply_or_a_safe_reason(void **state)
{
	static const struct exchange cases[] = {
		{"", {HELLO, "+done\r\n"}, 0, "done"},
		{"", {HELLO, "+done\r\n"}, 0, "done", .stalls = true},
		{"", {HELLO, "-NOSCRIPT\r\n", "+done\r\n"}, 0, "done"},
		{"", {HELLO, "-TRYAGAIN later\r\n", "+done\r\n"}, 0, "done"},
		{"", {HELLO, "-NOSCRIPT a\r\n", "-NOSCRIPT b\r\n"}, 0, "NOSCRIPT b"},
		{"", {HELLO, "-ERR \x1b[2J\r\n"}, 0, "ERR \\x1b[2J"},
		{"", {HELLO, "-MOVED 1 nonsense\r\n"}, 0, "MOVED 1 nonsense"},
		{"", {HELLO, "-CLUSTERDOWN\r\n"}, 0, "CLUSTERDOWN"},
		{"", {HELLO, ""}, 0, "closed the connection"},
		{"", {HELLO, "$9\r\nhalf"}, 0, "no reply within"},
		{"", {HELLO, "*2000000000\r\n"}, 0, "too large"},
		{"", {HELLO, "$99999999\r\n"}, REDIS_MAX_REPLY_BYTES + 1, "larger than the limit"},
		{"", {"HTTP/1.1 400 Bad Request\r\n"}, 0, "not Redis's"},
		{"", {"-LOADING\r\n"}, 0, "LOADING"},
		{"", {":0\r\n:0\r\n:0\r\n"}, 0, "nothing asked for"},
		{"database: 3", {"-ERR out of range\r\n"}, 0, "cannot select database 3"},
		{"password-env: P", {"-ERR unknown command AUTH " SECRET "\r\n"}, 0, "the login"},
	};

	setenv("P", SECRET, 1);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *outcome = outcome_of(&cases[i]);

		if (!strstr(outcome, cases[i].outcome) || strstr(outcome, SECRET))
			fail_msg("wanted \"%s\", got \"%s\"", cases[i].outcome, outcome);
	}
}

static void password_files_are_read_as_people_save_them(void **state)
{
	static const char *const cases[][2] = {
		{"a b ", "a b "},	    {"a\n", "a"},     {"a\r\n\r\n", "a"},
		{"\xef\xbb\xbfp\r\n", "p"}, {"a\nb\n", NULL}, {"\n", NULL},
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		char path[] = "/tmp/weir-test-XXXXXX";
		AUTO_CLOSE int fd = mkstemp(path);
		struct redis_login login = {.password_file = path};
		struct redis_secret secret;
		struct error err;
		int result;

		dprintf(fd, "%s", cases[i][0]);
		result = redis_secret_read(&login, &secret, &err);
		unlink(path);
		assert_int_equal(!result, cases[i][1] != NULL);
		if (cases[i][1])
			assert_string_equal(secret.text, cases[i][1]);
	}
}

static void redirects_keep_tls_and_fill_in_a_missing_host(void **state)
{
	static const char *const cases[][2] = {
		{"MOVED 1 192.0.2.1:7", "rediss://192.0.2.1:7"},
		{"ASK 1 2001:db8::1:7", "rediss://[2001:db8::1]:7"},
		{"MOVED 1 :7", "rediss://here:7"},
		{"MOVED 1 ?:7", ""},
		{"MOVED 1 a:0", ""},
		{"MOVED", ""},
	};
	struct redis_address from = {REDIS_OVER_TLS, "here", 1}, to;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct redis_address_text got = {""};

		if (redis_redirect_parse(cases[i][0], &from, &to))
			got = redis_address_format(&to);
		assert_string_equal(got.text, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_request_ends_with_a_reply_or_a_safe_reason),
		cmocka_unit_test(password_files_are_read_as_people_save_them),
		cmocka_unit_test(redirects_keep_tls_and_fill_in_a_missing_host),
	};

	signal(SIGPIPE, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
