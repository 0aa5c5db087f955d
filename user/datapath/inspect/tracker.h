/* How full the tables of the connection tracker are, and what it cannot follow. */
#pragma once

#include "datapath/datapath.h"

struct tracker_usage {
	uint64_t capacity; /* that max-flows promises; 0 if the policy has no use for the table */
	uint64_t used;	   /* live entries; from a sample, if max-flows has been raised */
	uint64_t evictions;
};

struct tracker_usage tracker_usage(const struct datapath *datapath, enum tracker_table table);

/* Adds the reasons to be degraded. */
void tracker_degraded(const struct datapath *datapath, string_list *lines);
