/*
 * A flood from one source repeats one packet. So each CPU remembers its last packet, if that was
 * dropped, and drops an equal one without going through the pipeline again.
 *
 * That holds until another packet comes, or the cached clock or the policy moves. A stage that
 * looks at more of a packet than is compared here, or that does more than count it, sets
 * packet.is_uncacheable. For match keys, the controller's table says which do.
 */
#pragma once

#include "filter/adaptive.h"

/* What the cache compares beyond struct tuple, where the policy has a use for it. */
struct drop_details {
	__u64 payload;
	__u64 numbers;
};

INLINE struct drop_details drop_details(struct frame frame, struct cpu_state *cpu)
{
	const struct packet *pkt = &cpu->packet;
	struct drop_details details = {0};

	if (HAS(FEATURE_ESTABLISHED) && pkt->tuple.tcp_flags & TCP_ACK)
		details.numbers = pkt->acknowledged;
	if (HAS(FEATURE_WINDOWS) && pkt->tuple.proto == IPPROTO_TCP)
		details.numbers |= (__u64)pkt->window << 32;
	if (HAS(FEATURE_PAYLOADS) && pkt->tuple.proto == IPPROTO_UDP) {
		const __u8 *udp = frame_peek(frame, cpu, pkt->transport_offset,
					     UDP_HEADER_BYTES + CACHED_PAYLOAD_BYTES);

		if (udp)
			details = (struct drop_details){*(const __u64 *)(udp + UDP_HEADER_BYTES),
							((const __be16 *)udp)[2]};
		else
			cpu->packet.is_uncacheable = true;
	}

	return details;
}

/*
 * Each SYN of a flood has another source port, which matters to no exemption. It matters to a
 * `connections` rule only for a retransmission, which is then dropped with the rest of the flood.
 */
INLINE bool source_port_matters(const struct packet *pkt)
{
	return HAS(FEATURE_SOURCE_PORTS | FEATURE_FLEET | FEATURE_REPLAY) ||
	       !(pkt->flags & PACKET_SYN);
}

/* A packet for which the clock was read is judged afresh, except in a replay. */
INLINE bool clock_is_shared(const struct cpu_clock *clock)
{
	return HAS(FEATURE_REPLAY) || !clock->exact;
}

INLINE bool drop_cache_has(struct frame frame, struct cpu_state *cpu, __u64 epoch)
{
	const struct drop_cache *cache = &cpu->drop_cache;
	const struct packet *pkt = &cpu->packet;
	const struct tuple *a = &cache->tuple, *b = &pkt->tuple;
	struct drop_details details;

	if (cache->epoch != epoch || a->source.high != b->source.high)
		return false;
	if (a->destination.high != b->destination.high || a->family != b->family ||
	    (b->family == FAMILY_IPV6 &&
	     (a->source.low != b->source.low || a->destination.low != b->destination.low)))
		return false;
	if (a->proto != b->proto || a->port != b->port || a->icmp_type != b->icmp_type ||
	    a->tcp_flags != b->tcp_flags ||
	    (a->source_port != b->source_port && source_port_matters(pkt)))
		return false;
	if (cache->bytes != pkt->bytes || cache->flags != pkt->flags ||
	    cache->hop_limit != pkt->hop_limit || pkt->segments != 1 ||
	    cache->ifindex != pkt->ifindex || cache->hook != frame.hook)
		return false;
	details = drop_details(frame, cpu);
	return (!HAS(FEATURE_ESTABLISHED | FEATURE_PAYLOADS | FEATURE_WINDOWS) ||
		(cache->numbers == details.numbers && cache->payload == details.payload &&
		 !pkt->is_uncacheable)) &&
	       clock_is_shared(&cpu->clock);
}

/* An adaptive rule counts these packets too, and must judge the one that is to be its sample. */
INLINE bool is_next_sample(struct cpu_state *cpu)
{
	struct rule_sampler *sampler;

	if (!HAS(FEATURE_ADAPTIVE))
		return false;
	sampler = rule_sampler_at(cpu, cpu->drop_cache.counters);
	if (unlikely(sampler->countdown == 1))
		return true;
	sampler->countdown--;
	return false;
}

/* Counts the packet and returns true if it is to be dropped. Else the cache is empty after it. */
INLINE bool drop_cache_drops(struct frame frame, struct cpu_state *cpu, __u64 generation)
{
	__u64 epoch = cpu->clock.now_ns + generation;

	if (drop_cache_has(frame, cpu, epoch) && !is_next_sample(cpu)) {
		struct rule_counters *counters = counters_at(cpu, cpu->drop_cache.counters);

		count_packet(&counters->limited, &cpu->packet);
		if (HAS(FEATURE_ADAPTIVE))
			counters->by_signature += cpu->drop_cache.by_signature;
		return true;
	}
	cpu->drop_cache.epoch = 0;
	cpu->drop_cache.next_epoch = epoch;
	return false;
}

/* For a packet that has just been dropped, and counted as limited in `counters`. */
INLINE void drop_cache_keep(struct frame frame, struct cpu_state *cpu, __u32 counters,
			    bool by_signature)
{
	struct drop_cache *cache = &cpu->drop_cache;
	const struct packet *pkt = &cpu->packet;
	struct drop_details details;

	/* A source's first drop is not worth remembering: most floods have no second in a row. */
	if (cache->tuple.source.high != pkt->tuple.source.high) {
		cache->tuple.source.high = pkt->tuple.source.high;
		return;
	}
	details = drop_details(frame, cpu);
	if (pkt->is_uncacheable || pkt->segments != 1)
		return;
	cache->epoch = cache->next_epoch;
	cache->tuple = pkt->tuple;
	cache->payload = details.payload;
	cache->numbers = details.numbers;
	cache->bytes = pkt->bytes;
	cache->ifindex = pkt->ifindex;
	cache->counters = (__u16)counters;
	cache->flags = pkt->flags;
	cache->hop_limit = pkt->hop_limit;
	cache->hook = (__u8)frame.hook;
	cache->by_signature = by_signature;
}
