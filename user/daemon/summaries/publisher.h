/*
 * Answers the other hosts' `status --fleet` and its like. While nobody asks, it only sends a
 * heartbeat twice a second, and makes no report.
 */
#pragma once

#include "fleet/fleet.h"
#include "fleet/summaries/summary.h"

struct publisher;

/* Gives what the view's command gives on this host. The caller owns the reference. */
typedef json_t *view_reporter(void *context, enum view view);

struct publisher *publisher_open(struct event_base *base, const struct fleet *fleet,
				 view_reporter *report, void *context);

/* Stop it before fleet_close(), and free it after. Both take NULL too. */
void publisher_stop(struct publisher *publisher);
void publisher_free(struct publisher *publisher);
