/* Times XDP programs by the kernel's test runs, behind a driver that rewrites the source. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include <bpf/libbpf.h>

#include "datapath/private.h"

#define SPOOFED 0 /* a new source for each packet */

/* One program under one load. */
struct subject {
	const char *rival;  /* a program of rivals.bpf.c, or */
	const char *policy; /* weir with this policy */
	char *(*make_policy)(void);
	void (*prepare)(struct bpf_object *rivals, struct datapath *datapath);
	uint32_t sources; /* a power of two, or SPOOFED */
	bool must_match;  /* dies unless the first rule judges nearly every packet */
	bool ipv6;
	bool syns; /* IPv4 SYNs, each of a new connection, in place of UDP */
};

struct figures {
	double cost_ns;	  /* of a packet, less that of a program that only drops */
	double key_bytes; /* of the first rule's tables, over its max-sources; 0 with no rule */
};

/* Costs are medians of interleaved runs. */
void harness_compare(const char *rivals_path, const struct subject subjects[2], int cores,
		     struct figures figures[2]);

void harness_die(const char *what) __attribute__((noreturn));
