/* What the driver program makes of each packet before it hands it on. */
#pragma once

#include <linux/types.h>

#define MAX_BENCH_CORES 2

/* No verdict of XDP or tc. */
#define DRIVER_FAILED 99

#define MAX_LRU_RULES	   2
#define MAX_RESTORED_BYTES 128

struct lru_rule {
	__u64 cost_ns; /* of a packet; 0 for no rule */
	__u64 burst;
	__be32 mask; /* of the source; 0 for a total */
};

struct load {
	__u32 remote_offset; /* of the four bytes to rewrite */
	__u32 sources;	     /* 0 for all that there are */
	__u32 new_ports;     /* whether each packet has another source port; only for IPv4 */
	__u32 frame_size;    /* 0, or that of the frame which each packet starts from */
	__u8 frame[MAX_RESTORED_BYTES];
	struct lru_rule rules[MAX_LRU_RULES]; /* of lru_policy */
	struct {
		__u32 first; /* the number of its first source */
		__u32 next;  /* counts from there, and starts again after `sources` */
		__u32 packets;
	} __attribute__((aligned(64))) cores[MAX_BENCH_CORES];
};

#define LISTED_ENTRIES 1000000

struct listed_key {
	__u32 length;
	__be32 address;
};
