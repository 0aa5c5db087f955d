/*
 * Only a datagram's first fragment has its ports. Two entries make up for that:
 *
 * - The first fragment leaves its header, and the later ones are judged as if they had it.
 * - Orphans, which come before it and so have no ports, are added up as they pass. The first
 *   fragment pays for them in the rules that they missed. No datagram arrives without it.
 *
 *            63      46 45        40 39     32 31                 16 15          0
 *   header:  | expiry  | TCP flags  | proto   | source port or type | port        |
 *   tally:   | expiry  | 0          | proto   | packets             | bytes       |
 */
#pragma once

#include "lib/parser.h"
#include "lib/table.h"
#include "weir/timestamp.h"

enum fragment_entry {
	FRAGMENT_HEADER,
	FRAGMENT_TALLY,
};

#define FRAGMENT_TICKS(seconds) (((seconds)*NS_PER_SECOND >> FRAGMENT_TICK_SHIFT) + 1)
/*
 * A receiver waits for the other pieces for up to a minute. What was dropped has none to wait for.
 */
#define PASSED_LIFE_TICKS  FRAGMENT_TICKS(61)
#define DROPPED_LIFE_TICKS FRAGMENT_TICKS(1)

#define FRAGMENT_FLAGS_SHIFT 40
#define FRAGMENT_FLAGS	     0x3fu
#define FRAGMENT_PROTO_SHIFT 32
#define TALLY_MOST	     0xffffu

#define NO_ICMP_TYPE 255
#define MIXED_PROTOS 255

/* 0 once it has run out. The margin is for a value from a CPU with a newer clock. */
INLINE __u64 fragment_ticks_left(__u64 value, __u64 now_ns)
{
	const __u64 margin = 4;
	__u64 left = ((value >> FRAGMENT_TIME_SHIFT) - (now_ns >> FRAGMENT_TICK_SHIFT)) &
		     ~0ull >> FRAGMENT_TIME_SHIFT;

	return left & sign_mask(left - PASSED_LIFE_TICKS - margin) & sign_mask(-(value >> 1));
}

INLINE __u64 rank_fragment(const void *now_ns, __u64 value)
{
	return fragment_ticks_left(value, *(const __u64 *)now_ns) * RANK_IN_USE;
}

/* Apart for each direction, since a router may see a datagram in both. */
GLOBAL __u64 fragment_key(const struct packet *pkt, const struct config *config, __u32 direction)
{
	if (!pkt || !config)
		return 0;
	return hash_finish(key_of_pair(config, KEY_KIND_FRAGMENT, &pkt->tuple, &pkt->tuple.source,
				       &pkt->tuple.destination) +
			   config->seed.words[SEED_NUMBER] * pkt->fragment_id +
			   config->seed.words[SEED_PORTS] * (direction << 8 | pkt->fragment_proto));
}

/* 0 if there is none. */
GLOBAL __u64 fragment_read(const struct config *config, __u64 hash, __u32 entry, __u64 now_ns)
{
	__u64 value = config ? lookup_read(table_find_numbered(&config->fragments, CLASS_KEYS, hash,
							       entry))
			     : 0;

	return fragment_ticks_left(value, now_ns) ? value : 0;
}

GLOBAL int fragment_try_write(const struct config *config, __u64 hash, __u32 entry, __u64 value,
			      __u64 now_ns)
{
	return !config ||
	       table_put(table_find_numbered(&config->fragments, CLASS_KEYS, hash, entry), value,
			 rank_fragment, &now_ns);
}

GLOBAL int fragment_write(const struct config *config, __u64 hash, __u32 entry, __u64 value,
			  __u64 now_ns)
{
	for (int tries = 0; tries < MAX_TRIES; tries++)
		if (fragment_try_write(config, hash, entry, value, now_ns))
			break;
	return 0;
}

INLINE __u64 fragment_expiry(__u64 now_ns, __u64 life_ticks)
{
	return ((now_ns >> FRAGMENT_TICK_SHIFT) + life_ticks) << FRAGMENT_TIME_SHIFT;
}

INLINE __u64 header_pack(const struct tuple *tuple)
{
	return (__u64)(tuple->tcp_flags & FRAGMENT_FLAGS) << FRAGMENT_FLAGS_SHIFT |
	       (__u64)tuple->proto << FRAGMENT_PROTO_SHIFT |
	       (__u64)(is_icmp(tuple) ? tuple->icmp_type : tuple->source_port) << 16 | tuple->port;
}

INLINE void header_unpack(struct packet *pkt, __u64 header)
{
	struct tuple *tuple = &pkt->tuple;

	tuple->tcp_flags = header >> FRAGMENT_FLAGS_SHIFT & FRAGMENT_FLAGS;
	tuple->proto = (__u8)(header >> FRAGMENT_PROTO_SHIFT);
	tuple->source_port = (__u16)(header >> 16);
	tuple->port = (__u16)header;
	if (proto_has_ports(tuple->proto)) {
		pkt->flags |= PACKET_HAS_PORTS;
	} else if (is_icmp(tuple)) {
		tuple->icmp_type = (__u8)tuple->source_port;
		tuple->source_port = tuple->port;
	}
}

/* In IPv6 only the first fragment's protocol counts, so the others can hide from a rule on that. */
INLINE void tally_charge(struct packet *pkt, __u64 tally)
{
	__u32 packets = (__u16)(tally >> 16), bytes = (__u16)tally;

	pkt->charges[BASIS_NEEDS_FIRST_FRAGMENT] += packets;
	pkt->charges[BASIS_NEEDS_FIRST_FRAGMENT | BASIS_BYTES] += bytes;
	if ((__u8)(tally >> FRAGMENT_PROTO_SHIFT) != pkt->tuple.proto) {
		pkt->charges[0] += packets;
		pkt->charges[BASIS_BYTES] += bytes;
	}
}

INLINE __u64 tally_add(const struct packet *pkt, __u64 tally)
{
	__u64 packets = (__u16)(tally >> 16) + 1u;
	__u64 bytes = (__u16)tally + pkt->bytes, proto = pkt->tuple.proto;

	if (tally && (__u8)(tally >> FRAGMENT_PROTO_SHIFT) != proto)
		proto = MIXED_PROTOS;
	return (packets - subtract_or_zero(packets, TALLY_MOST)) << 16 |
	       proto << FRAGMENT_PROTO_SHIFT | (bytes - subtract_or_zero(bytes, TALLY_MOST));
}

/* Before a fragment is judged: gives a later one its ports, and a first one what it must pay. */
GLOBAL int fragments_follow(struct cpu_state *cpu, const struct config *config, __u32 direction)
{
	__u64 hash, value;

	if (!cpu || !config)
		return 0;
	cpu->packet.is_uncacheable = true;
	hash = fragment_key(&cpu->packet, config, direction);
	if (cpu->packet.flags & PACKET_LATER_FRAGMENT) {
		value = fragment_read(config, hash, FRAGMENT_HEADER, cpu->clock.now_ns);
		cpu->packet.tuple.icmp_type = NO_ICMP_TYPE;
		cpu->packet.is_orphan = !value;
		if (value)
			header_unpack(&cpu->packet, value);
		return 0;
	}
	value = fragment_read(config, hash, FRAGMENT_TALLY, cpu->clock.now_ns);
	if (value)
		tally_charge(&cpu->packet, value);
	/* The receiver may hold an earlier copy, so the life that one has earned stays. */
	value = fragment_ticks_left(fragment_read(config, hash, FRAGMENT_HEADER, cpu->clock.now_ns),
				    cpu->clock.now_ns);
	return fragment_write(
		config, hash, FRAGMENT_HEADER,
		fragment_expiry(cpu->clock.now_ns, larger(value, DROPPED_LIFE_TICKS)) |
			header_pack(&cpu->packet.tuple),
		cpu->clock.now_ns);
}

/* After a fragment has passed. */
GLOBAL int fragments_admit(const struct cpu_state *cpu, const struct config *config,
			   __u32 direction)
{
	__u64 hash, tally, expiry;

	if (!cpu || !config ||
	    (cpu->packet.flags & PACKET_LATER_FRAGMENT && !cpu->packet.is_orphan))
		return 0;
	hash = fragment_key(&cpu->packet, config, direction);
	tally = fragment_read(config, hash, FRAGMENT_TALLY, cpu->clock.now_ns);
	expiry = fragment_expiry(cpu->clock.now_ns, PASSED_LIFE_TICKS);
	if (cpu->packet.flags & PACKET_LATER_FRAGMENT)
		return fragment_write(config, hash, FRAGMENT_TALLY,
				      expiry | tally_add(&cpu->packet, tally), cpu->clock.now_ns);
	if (tally)
		fragment_write(config, hash, FRAGMENT_TALLY, 0, cpu->clock.now_ns);
	return fragment_write(config, hash, FRAGMENT_HEADER,
			      expiry | header_pack(&cpu->packet.tuple), cpu->clock.now_ns);
}
