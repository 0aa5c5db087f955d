/*
 * Where Redis keeps what operators have changed with --fleet: the latest text for each subject,
 * such as "ban 192.0.2.1". state/replica/replicated.h says what is in a text. Times are on Redis's
 * clock.
 */
#pragma once

#include "redis/redis.h"

/* change_log.lua has these too. */
#define STANDING_MAX_SUBJECTS	10000
#define STANDING_MAX_TEXT_BYTES 8192
#define STANDING_MAX_BATCH	1000

#define STANDING_FOREVER_MS (1ull << 52)

/* How far a host has read. The epoch changes when Redis has lost data; 0 is an empty Redis. */
struct standing_cursor {
	uint64_t epoch;
	uint64_t position;
};

struct standing_item {
	char *subject;
	char *text;
	uint64_t ends_ms; /* when Redis may forget it; only for a write */
};

typedef VECTOR(struct standing_item) standing_list;

/* Copies the strings. */
void standing_add(standing_list *list, const char *subject, const char *text, uint64_t ends_ms);
void standing_list_free(standing_list *list);

enum standing_verdict {
	STANDING_DONE,
	STANDING_MORE,	 /* there is more to read */
	STANDING_BEHIND, /* this and the rest are writes that did nothing */
	STANDING_FULL,
	STANDING_LATE,
};

struct standing_reply {
	enum standing_verdict verdict;
	uint64_t now_ms;
	struct standing_cursor cursor;
	standing_list items;
};

/*
 * Asks for what is past the cursor or, in another epoch, for all. `known_ms` is a time that has
 * surely come, or 0; the reply's is not much earlier.
 */
void standing_read(struct redis *redis, struct standing_cursor cursor, uint64_t known_ms,
		   redis_callback *callback, void *context);

/* Writes all, unless a subject has changed past the cursor or the request comes too late. */
void standing_write(struct redis *redis, struct standing_cursor cursor, uint64_t now_ms,
		    const standing_list *items, redis_callback *callback, void *context);

/* Checks the form of the reply to either, not the texts. The caller frees the items anyhow. */
int standing_parse(const redisReply *raw, struct standing_reply *reply, struct error *err);
