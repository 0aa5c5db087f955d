/* What the controller says of itself, to `status`, `top`, Prometheus and systemd. */
#pragma once

#include "daemon/incidents/incidents.h"
#include "daemon/replication/replicator.h"

struct status_sources {
	const char *instance;
	const char *path; /* of the policy file, or NULL */
	struct committer *committer;
	const struct replicator *replicator;
	const struct adaptive *adaptive;
	const struct incidents *incidents;
};

/* Puts back what has been removed from the kernel, or else makes the controller degraded. */
void status_check_kernel(const struct status_sources *sources);

/* All of `status --json`, after status_check_kernel(). The caller owns it. */
json_t *status_json(const struct status_sources *sources);

/* One line. The caller frees it. */
char *status_summary(const struct status_sources *sources);
