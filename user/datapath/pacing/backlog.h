/*
 * Works out how many packets a policy's leaky-bucket rules can queue, and how large an fq qdisc
 * must be to hold them. Needs no kernel.
 */
#pragma once

#include "datapath/pacing/qdisc.h"
#include "policy/policy.h"

#define BACKLOG_MAX_PACKETS 65536

/* All zeroes if nothing is paced. */
struct backlog {
	uint64_t least_packets; /* of one key, if its packets are large */
	uint64_t most_packets;	/* of one key, if they are small */
	uint64_t all_packets;	/* of all keys */
	uint64_t delay_ns;
};

struct backlog backlog_of_rule(const struct rule *rule);
void backlog_add(struct backlog *sum, const struct backlog *more);

/* The least that will do, which is one key's backlog. */
struct fq_size backlog_least_size(const struct backlog *backlog);

/* What weir gives its own fq. */
struct fq_size backlog_ample_size(const struct backlog *backlog);
