/*
 * What the controller does for each command of the control socket. A command is a row and a
 * function.
 */
#pragma once

#include "daemon/changes/queue.h"
#include "daemon/control/status.h"
#include "daemon/summaries/gatherer.h"
#include "daemon/telemetry/watch.h"

struct requests {
	struct event_base *base;
	const struct status_sources *status;
	struct committer *committer;
	struct queue *queue;
	struct replicator *replicator;
	struct gatherer *gatherer;
	struct watch *watch;

	bool is_closed;	   /* the controller is ending, so every request is refused */
	bool wants_detach; /* set when `detach` breaks the loop */
	uint64_t count;
};

/* A control_handler, whose context is a struct requests. */
void requests_handle(void *context, struct client *client, const json_t *request);

/* A view_reporter with the same context: this host's part of a command with --fleet. */
json_t *requests_report(void *context, enum view view);
