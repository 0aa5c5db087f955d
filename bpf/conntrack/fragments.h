/* A later fragment has no ports. It takes those of a first fragment of the last second. */
#pragma once

#include "lib/parser.h"
#include "lib/table.h"
#include "weir/timestamp.h"

#define FRAGMENT_LIFE_TICKS (NS_PER_SECOND >> FRAGMENT_TICK_SHIFT)

#define NO_ICMP_TYPE 255

/* 0 once it has run out. The margin is for a value from a CPU with a newer clock. */
INLINE __u64 fragment_ticks_left(__u64 value, __u64 now_ns)
{
	const __u64 margin = 64;
	__u64 left = ((value >> FRAGMENT_TIME_SHIFT) + FRAGMENT_LIFE_TICKS + 1 -
		      (now_ns >> FRAGMENT_TICK_SHIFT)) &
		     0xffffff;
	return left & sign_mask(left - FRAGMENT_LIFE_TICKS - margin);
}

INLINE __u64 rank_fragment(const void *now_ns, __u64 value)
{
	return fragment_ticks_left(value, *(const __u64 *)now_ns) * RANK_IN_USE;
}

GLOBAL int fragment_try_remember(const struct table_ref *table, __u64 hash, __u64 value,
				 __u64 now_ns)
{
	return !table ||
	       table_put(table_find(table, CLASS_KEYS, hash), value, rank_fragment, &now_ns);
}

INLINE void fragment_remember(const struct table_ref *table, __u64 hash,
			      const struct cpu_state *cpu)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	__u64 now_ns = cpu->clock.now_ns;
	__u64 value =
		now_ns >> FRAGMENT_TICK_SHIFT << FRAGMENT_TIME_SHIFT | (__u64)tuple->proto << 32 |
		(__u64)(is_icmp(tuple) ? tuple->icmp_type : tuple->source_port) << 16 | tuple->port;

	for (int tries = 0; tries < MAX_TRIES; tries++)
		if (fragment_try_remember(table, hash, value, now_ns))
			return;
}

INLINE void fragment_recall(const struct table_ref *table, __u64 hash, struct cpu_state *cpu)
{
	struct tuple *tuple = &cpu->packet.tuple;
	const __u64 *slot = lookup_value(table_find(table, CLASS_KEYS, hash));
	__u64 value;

	tuple->icmp_type = NO_ICMP_TYPE;
	tuple->tcp_flags = 0;
	if (!slot)
		return;
	value = READ_ONCE(*slot);
	if (!fragment_ticks_left(value, cpu->clock.now_ns))
		return;
	tuple->proto = (__u8)(value >> 32);
	tuple->source_port = (__u16)(value >> 16);
	tuple->port = (__u16)value;
	if (proto_has_ports(tuple->proto)) {
		cpu->packet.flags |= PACKET_HAS_PORTS;
	} else {
		tuple->icmp_type = (__u8)tuple->source_port;
		tuple->source_port = tuple->port;
	}
}

GLOBAL int fragments_follow(struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt;
	__u64 hash;

	if (!cpu || !config)
		return 0;
	pkt = &cpu->packet;
	cpu->packet.is_uncacheable = true;
	hash = hash_finish(key_of_pair(config, KEY_KIND_FRAGMENT, &pkt->tuple, &pkt->tuple.source,
				       &pkt->tuple.destination) +
			   config->seed.words[SEED_NUMBER] * pkt->fragment_id +
			   config->seed.words[SEED_PORTS] * pkt->fragment_proto);

	if (pkt->flags & PACKET_LATER_FRAGMENT)
		fragment_recall(&config->fragments, hash, cpu);
	else
		fragment_remember(&config->fragments, hash, cpu);
	return 0;
}
