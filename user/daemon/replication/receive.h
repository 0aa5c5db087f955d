/* Puts the fleet's changes in force on this host. Each function enforces, stores and logs. */
#pragma once

#include "daemon/changes/commit.h"
#include "fleet/replication/change_log.h"

struct receiver {
	struct committer *committer;
	json_t *refused;    /* for each log key whose record makes no sense, why */
	struct state tried; /* in which the changes that failed were last tried */
};

/*
 * Takes what is new in the reply to a read. False if that must wait for programs, and be read
 * again.
 */
bool receive_reply(struct receiver *receiver, const struct change_log_reply *reply);

/* Forgets the replica, so that nothing in it is put back in Redis. What it has done here stays. */
int receive_start_over(struct receiver *receiver, struct error *err);

/* Takes records that this host has written, and adds to `lines` what they change here. */
void receive_own(struct receiver *receiver, const log_record_list *items, string_list *lines);

/* After CHANGE_LOG_GAP: starts to read the whole log again. */
int receive_gap(struct receiver *receiver, struct change_log_cursor head, struct error *err);

/*
 * When all has been read again, what Redis lacks was removed. Lifts a batch of that or, if there is
 * none left, ends the resync.
 */
int receive_finish_resync(struct receiver *receiver, struct error *err);

/* Takes back what was not confirmed in time, and tries again what failed in another state. */
void receive_due(struct receiver *receiver);
