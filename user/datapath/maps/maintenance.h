/*
 * Runs the table maintenance jobs of weir/maintenance.h. They run as a BPF program: if user space
 * took a set's lock and was killed, the set would stay locked.
 */
#pragma once

#include "datapath/private.h"

/*
 * Finishes what a change of policy left: moves keys to resized tables, trims debts and converts the
 * keys of retired overrides. Also sweeps tables whose time has come.
 */
int maintenance_finish(struct datapath *datapath, struct error *err);

/* `to` is the flow table of `config`, or its table of known clients. */
int maintenance_migrate_flows(struct datapath *datapath, const struct config *config,
			      const struct table_ref *from, const struct table_ref *to,
			      struct error *err);

/* Moves the connections of a `connections` rule that is in force to the table `to`. */
int maintenance_migrate_connections(struct datapath *datapath, const struct rule_config *rule,
				    const struct table_ref *to, struct error *err);

/* Adds to `flows`, `known` or `senders` of `config`, if it has that table. Newer entries stay. */
int maintenance_add_entries(struct datapath *datapath, const struct config *config,
			    const struct table_ref *table, const flow_list *entries,
			    struct error *err);

int maintenance_raise_debts(struct datapath *datapath, const struct job_debt *debts, size_t count,
			    struct error *err);
