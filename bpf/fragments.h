/* A later fragment has no ports of its own. It takes those of a first fragment of the last second.
 */
#pragma once

#include "notes.h"
#include "parse.h"

/* A value is the time in ticks of about 1 ms, then the protocol and the two ports. */
#define FRAGMENT_TICK_SHIFT 20
#define FRAGMENT_TIME_SHIFT 40
#define FRAGMENT_LIFE_TICKS (NS_PER_SECOND >> FRAGMENT_TICK_SHIFT)

#define NO_ICMP_TYPE 255

/* 0 once it has run out. The margin is for a value from a core with a newer clock. */
static __always_inline __u64 fragment_ticks_left(__u64 value, __u64 now_ns)
{
	const __u64 margin = 64;
	__u64 left = ((value >> FRAGMENT_TIME_SHIFT) + FRAGMENT_LIFE_TICKS + 1 -
		      (now_ns >> FRAGMENT_TICK_SHIFT)) &
		     0xffffff;
	return left & sign_mask(left - FRAGMENT_LIFE_TICKS - margin);
}

GLOBAL int fragment_try_remember(struct set *set, __u32 tag, __u64 value, __u64 now_ns)
{
	__u64 least = VICTIM_NONE, seen[SET_WAYS];

	if (!set)
		return true;
#pragma unroll
	for (__u64 way = 0; way < SET_WAYS; way++) {
		seen[way] = READ_ONCE(set->values[way]);
		victim_consider(&least, fragment_ticks_left(seen[way], now_ns) * 8, way);
	}
	return set_put(set, tag, value, seen, victim_of(least));
}

static __always_inline void fragment_remember(struct set *set, __u32 tag, const struct core *core)
{
	const struct endpoints *ends = &core->packet.ends;
	__u64 now_ns = core->clock.now_ns;
	__u64 value =
		now_ns >> FRAGMENT_TICK_SHIFT << FRAGMENT_TIME_SHIFT | (__u64)ends->proto << 32 |
		(__u64)(is_icmp(ends) ? ends->icmp_type : ends->source_port) << 16 | ends->port;

	for (int tries = 0; tries < 16; tries++)
		if (fragment_try_remember(set, tag, value, now_ns))
			return;
}

static __always_inline void fragment_recall(const struct set *set, __u32 tag, struct core *core)
{
	struct endpoints *ends = &core->packet.ends;
	__u64 way = set_find(set, tag), value;

	ends->icmp_type = NO_ICMP_TYPE;
	ends->tcp_flags = 0;
	if (way >= NO_WAY)
		return;
	value = READ_ONCE(set->values[way]);
	if (!fragment_ticks_left(value, core->clock.now_ns))
		return;
	ends->proto = (__u8)(value >> 32);
	ends->source_port = (__u16)(value >> 16);
	ends->port = (__u16)value;
	if (proto_has_ports(ends->proto)) {
		core->packet.flags |= PACKET_HAS_PORTS;
	} else {
		ends->icmp_type = (__u8)ends->source_port;
		ends->source_port = ends->port;
	}
}

GLOBAL int fragments_follow(struct core *core, const struct config *config)
{
	const struct packet *pkt;
	struct set *set;
	__u64 hash;

	if (!core || !config)
		return 0;
	pkt = &core->packet;
	hash = hash_finish(key_of_pair(config, KEY_KIND_FRAGMENT, &pkt->ends, &pkt->ends.source,
				       &pkt->ends.destination) +
			   config->seed.words[SEED_NUMBER] * pkt->fragment_id +
			   config->seed.words[SEED_PORTS] * pkt->fragment_proto);
	set = table_set(&config->notes[NOTES_FRAGMENTS], hash);
	if (!set)
		return 0;
	if (pkt->flags & PACKET_LATER_FRAGMENT)
		fragment_recall(set, hash_tag(hash), core);
	else
		fragment_remember(set, hash_tag(hash), core);
	return 0;
}
