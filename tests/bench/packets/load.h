/* What the driver program makes of each packet before it hands it on. */
#pragma once

#include <linux/types.h>

#define MAX_BENCH_CORES 2

struct load {
	__u32 source_offset; /* of the four bytes to rewrite */
	__u32 source_mask;   /* sources - 1 */
	__u32 new_ports;     /* whether each packet has another source port; only for IPv4 */
	struct {
		__u32 next;
	} __attribute__((aligned(64))) cores[MAX_BENCH_CORES];
};

#define LISTED_ENTRIES 1000000

struct listed_key {
	__u32 length;
	__be32 address;
};
