/* Reports on standard output, for people or as JSON. */
#pragma once

#include <stdbool.h>

#include "base/json.h"

void print_json(const json_t *value);

/* The table of rules and other traffic, from report_counters(). */
void print_counters(const json_t *report);

/* All of report_status(). */
void print_status(const json_t *report);

/* What the controller says to `bans`, and to a change. */
void print_outcome(const json_t *outcome);

/* From report_lists(). */
void print_lists(const json_t *lists);

/* print_incidents.c */
void print_incidents(const json_t *incidents);
void print_incident(const json_t *incident);

/* print_fleet.c: the "fleet" of a status, and its "standing". */
void print_fleet(const json_t *fleet);
void print_fleet_deadline(const json_t *in_force);

/* Prints the pages of `bans` as one report. Start with `is_json`. */
struct ban_printer {
	bool is_json;
	size_t pages;
	size_t rows;
	bool has_labels; /* columns for them */
};

void print_bans_page(struct ban_printer *printer, const json_t *page);
