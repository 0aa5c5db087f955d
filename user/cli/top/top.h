/*
 * `weir top`: rates.c asks the controller and makes a snapshot, view.c lays that out on a canvas,
 * and screen.c shows it on a terminal and takes keys.
 */
#pragma once

#include <jansson.h>

#include "cli/command.h"
#include "cli/top/canvas.h"

#define TOP_HISTORY 60 /* seconds */
#define TOP_BAN_FOR "10m"

struct sort_order {
	const char *key; /* in a row of the snapshot */
	const char *name;
};

#define SORT_ORDERS 5

extern const struct sort_order sort_orders[SORT_ORDERS];

struct top {
	const struct invocation *call;
	json_t *snapshot; /* what --json prints */
	json_t *baseline; /* the answer that the rules' rates are measured from */
	json_t *history;  /* for each rule's name, its last rates */
	uint64_t since_ns;

	size_t order;
	char filter[48];
	char selected[52]; /* a source, or "" for the first */
	bool is_live;
	bool shows_help;
	struct error problem; /* why the snapshot is old, or "" */
	struct error footer;  /* a prompt or its result, shown in place of the key help; or "" */
};

/* Takes a new snapshot. `with_rates` measures the rules' rates, since the last call that did. */
int top_refresh(struct top *top, bool with_rates, struct error *err);

/* The rows of "rules" or "sources" that the filter leaves. The caller owns the array. */
json_t *top_rows(const struct top *top, const char *list);

/* Where the selected source is among those rows. */
size_t top_selection(const struct top *top, const json_t *sources);

void top_draw(const struct top *top, struct canvas *canvas);

/* Runs until a key or a signal ends it. */
int top_show(struct top *top, struct error *err);
