/*
 * What Redis sends, given to every reader of replies. Few mutations keep a string's length true,
 * so an input that starts with a line break is made into one array: a string for each line, or an
 * integer if the line starts with a colon. After a first "S", the rest is also what a Sentinel
 * says.
 */
#include "support/fuzz.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <unistd.h>

#include "daemon/summaries/host_rows.h"
#include "fleet/limits/answer.h"
#include "fleet/replication/change_log.h"
#include "fleet/summaries/exchange.h"
#include "redis/cluster.h"
#include "redis/sentinel.h"

static const struct redis_address sender = {REDIS_OVER_TCP, "127.0.0.1", 6379};

static void read_answer(const redisReply *reply)
{
	CLEANUP(answer_free) struct answer answer = {0};
	struct error err = {""};

	if (fuzz_check_error(answer_parse(reply, &answer, &err), &err))
		return;
	for (size_t i = 0; i < answer.rules.count; i++) {
		const struct rule_answer *rule = &answer.rules.items[i];

		require(rule->share <= SHARE_WHOLE && rule->terms.rate.period_ns, rule->kind);
	}
}

static void read_change_log(const redisReply *raw)
{
	CLEANUP(history_free) struct history history = fuzz_history();
	struct change_log_reply reply;
	struct error err = {""};

	if (!fuzz_check_error(change_log_parse(raw, &reply, &err), &err) && reply.items.count) {
		fuzz_replica(&history, reply.items.items, reply.items.count);
		history.redis_offset_ms = reply.now_ms;
		fuzz_replica(&history, reply.items.items, reply.items.count);
		fuzz_check_history(&history);
	}
	log_records_free(&reply.items);
}

/* As the list of hosts, and as the summary of a host whose id is all zeroes. */
static void read_summaries(const redisReply *reply)
{
	CLEANUP(question_round_free) struct question_round round = {.question = 1};
	json_auto_t *rows = NULL;
	struct error err = {""};

	*vector_add(&round.hosts) =
		(struct asked_host){.id = "0000000000000000", .name = json_string("a")};
	fuzz_check_error(exchange_take_hosts(reply, &round, &err), &err);
	fuzz_check_error(exchange_take_summaries(reply, &round, &err), &err);
	rows = host_rows(&round);
	require(json_is_array(json_object_get(rows, "hosts")), "an answer without hosts");
}

static void check_address(const struct redis_address *address)
{
	struct error shown;

	require(address->port && address->transport == sender.transport, address->host);
	fuzz_check_error(error_set(&shown, -1, "%s", redis_address_format(address).text), &shown);
}

/* A redirect, and a Cluster's slots. */
static void read_addresses(const redisReply *reply)
{
	struct redis_address address = sender;
	struct redis_nodes nodes = {0};
	struct error err;

	redis_nodes_learn(&nodes, reply, &sender);
	for (size_t i = 0; i < nodes.count; i++)
		check_address(&nodes.items[i]);
	if (reply->type != REDIS_REPLY_ERROR)
		return;
	if (redis_redirect_parse(reply->str, &sender, &address))
		check_address(&address);
	fuzz_check_error(error_set(&err, -1, "Redis: %s", redis_reply_failure(reply).text), &err);
}

static void on_master(void *is_done, const struct redis_address *master, const char *failure)
{
	struct error err;

	if (master) {
		check_address(master);
	} else {
		snprintf(err.text, sizeof(err.text), "%s", failure);
		fuzz_check_error(-1, &err);
	}
	*(bool *)is_done = true;
}

/* Listens on loopback, and names that port as the only Sentinel. */
static int listen_as_sentinel(struct redis_settings *settings)
{
	struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
	socklen_t size = sizeof(address);

	/* A reset leaves no port waiting. */
	require(!setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
			    sizeof(struct linger)) &&
			!bind(fd, (struct sockaddr *)&address, size) && !listen(fd, 1) &&
			!getsockname(fd, (struct sockaddr *)&address, &size),
		strerror(errno));
	lines_add(&settings->sentinels, "127.0.0.1:%d", ntohs(address.sin_port));
	return fd;
}

/* The bytes are all that a Sentinel says, to a real client. */
static void answer_as_sentinel(const bytes *wire)
{
	static struct redis_settings settings = {.master = "m"};
	static struct redis_dialer dialer = {.settings = &settings};
	static int listener;
	struct redis_sentinel *sentinel;
	bool is_done = false;
	int fd = -1;

	if (!dialer.base) {
		dialer.base = event_base_new();
		listener = listen_as_sentinel(&settings);
	}
	sentinel = redis_sentinel_open(&dialer, on_master, &is_done);
	while (!is_done) {
		if (fd < 0 && (fd = accept(listener, NULL, NULL)) >= 0) {
			send(fd, wire->items, wire->count, MSG_NOSIGNAL);
			shutdown(fd, SHUT_WR);
		}
		event_base_loop(dialer.base, EVLOOP_NONBLOCK);
	}
	close(fd);
	redis_sentinel_close(sentinel);
}

static void add_lines(bytes *wire, const uint8_t *data, size_t size)
{
	CLEANUP(strings_free) string_list lines = fuzz_lines(data, size);

	bytes_format(wire, "*%zu\r\n", lines.count);
	for (size_t i = 0; i < lines.count; i++) {
		if (*lines.items[i] != ':')
			bytes_format(wire, "$%zu\r\n", strlen(lines.items[i]));
		bytes_format(wire, "%s\r\n", lines.items[i]);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	redisReader *reader = redis_reader_new();
	CLEANUP(bytes_free) bytes wire = {0};
	bool is_sentinel = size && *data == 'S';
	void *reply;

	data += is_sentinel;
	size -= is_sentinel;
	if (size && *data == '\n')
		add_lines(&wire, data + 1, size - 1);
	else
		bytes_add(&wire, data, size);
	redisReaderFeed(reader, wire.items, wire.count);
	while (redisReaderGetReply(reader, &reply) == REDIS_OK && reply) {
		read_answer(reply);
		read_change_log(reply);
		read_summaries(reply);
		read_addresses(reply);
		freeReplyObject(reply);
	}
	redisReaderFree(reader);
	if (is_sentinel)
		answer_as_sentinel(&wire);
	return 0;
}
