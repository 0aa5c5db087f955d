/* Serves the controller's status to Prometheus, where the policy says. */
#pragma once

#include <event2/event.h>

#include "policy/policy.h"

struct metrics;

/* Makes all of `status --json`. The caller owns it. */
typedef json_t *metrics_source(void *context);

/* It listens nowhere yet. */
struct metrics *metrics_open(struct event_base *base, metrics_source *source, void *context);
void metrics_close(struct metrics *metrics);

/* Listens there in place of where it did. After an error it listens nowhere. */
int metrics_listen(struct metrics *metrics, const struct listen_address *address,
		   struct error *err);

/* Call after a change, so that the next scrape shows it. */
void metrics_expire(struct metrics *metrics);

/* metrics_text.c: a status in Prometheus's text format. The caller frees it. */
char *metrics_text(const json_t *status);
