/*
 * Where Redis keeps what operators have changed with --fleet: the latest text for each log key,
 * such as "ban 192.0.2.1". state/replica/replicated.h says what is in a text. Times are on Redis's
 * clock.
 */
#pragma once

#include "redis/redis.h"

/* change_log.lua has these too. */
#define CHANGE_LOG_MAX_KEYS	  10000
#define CHANGE_LOG_MAX_TEXT_BYTES 8192
#define CHANGE_LOG_MAX_BATCH	  1000

#define CHANGE_LOG_FOREVER_MS (1ull << 52)

/* How far a host has read. The epoch changes when Redis has lost data; 0 is an empty Redis. */
struct change_log_cursor {
	uint64_t epoch;
	uint64_t position;
};

struct log_record {
	char *log_key;
	char *text;
	uint64_t ends_ms; /* when Redis may forget it; only for a write */
};

typedef VECTOR(struct log_record) log_record_list;

/* Copies the strings. */
void log_records_add(log_record_list *list, const char *log_key, const char *text,
		     uint64_t ends_ms);
void log_records_free(log_record_list *list);

enum change_log_verdict {
	CHANGE_LOG_DONE,
	CHANGE_LOG_MORE,   /* there is more to read */
	CHANGE_LOG_BEHIND, /* this and the rest are writes that did nothing */
	CHANGE_LOG_FULL,
	CHANGE_LOG_LATE,
};

struct change_log_reply {
	enum change_log_verdict verdict;
	uint64_t now_ms;
	struct change_log_cursor cursor;
	log_record_list items;
};

/*
 * Asks for what is past the cursor or, in another epoch, for all. `known_ms` is a time that has
 * surely come, or 0; the reply's is not much earlier.
 */
void change_log_read(struct redis *redis, struct change_log_cursor cursor, uint64_t known_ms,
		     redis_callback *callback, void *context);

/* Writes all, unless a log key has changed past the cursor or the request comes too late. */
void change_log_write(struct redis *redis, struct change_log_cursor cursor, uint64_t now_ms,
		      const log_record_list *items, redis_callback *callback, void *context);

/* Checks the form of the reply to either, not the texts. The caller frees the items anyhow. */
int change_log_parse(const redisReply *raw, struct change_log_reply *reply, struct error *err);
