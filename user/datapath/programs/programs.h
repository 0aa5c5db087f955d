/* Loads the policy programs of bpf/weir.bpf.c, for a set of features, over an instance's maps. */
#pragma once

#include "datapath/maps/maps.h"

struct programs {
	const struct maps *maps;
	uint64_t features;
	int fds[PROGRAM_COUNT]; /* -1 until it is loaded */
};

/* Loads nothing yet. */
struct programs programs_for(const struct maps *maps, uint64_t features);

/* Loads those that are still lacking, of a mask with a bit for each enum program_id. */
int programs_load(struct programs *programs, unsigned int wanted, struct error *err);

/* Loads it if need be. Returns a descriptor that `programs` owns, or -errno. */
int programs_get(struct programs *programs, enum program_id id, struct error *err);

void programs_close(struct programs *programs);
