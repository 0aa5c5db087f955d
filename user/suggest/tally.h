/*
 * The envelopes of one class of traffic: of its total, and of its worst source.
 *
 * Sources are followed exactly while memory lasts. After that, one that loses its place leaves its
 * levels to its set, and each newcomer there starts from them. The envelope may then be too large,
 * but never too small.
 */
#pragma once

#include <stddef.h>

#include "suggest/envelope.h"
#include "weir/packet.h"

/* All zeroes has seen nothing. */
struct tally {
	uint64_t packets;
	struct envelope each_source;
	struct envelope total;
	struct stream all_sources;
	struct envelope syns; /* the part of the total that has that flag */
	struct stream all_syns;
	struct source_set *sets;
	uint32_t set_count;
	bool crowded; /* a source that still mattered has lost its place */
};

/* Growth comes out of `spare_bytes`, which tallies share, and tally_clear() gives it back. */
void tally_add_source(struct tally *tally, const struct packet *pkt, uint64_t now_ns,
		      size_t *spare_bytes);
void tally_add_total(struct tally *tally, const struct packet *pkt, uint64_t now_ns);
void tally_clear(struct tally *tally, size_t *spare_bytes);

/* Stands for the IPv4 address or the IPv6 /64. Two that collide count as one, which is safe. */
uint64_t source_key(const struct tuple *tuple);
