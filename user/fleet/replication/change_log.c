#include "fleet/replication/change_log.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "fleet/lua/embed.h"

#define KEY_STEM      "standing:1:" /* with the format's version */
#define REPLY_NUMBERS 4

LUA_SCRIPT(change_log_script, LUA_FILE("change_log.lua"));

static char *key_names[] = {KEY_STEM "head", KEY_STEM "texts", KEY_STEM "order", KEY_STEM "ends",
			    KEY_STEM "spare"};
static const string_list keys = {.items = key_names, .count = ARRAY_SIZE(key_names)};

static void add_number(string_list *arguments, uint64_t number)
{
	lines_add(arguments, "%" PRIu64, number);
}

static string_list arguments_of(struct change_log_cursor cursor, uint64_t known_ms)
{
	string_list arguments = {0};

	add_number(&arguments, cursor.epoch);
	add_number(&arguments, cursor.position);
	add_number(&arguments, known_ms);
	return arguments;
}

void change_log_read(struct redis *redis, struct change_log_cursor cursor, uint64_t known_ms,
		     redis_callback *callback, void *context)
{
	CLEANUP(strings_free) string_list arguments = arguments_of(cursor, known_ms);

	add_number(&arguments, cursor.resync_position);
	redis_run(redis, &change_log_script, &keys, &arguments, callback, context);
}

void change_log_write(struct redis *redis, struct change_log_cursor cursor, uint64_t now_ms,
		      const log_record_list *items, redis_callback *callback, void *context)
{
	CLEANUP(strings_free) string_list arguments = arguments_of(cursor, now_ms);

	/*
	 * A deadline, so that a stalled Redis cannot later make a write that was reported as
	 * failed.
	 */
	add_number(&arguments, now_ms + REDIS_TIMEOUT_MS);
	for (size_t i = 0; i < items->count; i++) {
		lines_add(&arguments, "%s", items->items[i].log_key);
		lines_add(&arguments, "%s", items->items[i].text);
		add_number(&arguments, items->items[i].ends_ms);
		add_number(&arguments, items->items[i].spare_ms);
	}
	redis_run(redis, &change_log_script, &keys, &arguments, callback, context);
}

static bool is_well_formed(const redisReply *raw)
{
	if (raw->type != REDIS_REPLY_ARRAY || raw->elements < REPLY_NUMBERS || raw->elements % 2 ||
	    raw->elements > REPLY_NUMBERS + 2 * CHANGE_LOG_MAX_BATCH)
		return false;
	for (size_t i = 0; i < raw->elements; i++) {
		const redisReply *part = raw->element[i];

		if (part->type != (i < REPLY_NUMBERS ? REDIS_REPLY_INTEGER : REDIS_REPLY_STRING) ||
		    (i < REPLY_NUMBERS && (uint64_t)part->integer >= CHANGE_LOG_FOREVER_MS))
			return false;
	}
	return raw->element[0]->integer <= CHANGE_LOG_GAP;
}

/* Text with a NUL in it must not pass for its first part. */
static const char *text_of(const redisReply *part)
{
	return strlen(part->str) == part->len ? part->str : "";
}

int change_log_parse(const redisReply *raw, struct change_log_reply *reply, struct error *err)
{
	*reply = (struct change_log_reply){0};
	if (!is_well_formed(raw))
		return error_set(err, -EBADMSG, "Redis gave a reply that makes no sense");
	reply->verdict = (enum change_log_verdict)raw->element[0]->integer;
	reply->now_ms = (uint64_t)raw->element[1]->integer;
	reply->cursor.epoch = (uint64_t)raw->element[2]->integer;
	reply->cursor.position = (uint64_t)raw->element[3]->integer;
	for (size_t i = REPLY_NUMBERS; i < raw->elements; i += 2)
		log_records_add(&reply->items, text_of(raw->element[i]),
				text_of(raw->element[i + 1]), 0);
	return 0;
}
