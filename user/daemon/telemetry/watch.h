/*
 * Reads what the packet path reports, for the log, the adaptive rules, incidents, `top` and
 * `monitor`. All packets are sampled only while one of the last three is open, and the kernel stops
 * by itself if the controller dies.
 */
#pragma once

#include "daemon/control/control.h"
#include "daemon/incidents/incidents.h"
#include "datapath/datapath.h"
#include "detect/adaptive.h"
#include "state/ban_list.h"

#define WATCH_SAMPLES_A_SECOND 30000 /* on all cores together */

struct watch;

struct watch *watch_open(struct event_base *base, struct datapath *datapath,
			 struct adaptive *adaptive, struct incidents *incidents);

/* Call after each commit. */
void watch_follow(struct watch *watch);

/* Reads what still waits. */
void watch_close(struct watch *watch);

/*
 * traffic_report() for {"since_ns": N, "sort": KEY}, with "now_ns". A client's first request has no
 * "since_ns", and its next ones have the "now_ns" of that. Each keeps sampling on for a moment.
 */
json_t *watch_top(struct watch *watch, const json_t *request);

void watch_monitor(struct watch *watch, struct client *client, const json_t *request);

/* Tells monitors that an incident has opened or ended. */
void watch_incident(struct watch *watch, json_t *incident);

/* Tells monitors of a manual ban. */
void watch_ban(struct watch *watch, const struct manual_ban *ban);

/* `handler` hears of each ban that is earned here. */
typedef void earned_ban_handler(void *context, const struct prefix *prefix, const char *rule,
				uint64_t until_ns);
void watch_earned_bans(struct watch *watch, earned_ban_handler *handler, void *context);

/* The samples that a core may take in a jiffy, so that all together take about what is wanted. */
double watch_steer(double a_jiffy, double jiffy_seconds, double samples_a_second);
