/* Carries decrees between this controller and Redis, one request at a time. */
#pragma once

#include <sys/queue.h>

#include "daemon/control/control.h"
#include "state/history.h"

struct controller;

/* Names a request, so that the answer to one that was given up can be told apart. */
struct ticket {
	struct controller *controller;
};

struct courier {
	struct event *timer;
	uint64_t due_ns;
	struct ticket tickets[8];
	size_t requests;
	bool has_time;		/* from Redis itself, and not only from the stored state */
	struct ticket *awaited; /* or NULL */

	TAILQ_HEAD(, errand) errands; /* commands with --fleet */
	struct errand *writer;	      /* whose decrees are on their way, or NULL */
	standing_list writing;
	struct error failure; /* of the last request, or "" */

	json_t *junk;	    /* subject: why it was refused */
	struct state tried; /* in which failed decrees were last tried */
};

void courier_open(struct controller *controller);
void courier_close(struct controller *controller);

/* Call when the history has changed. It rests while the policy names no Redis. */
void courier_follow(struct controller *controller);

/* Takes the change. */
void courier_submit(struct controller *controller, struct change *change, struct client *client);

/* Adds "standing" to the "fleet" of a status, and the reasons to be degraded to `troubles`. */
void courier_report(const struct controller *controller, json_t *fleet, string_list *troubles);

/* intake.c. Each of these enforces, stores and logs. */

/* Takes what is new in the reply to a read. */
void intake_reply(struct controller *controller, const struct standing_reply *reply);

/* Forgets all decrees, so that none is put back. What they have done here stays. */
int intake_start_over(struct controller *controller, struct error *err);

/* Takes decrees that this host has written. */
void intake_own(struct controller *controller, const standing_list *items);

/* Takes back what was not confirmed in time, and tries again what failed in another state. */
void intake_due(struct controller *controller);
