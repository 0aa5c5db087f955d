/*
 * Keeps a record of each time that a rule limits heavily. For each rule a trigger (trigger.h) reads
 * the counters, samples fill in who and what (evidence.h), and the archive (archive.h) stores the
 * result. An incident is a JSON object that stands by itself, as docs/json.md describes it.
 */
#pragma once

#include "daemon/changes/commit.h"
#include "detect/adaptive.h"

#define INCIDENT_VERSION 1

struct incidents;

/* Hears of each incident twice: as it opens, and with an "end". */
typedef void incident_handler(void *context, json_t *incident);

/* A policy must be in force. */
struct incidents *incidents_open(const struct committer *committer, const struct adaptive *adaptive,
				 const char *instance, incident_handler *handler, void *context);

/* Open incidents are stored as open; the next controller ends them, and tells its handler. */
void incidents_close(struct incidents *incidents);

/* Call after each change of the policy. The incident of a rule that is gone ends. */
void incidents_follow(struct incidents *incidents);

/* Reads the counters. Returns whether the next call is due in TRIGGER_TICK_NS, or in a second. */
bool incidents_tick(struct incidents *incidents, uint64_t now_ns);

bool incidents_want_samples(const struct incidents *incidents);
void incidents_add_sample(struct incidents *incidents, const struct sample_record *sample);

/* All that are kept, oldest first. The caller owns the array. */
json_t *incidents_list(const struct incidents *incidents);

/* One, with its "frames"; or NULL. The caller owns it. */
json_t *incidents_get(const struct incidents *incidents, uint64_t id);

/* Adds the open "incidents" to a status, and {open, count} as "incidents" to each of its rules. */
void incidents_report(const struct incidents *incidents, json_t *status);
