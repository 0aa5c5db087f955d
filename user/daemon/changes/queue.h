/*
 * The way in for this host's own changes, and for the revert of those that were not confirmed.
 *
 * One change is made in each turn of the loop, so a crowd of commands starves nothing else. Those
 * that read files first wait for the loader, in the order in which they came, and are then made to
 * the state as it is by then. One that needs new programs waits for the verifier, and the changes
 * after it wait too.
 */
#pragma once

#include "daemon/changes/commit.h"
#include "daemon/control/control.h"

struct queue;

/* `path` is the controller's policy file, or NULL for a trial. */
struct queue *queue_open(struct event_base *base, struct committer *committer, const char *path);

/* Fails the changes that still wait. */
void queue_close(struct queue *queue);

/* Takes the change. `client` is NULL for a SIGHUP. */
void queue_submit(struct queue *queue, struct change *change, struct client *client);

/* Call after each commit, when programs have been verified, and each second. */
void queue_wake(struct queue *queue);

/* Gives back the memory and the files that changes have left unused. False if it is too busy. */
bool queue_tidy(struct queue *queue);
