/* The excess of a `challenge` rule does not reach the stack, but its sender may prove itself. */
#pragma once

#include "challenge/dns.h"
#include "challenge/syn.h"
#include "filter/accounting.h"

INLINE int syn_challenge_in(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	return cpu && config ? (int)syn_challenge(frame, cpu, config) : CHALLENGE_NONE;
}

INLINE int dns_challenge_in(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	return cpu && config ? (int)dns_challenge(frame, cpu, config) : CHALLENGE_NONE;
}

GLOBAL int syn_challenge_at_xdp(struct xdp_md *context, struct cpu_state *cpu,
				const struct config *config)
{
	return syn_challenge_in((struct frame){.context = context, .hook = HOOK_XDP}, cpu, config);
}

GLOBAL int syn_challenge_at_tc(struct __sk_buff *skb, struct cpu_state *cpu,
			       const struct config *config)
{
	return syn_challenge_in((struct frame){.context = skb, .hook = HOOK_TC_INGRESS}, cpu,
				config);
}

GLOBAL int dns_challenge_at_xdp(struct xdp_md *context, struct cpu_state *cpu,
				const struct config *config)
{
	return dns_challenge_in((struct frame){.context = context, .hook = HOOK_XDP}, cpu, config);
}

GLOBAL int dns_challenge_at_tc(struct __sk_buff *skb, struct cpu_state *cpu,
			       const struct config *config)
{
	return dns_challenge_in((struct frame){.context = skb, .hook = HOOK_TC_INGRESS}, cpu,
				config);
}

/*
 * Sets effects.challenge. The packet may be its own answer afterwards; see challenge_has_answer().
 */
INLINE void challenge(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	bool at_xdp = frame.hook == HOOK_XDP;
	int outcome = CHALLENGE_NONE;

	if (cpu->packet.flags & PACKET_SYN)
		outcome = at_xdp ? syn_challenge_at_xdp(frame.context, cpu, config)
				 : syn_challenge_at_tc(frame.context, cpu, config);
	else if (cpu->packet.tuple.proto == IPPROTO_UDP)
		outcome = at_xdp ? dns_challenge_at_xdp(frame.context, cpu, config)
				 : dns_challenge_at_tc(frame.context, cpu, config);
	if (HAS(FEATURE_SEVERAL_RULES) && outcome == CHALLENGE_RETRANSMISSION &&
	    cpu->evaluation.count > 1)
		refund_checks(cpu, config);
	cpu->effects.challenge = (__u8)outcome;
	counters_at(cpu, cpu->effects.challenger)->challenged += outcome != CHALLENGE_NONE;
}

INLINE bool challenge_has_answer(const struct cpu_state *cpu)
{
	return HAS(FEATURE_CHALLENGE) && !HAS(FEATURE_REPLAY) &&
	       (cpu->effects.challenge == CHALLENGE_COOKIE ||
		cpu->effects.challenge == CHALLENGE_TRUNCATION);
}
