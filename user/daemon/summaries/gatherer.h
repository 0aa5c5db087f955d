/*
 * Answers `status --fleet` and its like: puts the question to the fleet, and collects the hosts'
 * summaries in the background.
 */
#pragma once

#include "daemon/control/control.h"
#include "fleet/fleet.h"
#include "fleet/summaries/summary.h"

struct gatherer;

struct gatherer *gatherer_open(struct event_base *base, const struct fleet *fleet);

/* Answers the client, now or later. */
void gatherer_ask(struct gatherer *gatherer, enum view view, struct client *client);

/*
 * Stop it before fleet_close(), which fails those who wait, and free it after. Both take NULL too.
 */
void gatherer_stop(struct gatherer *gatherer);
void gatherer_free(struct gatherer *gatherer);
