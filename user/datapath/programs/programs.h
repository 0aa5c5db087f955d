/* Loads the BPF object, cut down to a set of features, over the maps of an instance. */
#pragma once

#include "datapath/maps/maps.h"

enum program_id {
	PROGRAM_XDP,
	PROGRAM_INGRESS,
	PROGRAM_EGRESS,
	PROGRAM_HANDOVER,
	PROGRAM_PACER,
	PROGRAM_MAINTENANCE,
	PROGRAM_COUNT,
};

/* Each program is verified only when something first needs it. */
struct programs {
	const struct maps *maps;
	uint64_t features;
	int fds[PROGRAM_COUNT];
};

struct programs programs_for(const struct maps *maps, uint64_t features);

/* Returns a descriptor that `programs` owns, or -errno. */
int programs_get(struct programs *programs, enum program_id id, struct error *err);

void programs_close(struct programs *programs);
