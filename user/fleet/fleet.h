/* This host's part in a fleet: keeps every `scope: fleet` rule in step with the other hosts. */
#pragma once

#include <jansson.h>

#include "datapath/datapath.h"
#include "redis/redis.h"

struct fleet;

/*
 * `stored` is what fleet_save() last returned, or NULL. The fleet does nothing until
 * fleet_follow() gets a policy with `redis`. `instance` is part of this host's name in the fleet.
 */
struct fleet *fleet_open(struct event_base *base, struct datapath *datapath, const char *instance,
			 const json_t *stored);

/*
 * With `leaving`, first hands this host's shares back to the fleet. That runs the event loop for up
 * to 0.5 s, so do not call it from an event callback. Takes NULL too.
 */
void fleet_close(struct fleet *fleet, bool leaving);

/* Call right after each datapath_apply() that succeeded. It copies what it needs. */
void fleet_follow(struct fleet *fleet, const struct policy *policy);

/* NULL while no Redis can be opened. fleet_follow() closes it if the settings change. */
struct redis *fleet_redis(const struct fleet *fleet);

/* This host's id in Redis, and its name there. The name is NULL while the policy has no `redis`. */
const char *fleet_host_id(const struct fleet *fleet);
const char *fleet_host_name(const struct fleet *fleet);

/* The state to store across a reboot, such as a quota's usage. The caller owns the reference. */
json_t *fleet_save(const struct fleet *fleet);

/*
 * The "fleet" object of `status`, or null with no Redis. Adds any degraded reasons to `degraded`.
 */
json_t *fleet_report(const struct fleet *fleet, string_list *degraded);
