/* Times programs by the kernel's test runs, behind a driver that rewrites the remote address. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <bpf/libbpf.h>

#include "datapath/private.h"
#include "frames.h"
#include "load.h"

#define SPOOFED 0 /* a new source for each packet */

/* What weir's rules must do with 99% of the packets, or the row measures something else. */
enum fate {
	FATE_ANY,
	FATE_MATCHED,
	FATE_PASSED,
	FATE_EXEMPT,
	FATE_LIMITED,
	FATE_ANSWERED,
};

/* One program under one load. */
struct subject {
	const char *rival;  /* a program of rivals.bpf.c, or */
	const char *policy; /* weir with this policy */

	struct lru_rule lru_rules[MAX_LRU_RULES]; /* for the rival lru_policy */
	char *(*make_policy)(void);
	void (*prepare)(struct bpf_object *rivals, struct datapath *datapath);
	uint32_t sources; /* how many, or SPOOFED */
	enum fate fate;
	struct shape shape; /* each SYN has a new port */
	bool at_tc;	    /* else at XDP, unless it is outbound */
	bool own_sources;   /* each core has so many of its own, as from a NIC */
	int cores;	    /* 0 for those of the comparison */
	bool connected;	    /* likewise, with TCP open to them */
	bool watched;	    /* sampled with frames, as for `top` and `monitor --pcap` */
	bool quiet;	    /* too few packets in a jiffy for the core to count as busy */
};

struct figures {
	double cost_ns;	    /* of a packet, less that of a program that only drops */
	double table_bytes; /* of the first rule; 0 with no rule */
	double key_bytes;   /* the same, over its max-sources */
};

/*
 * Costs are the means of the middle third of interleaved runs. The subjects must agree in their
 * hook and `quiet`.
 */
void harness_compare(const char *rivals_path, const struct subject subjects[2], int cores,
		     struct figures figures[2]);

void harness_die(const char *what) __attribute__((noreturn));
