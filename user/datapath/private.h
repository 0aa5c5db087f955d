/* The inside of struct datapath, for this folder and for tests that run the programs themselves. */
#pragma once

#include "datapath/datapath.h"
#include "datapath/hooks.h"
#include "datapath/maps.h"
#include "datapath/program.h"

struct datapath {
	struct maps maps;
	struct programs programs;
	struct hooks *hooks;   /* NULL for private maps */
	struct config *config; /* in force; NULL before the first policy */
	struct policy policy;
	bool applied; /* by this process; until then the hooks run programs that it does not hold */
	char *pins;
	bool replay;

	bool has_unused_tables;
	uint64_t swept_meters[COUNTER_IDS];
	uint64_t ports_checked_ns;
};

/* The time that the packet path sees. */
uint64_t datapath_now_ns(const struct datapath *datapath);
