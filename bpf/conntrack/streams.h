/*
 * Streams, for `ongoing`: UDP flows and tunnels in which each end has sent 3 s after the first
 * packet that left. Only what leaves makes an entry, so a flood that is dropped costs none.
 */
#pragma once

#include "conntrack/flow_table.h"
#include "lib/parser.h"

/* The count is when the stream began, in these steps. */
#define STREAM_STEP_SHIFT 26 /* 67 ms */
#define STREAM_LATE_STEPS ((3 * NS_PER_SECOND >> STREAM_STEP_SHIFT) + 1)

/* ICMP is left out, since a host answers every ping. */
INLINE bool may_be_stream(const struct packet *pkt)
{
	if (likely(pkt->flags & PACKET_HAS_PORTS))
		return pkt->tuple.proto == IPPROTO_UDP;
	return !proto_has_ports(pkt->tuple.proto) && !is_icmp(&pkt->tuple);
}

/* Returns whether the stream is ongoing after this packet. */
GLOBAL int stream_advance(const struct cpu_state *cpu, const struct config *config, __u32 direction,
			  __u64 side)
{
	enum flow_state late = direction == INBOUND ? FLOW_STREAM_HEARD : FLOW_STREAM_SENT, state;
	__u64 entry;
	__u16 step;

	if (!cpu || !config)
		return false;
	entry = cpu->flow.entry;
	state = flow_state(entry);
	step = (__u16)(cpu->clock.now_ns >> STREAM_STEP_SHIFT);
	if (!entry) {
		flow_enter(cpu, config, FLOW_STREAM_NEW, side, step);
		return false;
	}
	if (state != FLOW_STREAM_NEW)
		state = state == late ? late : FLOW_STREAM_ONGOING;
	else if ((__s16)(step - flow_count(entry)) >= (__s16)STREAM_LATE_STEPS)
		state = late;
	if (state != flow_state(entry) || !flow_is_fresh(entry, cpu->clock.now_ns))
		flow_enter(cpu, config, state, entry, flow_count(entry));
	return state == FLOW_STREAM_ONGOING;
}

INLINE bool stream_is_steady(const struct cpu_state *cpu, __u64 entry)
{
	return flow_state(entry) == FLOW_STREAM_ONGOING && flow_is_fresh(entry, cpu->clock.now_ns);
}

/* Whether an inbound packet is of an ongoing stream. */
INLINE bool stream_receive(struct cpu_state *cpu, const struct config *config)
{
	__u64 entry = flow_find(cpu, config, KEY_KIND_STREAM, &cpu->packet.tuple, INBOUND);

	return flow_fits_side(entry, &cpu->packet) &&
	       (stream_is_steady(cpu, entry) || stream_advance(cpu, config, INBOUND, 0));
}

INLINE void stream_send(const struct __sk_buff *skb, struct cpu_state *cpu,
			const struct config *config)
{
	__u64 entry = flow_find(cpu, config, KEY_KIND_STREAM, &cpu->packet.tuple, OUTBOUND);

	if (!stream_is_steady(cpu, entry))
		stream_advance(cpu, config, OUTBOUND, entry ? 0 : flow_side_of(skb));
}
