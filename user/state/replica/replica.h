/*
 * This host's copy of the fleet's replicated changes, and what has become of each here. It is
 * stored with the state, so a replicated change takes effect once. Needs no kernel, file or clock.
 */
#pragma once

#include "state/record.h"
#include "state/replica/replicated.h"

/* Of log keys that are rules or overrides. Each costs a pass over its rule. */
#define REPLICA_MAX_IN_POLICY 1000

struct replica_entry {
	struct log_record item;
	uint64_t version;
	uint64_t deadline_ms; /* 0 unless it still has to go back */
	char *back;	      /* then: the request that restores what this host had, as JSON */
	uint64_t back_made_ms;
	char *failure; /* why it is not in force here, or NULL */
	bool missing;  /* from Redis, for all that this host has seen */
};

/* Histories share one, so change only what replica_own() gave. */
struct replica {
	unsigned int references;
	char *prefix; /* of the fleet's keys */
	struct change_log_cursor cursor;
	uint64_t synced_ms; /* when it last had all that Redis has, to within a day; or 0 */
	VECTOR(struct replica_entry) entries; /* in the order of their log keys */
};

extern const struct stored_field replica_fields[], replica_entry_fields[];

struct replica *replica_new(const char *prefix);

/* These take NULL too. */
struct replica *replica_hold(struct replica *replica);
void replica_release(struct replica **held);
bool replica_same(const struct replica *a, const struct replica *b);
bool replica_belongs(const struct replica *replica, const struct policy *policy);

/* Replaces a shared one by a copy, and returns it. */
struct replica *replica_own(struct replica **held);

struct replica_entry *replica_find(const struct replica *replica, const char *log_key);

/* Finds or makes it. Other entries may move. */
struct replica_entry *replica_insert(struct replica *replica, const char *log_key);

void replica_forget_ended(struct replica *replica, uint64_t now_ms);

/* Whether removals that it has not seen may have come to Redis, and been forgotten there. */
bool replica_is_outdated(const struct replica *replica, uint64_t now_ms);

size_t replica_count_in_policy(const struct replica *replica);

/* The earliest, or 0. */
uint64_t replica_deadline(const struct replica *replica);

/* What stands on a log key at that time, or none. */
struct replicated_change replica_in_force(const struct replica *replica, const char *log_key,
					  uint64_t now_ms);
