/*
 * Statistics of one class of traffic: the envelopes of its total and of its heaviest source.
 *
 * Sources are tracked exactly, in a set-associative table, while memory lasts. After that an
 * evicted source leaves its bucket levels to its set, and each new source there starts from them.
 * The envelope may then be too large, but never too small.
 */
#pragma once

#include <stddef.h>

#include "suggest/envelope.h"
#include "weir/packet.h"

/* All zeroes has seen nothing. */
struct traffic_stats {
	uint64_t packets;
	struct envelope each_source;
	struct envelope total;
	struct stream all_sources;
	struct envelope syns; /* of the packets with the SYN flag */
	struct stream all_syns;
	struct source_set *sets;
	uint32_t set_count;
	bool crowded; /* a source was evicted while it still mattered */
};

/*
 * The table grows out of `spare_bytes`, a budget that all classes share. traffic_stats_clear()
 * gives the memory back.
 */
void traffic_stats_add_source(struct traffic_stats *stats, const struct packet *pkt,
			      uint64_t now_ns, size_t *spare_bytes);
void traffic_stats_add_total(struct traffic_stats *stats, const struct packet *pkt,
			     uint64_t now_ns);
void traffic_stats_clear(struct traffic_stats *stats, size_t *spare_bytes);

/* A hash of the IPv4 address or the IPv6 /64. Two that collide count as one, which is safe. */
uint64_t source_key(const struct tuple *tuple);
