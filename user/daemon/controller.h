/*
 * The controller: one event loop that owns the datapath and answers the control socket. It only
 * makes the subsystems and connects them:
 *
 *   control/      the socket, its requests, and the status
 *   changes/      the queue of changes, and the one path that commits them
 *   replication/  changes to and from the fleet
 *   telemetry/    samples for `top` and `monitor`, the event log, and the metrics
 */
#pragma once

#include "state/change.h"

/*
 * Runs until a signal or `detach` ends it. Takes `first`, a reload: with a path it is of that file,
 * and with a snapshot instead it is a trial.
 */
int controller_run(const char *instance, struct change *first, struct error *err);
