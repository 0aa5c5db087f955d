/* Writes the kernel's table of manual bans, which weir/ban_table.h describes. */
#pragma once

#include "datapath/datapath.h"

struct ban_table;

/* Whether the kernel has any ban, perhaps from an earlier controller. */
bool ban_table_is_in_use(const struct datapath *datapath);

/* An empty table for `room` prefixes, which packets do not see yet. NULL after an error. */
struct ban_table *ban_table_new(struct datapath *datapath, size_t room, struct error *err);

/* Puts it in force, in place of any other, with no gap. */
int ban_table_install(struct ban_table *table, struct error *err);

/* One that is in force stays in force. Takes NULL too. */
void ban_table_free(struct ban_table **held);

/* Takes NULL too. Lifted bans use up room until the table is replaced. */
bool ban_table_has_room(const struct ban_table *table, size_t more);

/* 0 lifts the ban. False if the prefix finds no slot, which is rare while there is room. */
bool ban_table_set(struct ban_table *table, const struct prefix *prefix, uint64_t until_ns);

/* The same, but a ban that ends later stays. */
bool ban_table_extend(struct ban_table *table, const struct prefix *prefix, uint64_t until_ns);
