/* Serves the controller's status to Prometheus, where the policy says. */
#pragma once

#include "policy/policy.h"

struct controller;
struct metrics;

/* Listens there in place of where it did. After an error it listens nowhere. */
int metrics_listen(struct controller *controller, const struct listen_address *address,
		   struct error *err);

/* Listens where the policy in force says, or else makes the controller degraded. */
void metrics_follow(struct controller *controller);

/* Call after a change, so that the next scrape shows it. Takes NULL too, as does the next. */
void metrics_expire(struct metrics *metrics);
void metrics_close(struct metrics *metrics);

/* metrics_text.c: a status in Prometheus's text format. The caller frees it. */
char *metrics_text(const json_t *status);
