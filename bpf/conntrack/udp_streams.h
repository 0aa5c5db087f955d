/*
 * UDP flows that have run both ways for 3 s: each side has sent that long after the first packet
 * that left. Only what leaves makes an entry, so a flood that is dropped costs none.
 */
#pragma once

#include "conntrack/replies.h"

/* The facts: when it began, in steps of 16 ticks, and who has sent 3 s after that. */
#define ONGOING_START		0xffffull
#define ONGOING_STEP_SHIFT	(FLOW_TICK_SHIFT + 4)
#define ONGOING_LATE(direction) (0x10000ull << (direction))
#define ONGOING_BOTH		(ONGOING_LATE(INBOUND) | ONGOING_LATE(OUTBOUND))

#define ONGOING_AFTER_STEPS ((3 * NS_PER_SECOND >> ONGOING_STEP_SHIFT) + 1)

/* An entry may be over a second behind its flow. */
#define ONGOING_IDLE_TICKS (31100 * (NS_PER_SECOND / 1000) >> FLOW_TICK_SHIFT)

INLINE __u64 ongoing_key(const struct config *config, const struct tuple *tuple,
			 enum direction direction, __u32 interface_group)
{
	return hash_finish(key_of_flow(config, KEY_KIND_ONGOING, tuple, direction) +
			   config->seed.words[SEED_INTERFACE] * interface_group);
}

INLINE __u64 ongoing_entry(const struct config *config, __u64 hash, __u64 now_ns)
{
	__u64 entry = flow_read(&config->flows, hash, now_ns);

	return flow_age_ticks(entry, now_ns) < (__s64)ONGOING_IDLE_TICKS ? entry : 0;
}

/* For a UDP packet with ports. Says whether its flow is ongoing. */
INLINE bool ongoing_follow(const struct cpu_state *cpu, const struct config *config,
			   enum direction direction)
{
	__u64 hash, now_ns, entry, facts;

	now_ns = cpu->clock.now_ns;
	hash = ongoing_key(config, &cpu->packet.tuple, direction,
			   cpu->packet.tuple.interface_group);
	entry = ongoing_entry(config, hash, now_ns);
	if (!entry && direction == INBOUND)
		return false;
	facts = entry ? entry & (ONGOING_START | ONGOING_BOTH)
		      : now_ns >> ONGOING_STEP_SHIFT & ONGOING_START;
	/* The start wraps round after half an hour, by when one side has long been late. */
	if (facts & ONGOING_BOTH ||
	    (__s16)((now_ns >> ONGOING_STEP_SHIFT) - facts) >= (__s16)ONGOING_AFTER_STEPS)
		facts |= ONGOING_LATE(direction);
	if ((facts & ONGOING_BOTH) == ONGOING_BOTH)
		facts |= FLOW_PROVEN;
	if (!entry || (facts ^ entry) & ONGOING_BOTH || !flow_is_fresh(entry, now_ns))
		flow_put(&config->flows, hash, flow_make(now_ns, LIFE_2_MINUTES, facts), now_ns);
	return (facts & FLOW_PROVEN) != 0;
}

INLINE bool may_be_ongoing(const struct packet *pkt)
{
	return HAS(FEATURE_ONGOING) && pkt->tuple.proto == IPPROTO_UDP &&
	       pkt->flags & PACKET_HAS_PORTS;
}
