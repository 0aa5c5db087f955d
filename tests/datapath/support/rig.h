/* A private datapath whose XDP program two threads run at once. Skips the test without root. */
#pragma once

#include <pthread.h>

#include "datapath/private.h"

struct rig {
	struct datapath *datapath;
	pthread_t threads[2];
	int program_fd;
	uint32_t sources;
	bool stopping;
	uint64_t sent;
	uint64_t passed;
};

/* The program is loaded with `features`, which must cover every policy of the test. */
void rig_open(struct rig *rig, const char *policy, uint64_t features);
void rig_apply(struct rig *rig, const char *text);

/* Both threads go round the same sources, from 10.0.0.0 up. */
void rig_start(struct rig *rig, uint32_t sources);
void rig_wait_for_packets(struct rig *rig, uint64_t packets);
void rig_stop(struct rig *rig);
