/*
 * What Redis sends, given to every reader of replies. Few mutations keep a string's length true,
 * so an input that starts with a line break is made into one array: a string for each line, or an
 * integer if the line starts with a colon.
 */
#include "support/fuzz.h"

#include <string.h>

#include "fleet/answer.h"
#include "fleet/redis_cluster.h"
#include "fleet/redis_link.h"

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

static void read_standing(const redisReply *raw)
{
	CLEANUP(history_free) struct history history = fuzz_history();
	struct standing_reply reply;
	struct error err = {""};

	if (!fuzz_check_error(standing_parse(raw, &reply, &err), &err) && reply.items.count) {
		fuzz_enact(&history, reply.items.items, reply.items.count);
		history.redis_offset_ms = reply.now_ms;
		fuzz_enact(&history, reply.items.items, reply.items.count);
		fuzz_check_history(&history);
	}
	standing_list_free(&reply.items);
}

static void check_address(const struct redis_address *address)
{
	struct error shown;

	require(address->port && address->transport == sender.transport, address->host);
	fuzz_check_error(error_set(&shown, -1, "%s", redis_address_format(address).text), &shown);
}

/* A redirect, a Cluster's slots, and the master that a Sentinel names. */
static void read_addresses(const redisReply *reply)
{
	const redisReply *host = redis_reply_item(reply, 0, REDIS_REPLY_STRING);
	const redisReply *port = redis_reply_item(reply, 1, REDIS_REPLY_STRING);
	struct redis_address address = sender;
	struct redis_nodes nodes = {0};
	struct error err;

	if (host && port && redis_address_set(&address, host->str, port->str))
		check_address(&address);
	redis_nodes_learn(&nodes, reply, &sender);
	for (size_t i = 0; i < nodes.count; i++)
		check_address(&nodes.items[i]);
	if (reply->type != REDIS_REPLY_ERROR)
		return;
	if (redis_redirect_parse(reply->str, &sender, &address))
		check_address(&address);
	fuzz_check_error(error_set(&err, -1, "Redis: %s", redis_reply_failure(reply).text), &err);
}

static void feed_lines(redisReader *reader, const uint8_t *data, size_t size)
{
	CLEANUP(strings_free) string_list lines = fuzz_lines(data, size);
	CLEANUP(bytes_free) bytes wire = {0};

	bytes_format(&wire, "*%zu\r\n", lines.count);
	for (size_t i = 0; i < lines.count; i++) {
		if (*lines.items[i] != ':')
			bytes_format(&wire, "$%zu\r\n", strlen(lines.items[i]));
		bytes_format(&wire, "%s\r\n", lines.items[i]);
	}
	redisReaderFeed(reader, wire.items, wire.count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	redisReader *reader = redis_reader_new();
	void *reply;

	if (size && *data == '\n')
		feed_lines(reader, data + 1, size - 1);
	else
		redisReaderFeed(reader, (const char *)data, size);
	while (redisReaderGetReply(reader, &reply) == REDIS_OK && reply) {
		read_answer(reply);
		read_standing(reply);
		read_addresses(reply);
		freeReplyObject(reply);
	}
	redisReaderFree(reader);
	return 0;
}
