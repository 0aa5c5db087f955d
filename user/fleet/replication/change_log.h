/* Reads and writes the change log in Redis, which holds what operators have changed with --fleet.
 */
#pragma once

#include "redis/redis.h"
#include "state/replica/log_record.h"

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
