/* Signs that traffic which was meant to be normal holds a flood. */
#pragma once

#include "suggest/sketch.h"
#include "weir/packet.h"

#define FLOOD_MAGNITUDES 64

/* All zeroes has seen nothing. */
struct flood_signs {
	uint64_t packets;
	uint64_t syns;
	uint64_t strays;
	struct distinct sources;

	uint64_t second;
	uint64_t in_second;
	uint64_t busiest_second;
	uint64_t seconds[FLOOD_MAGNITUDES]; /* how many had 2^n to 2^(n+1) - 1 packets */
};

/* Call for each inbound packet that is not a reply. `stray` says that it looks like one anyway. */
void flood_add(struct flood_signs *signs, const struct packet *pkt, uint64_t now_ns, bool stray);

/* The plainest sign in words, or NULL. The caller frees it. */
char *flood_sign(const struct flood_signs *signs, uint64_t outbound_packets);
