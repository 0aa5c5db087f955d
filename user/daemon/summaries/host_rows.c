#include "daemon/summaries/host_rows.h"

#include <stdlib.h>
#include <string.h>

#define ALIVE_MS 3000

bool host_is_alive(const struct asked_host *host)
{
	return host->silent_ms < ALIVE_MS;
}

static bool is_current(const struct question_round *round, const struct asked_host *host)
{
	return host->answered >= round->question;
}

static const char *state_of(const struct question_round *round, const struct asked_host *host)
{
	if (!host->has_heartbeat && !is_current(round, host))
		return "unsupported";
	if (host->flaw)
		return "invalid";
	if (!host->summary)
		return "silent";
	return is_current(round, host) ? "current" : "stale";
}

/* A host that reboots gets a new id, and its old one is no silent host. */
static bool is_replaced(const struct question_round *round, const struct asked_host *host)
{
	for (size_t i = 0; !host_is_alive(host) && i < round->hosts.count; i++)
		if (round->hosts.items[i].silent_ms < host->silent_ms &&
		    json_equal(round->hosts.items[i].name, host->name))
			return true;
	return false;
}

static json_t *whole_seconds(bool is_known, uint64_t time_ms)
{
	return is_known ? json_integer((json_int_t)(time_ms / 1000)) : json_null();
}

static json_t *row_of(const struct question_round *round, const struct asked_host *host)
{
	bool has_report = host->summary && (host->has_heartbeat || is_current(round, host));
	json_t *row = json_pack(
		"{sO ss so so sO? sn s{} sn}", "name", host->name, "state", state_of(round, host),
		"silent_for",
		whole_seconds(host->has_heartbeat && !is_current(round, host), host->silent_ms),
		"age", whole_seconds(has_report, host->age_ms), "error", host->flaw, "version",
		"cut", "report");

	if (has_report)
		json_object_update(row, host->summary);
	return row;
}

static int by_name(const void *first, const void *second)
{
	const struct asked_host *a = first, *b = second;

	return strcmp(json_string_value(a->name), json_string_value(b->name))
		       ?: strcmp(a->id, b->id);
}

json_t *host_rows(const struct question_round *round)
{
	size_t count = round->hosts.count;
	AUTO_FREE struct asked_host *sorted =
		memory_copy(round->hosts.items, count, sizeof(*sorted));
	json_t *rows = json_array();

	qsort(sorted, count, sizeof(*sorted), by_name);
	for (size_t i = 0; i < count; i++)
		if (is_current(round, &sorted[i]) || !is_replaced(round, &sorted[i]))
			json_array_append_new(rows, row_of(round, &sorted[i]));
	return json_pack("{so sI}", "hosts", rows, "hosts_left_out", (json_int_t)round->left_out);
}
