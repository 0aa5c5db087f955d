/* Carries the sources of `exempt: known` across a reboot. They are held as keyed hashes. */
#pragma once

#include "datapath/datapath.h"
#include "weir/key.h"

struct known_source {
	uint64_t hash;
	uint64_t age_ns; /* since it last had a connection */
};

struct known_sources {
	uint64_t secret[KNOWN_SECRET_WORDS];
	VECTOR(struct known_source) sources; /* the caller frees `items` */
};

/* False if the policy in force has no `exempt: known`. */
bool known_export(const struct datapath *datapath, struct known_sources *known);

/* Call before the first datapath_apply(). Does nothing if the kernel still has a policy. */
void known_import(struct datapath *datapath, const struct known_sources *known);
