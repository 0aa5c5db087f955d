/* The journal of a replica's prefix records. */
#pragma once

#include "state/replica/replica.h"
#include "store/journal.h"

/* Takes a NULL replica too. After an error, the replica will read all that Redis has again. */
int record_journal_read(struct journal *journal, struct replica *replica, struct error *err);

/* In place of that: has the replica read all the fleet's bans and allows from Redis again. */
void record_journal_start_over(struct journal *journal, struct replica *replica);

/* Stores the replica's settled entries and, if that works, moves them to its prefix records. */
int record_journal_sync(struct journal *journal, struct replica **replica, struct error *err);

/* Call before storing a state with another replica. */
void record_journal_remove(struct journal *journal);
