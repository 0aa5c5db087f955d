#include "fleet/summaries/exchange.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "fleet/limits/lease.h"
#include "fleet/lua/embed.h"

#define KEY_STEM  "summary:1:" /* with the format's version */
#define MAX_HOSTS 500	       /* as in summaries.lua */

LUA_SCRIPT(summaries_script, LUA_FILE("summaries.lua"));

static char *shared_keys[] = {KEY_STEM "hosts", KEY_STEM "questions", KEY_VERSION "members"};

static void add_summary_key(string_list *keys, enum view view, const char *id)
{
	lines_add(keys, KEY_STEM "%s:%s", view_names[view], id);
}

/*
 * Whether the reply is an array of `head` and then any number of `row`: 'i' or 's' for each part.
 */
static bool has_shape(const redisReply *reply, const char *head, const char *row, size_t most_rows)
{
	size_t start = strlen(head), width = strlen(row);

	if (reply->type != REDIS_REPLY_ARRAY || reply->elements < start ||
	    (reply->elements - start) % width || (reply->elements - start) / width > most_rows)
		return false;
	for (size_t i = 0; i < reply->elements; i++) {
		bool is_number = (i < start ? head[i] : row[(i - start) % width]) == 'i';

		if (reply->element[i]->type !=
		    (is_number ? REDIS_REPLY_INTEGER : REDIS_REPLY_STRING))
			return false;
	}
	return true;
}

static int refuse_reply(struct error *err)
{
	return error_set(err, -EBADMSG, "Redis gave a reply that makes no sense");
}

void question_round_free(struct question_round *round)
{
	for (size_t i = 0; i < round->hosts.count; i++) {
		json_decref(round->hosts.items[i].name);
		json_decref(round->hosts.items[i].summary);
		json_decref(round->hosts.items[i].flaw);
	}
	free(round->hosts.items);
	*round = (struct question_round){0};
}

void exchange_heartbeat(struct redis *redis, const char *id, const char *name,
			redis_callback *callback, void *context)
{
	CLEANUP(strings_free) string_list arguments = {0};

	lines_add(&arguments, "heartbeat");
	lines_add(&arguments, "%s", id);
	lines_add(&arguments, "%s", name);
	for (enum view view = 0; view < VIEW_COUNT; view++)
		lines_add(&arguments, "%s", view_names[view]);
	redis_run(redis, &summaries_script, &(string_list){.items = shared_keys, .count = 2},
		  &arguments, callback, context);
}

uint64_t exchange_open_question(const redisReply *reply, enum view view)
{
	return has_shape(reply, "", "i", VIEW_COUNT) && view < reply->elements
		       ? (uint64_t)reply->element[view]->integer
		       : 0;
}

void exchange_publish(struct redis *redis, enum view view, const char *id, uint64_t question,
		      const char *text, redis_callback *callback, void *context)
{
	CLEANUP(strings_free) string_list keys = {0}, arguments = {0};

	add_summary_key(&keys, view, id);
	lines_add(&arguments, "publish");
	lines_add(&arguments, "%" PRIu64, question);
	lines_add(&arguments, "%s", text);
	redis_run(redis, &summaries_script, &keys, &arguments, callback, context);
}

void exchange_ask(struct redis *redis, enum view view, redis_callback *callback, void *context)
{
	CLEANUP(strings_free) string_list arguments = {0};

	lines_add(&arguments, "ask");
	lines_add(&arguments, "%s", view_names[view]);
	redis_run(redis, &summaries_script,
		  &(string_list){.items = shared_keys, .count = ARRAY_SIZE(shared_keys)},
		  &arguments, callback, context);
}

int exchange_take_hosts(const redisReply *reply, struct question_round *round, struct error *err)
{
	if (!has_shape(reply, "ii", "ssi", MAX_HOSTS) || reply->element[0]->integer <= 0)
		return refuse_reply(err);
	round->question = (uint64_t)reply->element[0]->integer;
	for (size_t i = 2; i < reply->elements; i += 3) {
		redisReply *const *row = &reply->element[i];
		struct asked_host *host;

		/* It becomes part of a key. */
		if (strspn(row[0]->str, "0123456789abcdef") != HOST_ID_BYTES)
			continue;
		host = vector_add(&round->hosts);
		memcpy(host->id, row[0]->str, HOST_ID_BYTES);
		host->name = summary_safe_text(row[1]->str);
		host->has_heartbeat = row[2]->integer >= 0;
		host->silent_ms = host->has_heartbeat ? (uint64_t)row[2]->integer : 0;
	}
	if (reply->element[1]->integer > MAX_HOSTS)
		round->left_out = (uint64_t)reply->element[1]->integer - MAX_HOSTS;
	return 0;
}

void exchange_fetch(struct redis *redis, enum view view, const string_list *ids, uint64_t least,
		    redis_callback *callback, void *context)
{
	CLEANUP(strings_free) string_list keys = {0}, arguments = {0};

	lines_add(&arguments, "fetch");
	lines_add(&arguments, "%" PRIu64, least);
	for (size_t i = 0; i < ids->count; i++) {
		add_summary_key(&keys, view, ids->items[i]);
		lines_add(&arguments, "%s", ids->items[i]);
	}
	redis_run(redis, &summaries_script, &keys, &arguments, callback, context);
}

static void take_summary(struct asked_host *host, redisReply *const *row)
{
	struct error flaw;

	host->answered = (uint64_t)row[1]->integer;
	host->age_ms = (uint64_t)row[2]->integer;
	host->summary = summary_read(row[3]->str, row[3]->len, &flaw);
	host->flaw = host->summary ? NULL : json_text(flaw.text);
}

int exchange_take_summaries(const redisReply *reply, struct question_round *round,
			    struct error *err)
{
	if (!has_shape(reply, "", "siis", EXCHANGE_MAX_FETCH))
		return refuse_reply(err);
	for (size_t i = 0; i < reply->elements; i += 4) {
		for (size_t j = 0; j < round->hosts.count; j++) {
			struct asked_host *host = &round->hosts.items[j];

			if (!host->summary && !host->flaw &&
			    !strcmp(host->id, reply->element[i]->str))
				take_summary(host, &reply->element[i]);
		}
	}
	return 0;
}
