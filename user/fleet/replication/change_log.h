/* Reads and writes the change log in Redis, which holds the changes made with --fleet. */
#pragma once

#include "redis/redis.h"
#include "state/replica/log_record.h"

enum change_log_verdict {
	CHANGE_LOG_DONE,
	CHANGE_LOG_MORE,   /* there is more to read */
	CHANGE_LOG_BEHIND, /* this and the rest are writes that did nothing */
	CHANGE_LOG_FULL,
	CHANGE_LOG_LATE,
	CHANGE_LOG_GAP, /* a read: removals that this host has not seen have made room for others */
};

struct change_log_reply {
	enum change_log_verdict verdict;
	uint64_t now_ms;
	struct change_log_cursor cursor;
	log_record_list items;
};

/*
 * Asks for the records past the cursor, or for all if the epoch has changed. `known_ms` is a time
 * on Redis's clock that has surely passed, or 0. The reply's time is never much before it.
 */
void change_log_read(struct redis *redis, struct change_log_cursor cursor, uint64_t known_ms,
		     redis_callback *callback, void *context);

/*
 * Writes all the records or none. It writes none if one of their keys was written after the cursor,
 * or if the request reaches Redis too late.
 */
void change_log_write(struct redis *redis, struct change_log_cursor cursor, uint64_t now_ms,
		      const log_record_list *items, redis_callback *callback, void *context);

/*
 * Parses the reply to a read or a write, without checking the records' texts. The caller frees
 * reply->items, even after an error.
 */
int change_log_parse(const redisReply *raw, struct change_log_reply *reply, struct error *err);
