/* Reports on standard output, for people or as JSON. */
#pragma once

#include "base/json.h"

void print_json(const json_t *value);

/* The table of rules and other traffic, from report_counters(). */
void print_counters(const json_t *report);

/* All of report_status(). */
void print_status(const json_t *report);

/* What the controller says to `bans`, and to a change. */
void print_bans(const json_t *report);
void print_outcome(const json_t *outcome);

/* From report_lists(). */
void print_lists(const json_t *lists);

/* print_incidents.c */
void print_incidents(const json_t *incidents);
void print_incident(const json_t *incident);

/* print_fleet.c: the "fleet" of a status, and its "standing". */
void print_fleet(const json_t *fleet);
void print_fleet_deadline(const json_t *in_force);
