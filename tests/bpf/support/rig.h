/* A private datapath whose XDP program two threads run at once. Skips the test without root. */
#pragma once

#include <pthread.h>

#include "datapath/private.h"
#include "datapath/simulator.h"

#define RIG_FRAME_BYTES 64
#define RIG_IFINDEX	1 /* where a test run says that its packet came in */

struct rig {
	struct datapath *datapath;
	pthread_t threads[2];
	int program_fd;
	int egress_fd; /* or 0 */
	uint32_t sources;
	uint32_t calls;
	bool stopping;
	uint64_t sent;
	uint64_t passed;
};

void rig_need_root(void);

/* A SYN of 50 bytes from 10.0.0.0 plus `source`. Each `call` is another connection. */
void rig_frame(uint8_t frame[RIG_FRAME_BYTES], uint32_t source, uint32_t call);

/*
 * Whether the simulator passes that frame, coming in at that time. A `connections` rule is sent the
 * end of its handshake instead, here and by the threads.
 */
bool rig_passes(struct simulator *simulator, uint32_t source, uint32_t call, uint64_t now_ns);

/* The program is loaded with `features`, which must cover every policy of the test. */
void rig_open(struct rig *rig, const char *policy, uint64_t features);
void rig_apply(struct rig *rig, const char *text);

/* Both threads go round the same sources, from 10.0.0.0 up. */
void rig_start(struct rig *rig, uint32_t sources);
void rig_wait_for_packets(struct rig *rig, uint64_t packets);
void rig_stop(struct rig *rig);
