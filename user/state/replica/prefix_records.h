/*
 * The settled records of the fleet's bans and allows: those that are in force here, and wait for no
 * `confirm`. There may be very many, so they are not copied and stored with each history. A
 * replica's copies share them, and a journal stores them. Needs no kernel, file or clock.
 */
#pragma once

#include "state/record.h"
#include "state/replica/log_record.h"

struct replica_entry {
	struct log_record item;
	uint64_t version;
	uint64_t deadline_ms; /* when it is reverted unless confirmed; or 0 */
	/* With a deadline: the JSON request that restores what this host had. */
	char *back;
	uint64_t back_made_ms;
	char *failure; /* why it is not in force here, or NULL */
	bool missing;  /* Redis lacks the record, as far as this host has read */
};

extern const struct stored_field replica_entry_fields[];

struct prefix_records {
	unsigned int references;
	void *tree; /* of tsearch() */
	size_t count;
	size_t missing_count;
	uint64_t first_end_ms; /* no record ends before it */
	uint64_t swept_ms;
	bool is_rewritten; /* changed other than by prefix_records_put(), and not stored since */
};

struct prefix_records *prefix_records_new(void);
void prefix_records_release(struct prefix_records *records);

struct replica_entry *prefix_records_find(const struct prefix_records *records,
					  const char *log_key);

/* Copies the entry, in place of any with its key. */
void prefix_records_put(struct prefix_records *records, const struct replica_entry *entry);

void prefix_records_forget(struct prefix_records *records, const char *log_key);

/* `visit` must not add or forget any. */
void prefix_records_each(const struct prefix_records *records,
			 void (*visit)(void *context, struct replica_entry *entry), void *context);

void prefix_records_mark_missing(struct prefix_records *records);

/* Adds copies of those that are missing, until the list has CHANGE_LOG_MAX_BATCH. */
void prefix_records_gather_missing(const struct prefix_records *records, uint64_t now_ms,
				   log_record_list *items);

/* Forgets those that have ended and, if there are too many, all that only tell of a removal. */
void prefix_records_sweep(struct prefix_records *records, uint64_t now_ms);
