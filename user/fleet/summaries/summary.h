/*
 * A summary: one host's answer to `status`, `bans` or `incidents`, cut down to a size that Redis
 * can hold for every host. It knows none of their fields, only that arrays can be long.
 *
 *   {"format": 1, "version": "0.2.0", "cut": {"bans": 100}, "report": {"bans": [...], ...}}
 *
 * "cut" names each array of the report that was cut, with the number of rows that are left.
 */
#pragma once

#include <jansson.h>

#include "base/error.h"

#define SUMMARY_MAX_ROWS  100	/* of each array at the top of a report */
#define SUMMARY_MAX_BYTES 65536 /* as in summaries.lua */

/* What a summary can be of. */
enum view {
	VIEW_STATUS,
	VIEW_BANS,
	VIEW_INCIDENTS,
	VIEW_COUNT,
};

/* The command of each, which is also its name in Redis. */
extern const char *const view_names[VIEW_COUNT];

/* Takes the reference to `report`. The caller frees the text. Of incidents, the newest stay. */
char *summary_write(enum view view, json_t *report);

/*
 * Reads what anyone with access to Redis may have written. In the result, all text is safe to
 * print, but any field of the report may be missing or of another type. NULL after an error.
 */
json_t *summary_read(const char *text, size_t size, struct error *err);

/* A JSON string that is safe to print, from text that may not be. */
json_t *summary_safe_text(const char *text);
