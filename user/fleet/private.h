/* What fleet.c, which follows the policy, shares with sync.c, which talks to Redis. */
#pragma once

#include "fleet/fleet.h"
#include "fleet/limits/lease.h"

struct fleet {
	struct event_base *base;
	struct datapath *datapath;
	char *instance;
	json_t *stored; /* stored state by rule, for those that have yet to start */

	struct redis_settings *settings;
	struct redis *redis;
	uint64_t opened_ns; /* when that was last tried */
	char *name;
	char *id; /* tells hosts of one name apart; lasts until a reboot */
	VECTOR(struct lease) leases;
	char *limits; /* the limits of all leases, as JSON for members.lua */

	struct event *timer;
	uint64_t interval_ns;
	uint64_t sent_ns;
	bool is_waiting;
	bool is_outdated; /* the request under way is for rules that have changed since */
	bool is_leaving;
	bool has_left;
	struct error failure; /* why the last sync failed, or "" */

	/* The fleet's time as it was last heard: see steady.lua. */
	struct {
		uint64_t origin; /* 0 if it never was */
		uint64_t time_ms;
		uint64_t heard_ns;
	} clock;

	uint64_t hosts;
	json_t *members;
	bool has_namesake;
};

/* Starts a round from the fleet's present state. The caller frees it with round_free(). */
struct round round_begin(const struct fleet *fleet);
void round_free(struct round *round);

/* Puts what the leases hold in force, sends a request if it can, and sets the timer. */
void sync_now(struct fleet *fleet);

/* Records why there is an outage, or with NULL that there is none. */
void sync_set_failure(struct fleet *fleet, const char *failure);

/* Hands everything back, and runs the event loop until Redis has answered or has had its time. */
void sync_leave(struct fleet *fleet);
