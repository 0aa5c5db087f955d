/* Makes, tidies and frees the state tables. */
#pragma once

#include "base/memory.h"
#include "datapath/datapath.h"
#include "datapath/maps.h"

/* Tables that have been made, and are not yet in their racks. */
struct new_tables {
	VECTOR(uint32_t) ids[SHELF_COUNT];
	VECTOR(int) fds[SHELF_COUNT];
	uint32_t last_ids[SHELF_COUNT];
};

/* The sets that a table needs for `keys` keys; one for a total, which is 0 keys. */
uint32_t table_sets_for(uint32_t keys);

int tables_make(const struct maps *maps, struct new_tables *tables, uint32_t sets,
		struct table_ref *table, struct error *err);

/* Either call empties `tables`. */
int tables_install(struct maps *maps, struct new_tables *tables, struct error *err);
void tables_discard(struct new_tables *tables);

/* Frees tables that `config` does not use. That is slow, so it stops early; true if it finished. */
bool tables_release_unused(struct maps *maps, const struct config *config);

/*
 * With `trim`, cuts every debt down to the burst. Always moves the levels of long idle keys up, so
 * that the meter cannot wrap around to them.
 */
int table_sweep(const struct maps *maps, const struct rule_config *rule, bool trim,
		struct error *err);

/* From a sample, for a large table. */
struct table_usage table_usage(const struct maps *maps, const struct rule_config *rule,
			       uint64_t now_ns);
