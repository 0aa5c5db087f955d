/* What the packet path has done, as the JSON of `status` and `replay`. The caller owns it. */
#pragma once

#include <jansson.h>

#include "daemon/health.h"
#include "datapath/datapath.h"
#include "detect/adaptive.h"
#include "state/history.h"

/* {rules: [{name, limit, passed, limited, exempt, table}], other: {...}} */
json_t *report_counters(const struct datapath *datapath);

/* The counters, and all else that the kernel can tell with no controller. */
json_t *report_status(const struct datapath *datapath, const char *instance);

/* Adds a sentence for each thing that is amiss on an interface. */
void report_degraded(const struct datapath *datapath, string_list *lines);

/* Adds "adaptive" to each rule of report_counters(). */
void report_adaptive(json_t *report, const struct adaptive *adaptive);

/* Adds to a status what the controller knows besides. */
void report_history(json_t *status, const struct history *history, const struct datapath *datapath,
		    size_t manual_bans);

/* A whole number, or null for FOREVER_NS. */
json_t *report_seconds_left(uint64_t until_ns, uint64_t now_ns);

/* The seconds that are left to confirm in, or null. */
json_t *report_deadline(const struct history *history);

/* The answer to a change: {changes, confirm_in}, and "not_stored" with its cause if it is not. */
json_t *report_outcome(const string_list *changes, const struct history *history,
		       const struct health *health);

json_t *report_lines(const string_list *lines);
json_t *report_lists(const list_set *lists);
