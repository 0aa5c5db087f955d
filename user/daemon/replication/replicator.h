/* Carries replicated changes between this controller and Redis, one request at a time. */
#pragma once

#include <sys/queue.h>

#include "daemon/control/control.h"
#include "state/history.h"

struct controller;

/* Names a request, so that the answer to one that was given up can be told apart. */
struct request_id {
	struct controller *controller;
};

struct replicator {
	struct event *timer;
	uint64_t due_ns;
	struct request_id request_ids[8];
	size_t requests;
	bool has_time;		    /* from Redis itself, and not only from the stored state */
	struct request_id *awaited; /* or NULL */

	TAILQ_HEAD(, pending_request) requests_pending; /* commands with --fleet */
	struct pending_request *writer; /* whose replicated changes are on their way, or NULL */
	log_record_list writing;
	struct error failure; /* of the last request, or "" */

	json_t *refused;    /* log key: why it was refused */
	struct state tried; /* in which failed replicated changes were last tried */
};

void replicator_open(struct controller *controller);
void replicator_close(struct controller *controller);

/* Call when the history has changed. It rests while the policy names no Redis. */
void replicator_follow(struct controller *controller);

/* Takes the change. */
void replicator_submit(struct controller *controller, struct change *change, struct client *client);

/* Adds "standing" to the "fleet" of a status, and the reasons to be degraded to `troubles`. */
void replicator_report(const struct controller *controller, json_t *fleet, string_list *degraded);

/* intake.c. Each of these enforces, stores and logs. */

/* Takes what is new in the reply to a read. */
void receive_reply(struct controller *controller, const struct change_log_reply *reply);

/* Forgets all replicated changes, so that none is put back. What they have done here stays. */
int receive_start_over(struct controller *controller, struct error *err);

/* Takes replicated changes that this host has written. */
void receive_own(struct controller *controller, const log_record_list *items);

/* Takes back what was not confirmed in time, and tries again what failed in another state. */
void receive_due(struct controller *controller);
