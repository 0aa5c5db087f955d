/* Each core remembers the last packet that it refused, so that a flood of its like costs little. */
#pragma once

#include "clock.h"
#include "parse.h"

/* What can bear on a verdict here, besides addresses and length. */
static __always_inline __u64 details_but_length(const struct packet *pkt)
{
	__u64 details = (__u64)pkt->tuple.port << 32 | (__u32)pkt->tuple.proto << 8 |
			(__u32)pkt->tuple.family << 7 | pkt->flags;

	return HAS(FEATURE_SOURCE_PORTS | FEATURE_PORT_KEYS | FEATURE_ONGOING)
		       ? details | (__u32)pkt->tuple.source_port << 16
		       : details;
}

/*
 * A `connections` rule does without the source port: while an address floods it with SYNs, a
 * retransmitted one is refused with the rest.
 */
static __always_inline __u64 refusal_details(const struct packet *pkt)
{
	return details_but_length(pkt) | (__u64)pkt->bytes << 48;
}

/* While its stamp is current, a packet like the last that was refused has the same answer. */
static __always_inline bool refusal_repeats(const struct last_refusal *last,
					    const struct packet *pkt)
{
	const struct tuple *tuple = &pkt->tuple;

	return last->source.high == tuple->source.high &&
	       (!links_matter() || last->interface_name == tuple->interface_name) &&
	       last->details == refusal_details(pkt) &&
	       last->destination.high == tuple->destination.high &&
	       (tuple->family == FAMILY_IPV4 || (last->source.low == tuple->source.low &&
						 last->destination.low == tuple->destination.low));
}

static __always_inline void refusal_keep(struct cpu_state *cpu, __u32 counters, __u64 stamp,
					 __u32 payload_test)
{
	const struct packet *pkt = &cpu->packet;

	cpu->refusal = (struct last_refusal){stamp,
					     refusal_details(pkt),
					     pkt->tuple.source,
					     pkt->tuple.destination,
					     pkt->tuple.interface_name,
					     (__u16)counters,
					     (__u16)payload_test};
}

/* For core->packet, which was refused by the cached clock. Only a plain one can come again. */
static __always_inline void refusal_offer(struct cpu_state *cpu, const struct rule_config *rule)
{
	if (cpu->packet.segments == 1 && !(cpu->packet.flags & ~(PACKET_HAS_PORTS | PACKET_SYN)))
		refusal_keep(cpu, rule->counters, stamp_of(&cpu->clock, cpu->generation), 0);
}
