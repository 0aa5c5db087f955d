/*
 * The records of the fleet's change log. The log keeps the latest record for each key, such as "ban
 * 192.0.2.1". A record's text is a change in JSON; see replicated.h. Times are on Redis's clock.
 */
#pragma once

#include <stdint.h>

#include "base/memory.h"

/* change_log.lua has these too. */
#define CHANGE_LOG_MAX_KEYS	  200000
#define CHANGE_LOG_MAX_TEXT_BYTES 8192
#define CHANGE_LOG_MAX_BATCH	  1000

#define CHANGE_LOG_FOREVER_MS (1ull << 52)

/* How far a host has read. The epoch changes when Redis has lost data; 0 is an empty Redis. */
struct change_log_cursor {
	uint64_t epoch;
	uint64_t position;
	/*
	 * While it reads all again, as it may have missed removals: the position when that began.
	 */
	uint64_t resync_position;
};

struct log_record {
	char *log_key;
	char *text;
	/* These two are only for a write. */
	uint64_t ends_ms; /* when Redis may forget it */
	uint64_t
		spare_ms; /* from when it only tells of a removal, and may make room; 0 for never */
};

typedef VECTOR(struct log_record) log_record_list;

/* Copies the strings. */
void log_records_add(log_record_list *list, const char *log_key, const char *text,
		     uint64_t ends_ms);
void log_records_add_copy(log_record_list *list, const struct log_record *item);
void log_records_free(log_record_list *list);
