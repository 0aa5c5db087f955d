/* What is usual for one rule: a uniform sample of its quiet times. Needs no kernel or clock. */
#pragma once

#include "base/memory.h"
#include "detect/pattern.h"

#define BASELINE_PACKETS 2048

struct usual_packet {
	union fingerprint print;
	uint64_t rate; /* of the rule, in packets a second, when it came */
};

/* All zeroes is empty; free `packets.items`. */
struct baseline {
	VECTOR(struct usual_packet) packets;
	uint64_t offered; /* packets, since it was empty */
};

void baseline_offer(struct baseline *baseline, const struct usual_packet *packet, uint64_t random);

/* The part of a baseline that a search goes by. The caller frees `prints.items`. */
struct usual {
	VECTOR(union fingerprint) prints;
	size_t sources; /* different ones, which tells how far it can be trusted */
};

/* Leaves out the busiest times, since a flood that rose slowly was under the cap at first. */
struct usual baseline_usual(const struct baseline *baseline);

/* The part of real traffic that fits a pattern, when `hits` of the usual packets do. */
double usual_share(const struct usual *usual, size_t hits, const struct pattern *pattern);
double usual_share_of(const struct usual *usual, const struct pattern *pattern);
