/*
 * The clients of `monitor`. Each gets {"result": ...}, and then a line of JSON for each event, as
 * docs/json.md has them. What waits for one is bounded, and what it loses is counted.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/control/control.h"
#include "datapath/inspect/events.h"

#define MAX_MONITORS	 16
#define MONITOR_MAX_RATE 10000 /* drops a second */

struct monitors {
	LIST_HEAD(, monitor) all;
};

/* Answers {"rate": N, "frames": BOOL}, and keeps the client's socket. */
void monitors_add(struct monitors *monitors, struct client *client, const json_t *request);
void monitors_close(struct monitors *monitors);

bool monitors_want_frames(const struct monitors *monitors);

/* Call often: it renews their allowances, and tells those that have caught up what they lost. */
void monitors_tick(struct monitors *monitors, double seconds);

void monitors_drop(struct monitors *monitors, const struct datapath *datapath,
		   const struct sample_record *sample);

/* `rule` is NULL for a manual ban. */
void monitors_ban(struct monitors *monitors, const struct prefix *prefix, const char *rule,
		  uint64_t until_ns);
void monitors_incident(struct monitors *monitors, json_t *incident);
void monitors_missed_bans(struct monitors *monitors, uint64_t count);
