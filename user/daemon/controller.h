/* The controller: one event loop that owns the datapath and answers the control socket. */
#pragma once

#include "daemon/control.h"
#include "datapath/datapath.h"

struct controller {
	const char *instance;
	const char *path; /* of the policy file; NULL for a trial from the command line */
	struct policy policy;

	char *pins;
	struct datapath *datapath;
	struct event_base *base;
	struct control *control;
	bool detach_at_exit;
};

/* Runs until a signal or `detach` ends it. Takes the policy. */
int controller_run(const char *instance, const char *path, struct policy *policy,
		   struct error *err);

void controller_stop(struct controller *controller, bool detach);

/* The handler of the control socket; see requests.c. */
void requests_handle(void *context, struct client *client, const json_t *request);
