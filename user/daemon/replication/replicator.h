/*
 * Keeps this host in step with the fleet's change log in Redis, one request at a time.
 *
 * It reads four times a second. Once it has caught up it writes: the records of a command with
 * --fleet that waits, or else those that Redis has lost. It rests while the policy names no Redis.
 */
#pragma once

#include "daemon/changes/commit.h"
#include "daemon/control/control.h"

struct replicator;

struct replicator *replicator_open(struct event_base *base, struct committer *committer);

/*
 * Fails the commands that still wait. Free it only after Redis is closed, which may still answer.
 */
void replicator_stop(struct replicator *replicator);
void replicator_free(struct replicator *replicator);

/* Call after each commit, and when programs have been verified. */
void replicator_wake(struct replicator *replicator);

/* Takes the change. */
void replicator_submit(struct replicator *replicator, struct change *change, struct client *client);

/* Adds "standing" to the "fleet" of a status, and its reasons to be degraded to `degraded`. */
void replicator_report(const struct replicator *replicator, json_t *fleet, string_list *degraded);

/* An earned_ban_handler: passes on the bans that are earned under `scope: fleet` rules. */
void replicator_share_ban(void *context, const struct prefix *prefix, const char *name,
			  uint64_t until_ns);
