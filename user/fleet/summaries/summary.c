#include "fleet/summaries/summary.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "policy/text.h"

#define FORMAT	  1
#define MAX_DEPTH 16

const char *const view_names[VIEW_COUNT] = {
	[VIEW_STATUS] = "status",
	[VIEW_BANS] = "bans",
	[VIEW_INCIDENTS] = "incidents",
};

/* A copy of `report` with at most `rows` in each array. Those that lose some are noted in `cut`. */
static json_t *cut_arrays(enum view view, json_t *report, size_t rows, json_t *cut)
{
	json_t *copy = json_copy(report), *value;
	const char *name;

	json_object_foreach(report, name, value) {
		size_t first = view == VIEW_INCIDENTS ? json_array_size(value) - rows : 0;
		json_t *kept;

		if (json_array_size(value) <= rows)
			continue;
		kept = json_array();
		for (size_t i = 0; i < rows; i++)
			json_array_append(kept, json_array_get(value, first + i));
		json_object_set_new(copy, name, kept);
		json_object_set_new(cut, name, json_integer((json_int_t)rows));
	}
	return copy;
}

/* Takes the reference to `report`. */
static char *write_whole(json_t *report, json_t *cut)
{
	json_auto_t *summary = json_pack("{si ss sO so}", "format", FORMAT, "version", WEIR_VERSION,
					 "cut", cut, "report", report);

	return json_dumps(summary, JSON_COMPACT);
}

/* Takes out each member that is no array, and would take up much of a summary by itself. */
static void drop_large_members(json_t *report, json_t *cut)
{
	const char *name;
	json_t *value;
	void *next;

	json_object_foreach_safe(report, next, name, value) {
		if (json_is_array(value) ||
		    json_dumpb(value, NULL, 0, JSON_COMPACT | JSON_ENCODE_ANY) <=
			    SUMMARY_MAX_BYTES / 4)
			continue;
		json_object_set_new(cut, name, json_integer(0));
		json_object_del(report, name);
	}
}

char *summary_write(enum view view, json_t *report)
{
	json_auto_t *whole = report, *cut = json_object();

	drop_large_members(whole, cut);
	for (size_t rows = SUMMARY_MAX_ROWS;; rows /= 2) {
		char *text = write_whole(cut_arrays(view, whole, rows, cut), cut);

		if (strlen(text) <= SUMMARY_MAX_BYTES || !rows)
			return text;
		free(text);
	}
}

json_t *summary_safe_text(const char *text)
{
	return json_text(text_is_visible(text) ? text : text_show(text).text);
}

/* Escapes what a terminal would act on. False for what no report of weir's can hold. */
static bool make_safe(json_t *json, unsigned int depth)
{
	const char *name;
	json_t *value;
	size_t i;

	if (depth > MAX_DEPTH)
		return false;
	if (json_is_string(json) && !text_is_visible(json_string_value(json)))
		return !json_string_set(json, text_show(json_string_value(json)).text);
	json_array_foreach(json, i, value)
		if (!make_safe(value, depth + 1))
			return false;
	json_object_foreach(json, name, value)
		if (!text_is_visible(name) || !make_safe(value, depth + 1))
			return false;
	return true;
}

json_t *summary_read(const char *text, size_t size, struct error *err)
{
	json_auto_t *json = size <= SUMMARY_MAX_BYTES ? json_loadb(text, size, 0, NULL) : NULL;
	json_t *version = json_object_get(json, "version"), *cut = json_object_get(json, "cut");
	json_t *report = json_object_get(json, "report");

	if (!json)
		error_set(err, -EBADMSG, "its summary is not JSON of up to %d bytes",
			  SUMMARY_MAX_BYTES);
	else if (number_at(json, "format") > FORMAT)
		error_set(err, -EBADMSG, "its summary has a newer format; ask from that host");
	else if (number_at(json, "format") != FORMAT || !json_is_string(version) ||
		 !json_is_object(cut) || !json_is_object(report) || !make_safe(json, 0))
		error_set(err, -EBADMSG, "its summary is not one that weir writes");
	else
		return json_pack("{sO sO sO}", "version", version, "cut", cut, "report", report);
	return NULL;
}
