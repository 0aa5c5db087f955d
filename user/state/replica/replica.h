/*
 * This host's copy of the fleet's change log, with whether each change was applied here. It is
 * stored with the state, so that each change takes effect only once. Needs no kernel, file or
 * clock.
 */
#pragma once

#include "state/replica/prefix_records.h"
#include "state/replica/replicated.h"

/* The most records about rules or overrides. Applying one costs a pass over its rule. */
#define REPLICA_MAX_IN_POLICY 1000

/* Histories share a replica by reference, so modify only one that replica_own() returned. */
struct replica {
	unsigned int references;
	char *prefix; /* of the fleet's keys */
	struct change_log_cursor cursor;
	uint64_t synced_ms; /* when it last had all that Redis has, to within a day; or 0 */
	VECTOR(struct replica_entry) entries; /* in the order of their log keys */
	struct prefix_records *settled;	      /* `entries` go before these */
};

extern const struct stored_field replica_fields[];

struct replica *replica_new(const char *prefix);

/* These take NULL too. */
struct replica *replica_hold(struct replica *replica);
void replica_release(struct replica **held);
bool replica_same(const struct replica *a, const struct replica *b);
bool replica_belongs(const struct replica *replica, const struct policy *policy);

/* Copy on write: replaces a shared replica by a copy of its own, and returns that. */
struct replica *replica_own(struct replica **held);

bool replica_shares_records(const struct replica *a, const struct replica *b);

/* Modify only an entry that replica_insert() returned. */
const struct replica_entry *replica_find(const struct replica *replica, const char *log_key);
size_t replica_count(const struct replica *replica);

/* Whether it belongs with the prefix records. */
bool replica_entry_is_settled(const struct replica_entry *entry);

/* Finds or adds the entry for a key. Other entries may move in memory. */
struct replica_entry *replica_insert(struct replica *replica, const char *log_key);

void replica_forget_ended(struct replica *replica, uint64_t now_ms);

/*
 * Whether the host was offline for so long that Redis may have forgotten removals that it missed.
 */
bool replica_is_outdated(const struct replica *replica, uint64_t now_ms);

size_t replica_count_in_policy(const struct replica *replica);

/* The earliest deadline of an unconfirmed change, or 0. */
uint64_t replica_deadline(const struct replica *replica);

/* The change that is in force for a key at `now_ms`, or all zeroes. */
struct replicated_change replica_in_force(const struct replica *replica, const char *log_key,
					  uint64_t now_ms);
