/*
 * Bans and allows as JSON, for `bans` and `explain`. docs/json.md has the fields. The caller owns
 * it.
 */
#pragma once

#include <jansson.h>

#include "datapath/datapath.h"
#include "state/ban_list.h"

#define BANS_A_PAGE 5000

struct ban_sources {
	const struct ban_list *manual;
	const timed_prefix_list *allows;
	const struct datapath *datapath;
};

struct ban_query {
	uint64_t from;	   /* the "next" of the page before, or 0 */
	size_t most;	   /* manual bans */
	bool is_only_page; /* so it is the last, even if more manual bans are left */
	const char *by;
	bool only_group; /* those that came through the socket of `ban-group`, and no allows */
};

/* {bans, allows} that hold the address. */
json_t *report_bans_covering(const struct ban_sources *sources, const struct prefix *address);

/*
 * {bans, allows}, and "next" unless it is the last page, which has the automatic bans and the
 * allows.
 */
json_t *report_bans(const struct ban_sources *sources, const struct ban_query *query);

/* A page for a request {command, by, from}. */
int report_bans_asked(const struct ban_sources *sources, const json_t *request, bool only_group,
		      json_t **page, struct error *err);
