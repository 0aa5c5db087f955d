/* ICMP in the connection tracker: this end's pings, and errors about other flows. */
#pragma once

#include "conntrack/tcp.h"
#include "filter/control_limits.h"
#include "lib/icmp.h"

/* The codes of "unreachable" that say that nobody takes such packets, as bits. */
#define ICMPV4_REFUSALS (1 << 2 | 1 << 3 | 1 << 9 | 1 << 10 | 1 << 13)
#define ICMPV6_REFUSALS (1 << 1 | 1 << 4)

GLOBAL int echo_send(struct __sk_buff *skb, struct cpu_state *cpu, const struct config *config)
{
	if (!cpu || !config)
		return 0;
	cpu->flow.hash = key_of_flow(config, KEY_KIND_FLOW, &cpu->packet.tuple, OUTBOUND);
	flow_enter(cpu, config, FLOW_ECHO, FLOW_OURS | flow_side_of(skb), FLOW_CREDIT);
	return 0;
}

/* Whether an inbound echo reply answers one of our pings. */
GLOBAL int echo_is_reply(struct cpu_state *cpu, const struct config *config)
{
	return cpu && config &&
	       flow_fits_side(flow_find_out_of_line(cpu, config, KEY_KIND_FLOW, &cpu->packet.tuple,
						    INBOUND),
			      &cpu->packet) &&
	       (cpu->packet.flags & PACKET_LATER_FRAGMENT || flow_take_credit(cpu, config));
}

/*
 * An inbound error has the exemptions of the flow in cpu->quoted. Any router may send one, and so
 * may a forger who knows the flow. So they have a built-in limit, by the peer that they are about.
 */
GLOBAL int error_exemptions(struct cpu_state *cpu, const struct config *config)
{
	int exemptions = 0;
	__u64 entry;

	if (!cpu || !config)
		return 0;
	entry = flow_find_out_of_line(cpu, config, KEY_KIND_FLOW, &cpu->quoted, OUTBOUND);
	if (flow_fits_side(entry, &cpu->packet))
		exemptions =
			cpu->quoted.proto == IPPROTO_TCP ? tcp_exemptions(entry) : EXEMPT_REPLIES;
	if (HAS(FEATURE_ONGOING)) {
		entry = flow_find_out_of_line(cpu, config, KEY_KIND_STREAM, &cpu->quoted, OUTBOUND);
		if (flow_state(entry) == FLOW_STREAM_ONGOING && flow_fits_side(entry, &cpu->packet))
			exemptions |= EXEMPT_ONGOING;
	}
	if (HAS(FEATURE_KNOWN) && is_known(cpu, config, &cpu->quoted.destination))
		exemptions |= EXEMPT_KNOWN;
	if (!exemptions || cpu->packet.is_for_tc)
		return exemptions;
	return control_limits_admit(cpu, config, CONTROL_ICMP_ERROR, INBOUND,
				    key_of_sender(config, CONTROL_ICMP_ERROR, INBOUND,
						  cpu->quoted.family, cpu->quoted.destination))
		       ? exemptions
		       : 0;
}

INLINE __u8 icmp_receive(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	if (!is_icmp_error(&cpu->packet.tuple))
		return HAS(FEATURE_REPLIES) && is_echo_reply(&cpu->packet.tuple) &&
				       echo_is_reply(cpu, config)
			       ? EXEMPT_REPLIES
			       : 0;
	cpu->packet.is_uncacheable = true;
	return parse_quoted(frame, cpu) ? (__u8)error_exemptions(cpu, config) : 0;
}

/* An error that leaves to say that nobody listens ends the flow that it quotes. TCP has RSTs. */
GLOBAL int unreachable_send(struct __sk_buff *skb, struct cpu_state *cpu,
			    const struct config *config)
{
	struct frame frame = {.context = skb, .hook = HOOK_TC_EGRESS};
	const struct icmp_header *icmp;
	__u32 refusals;

	if (!cpu || !config)
		return 0;
	refusals = cpu->packet.tuple.family == FAMILY_IPV4 ? ICMPV4_REFUSALS : ICMPV6_REFUSALS;
	icmp = frame_peek(frame, cpu, cpu->packet.transport_offset, sizeof(*icmp));
	if (!icmp || !(refusals >> icmp->code % 32 & 1) || !parse_quoted(frame, cpu) ||
	    cpu->quoted.proto == IPPROTO_TCP)
		return 0;
	if (flow_find_out_of_line(cpu, config, KEY_KIND_FLOW, &cpu->quoted, INBOUND))
		flow_store(cpu, config, 0, 0);
	if (HAS(FEATURE_ONGOING) &&
	    flow_find_out_of_line(cpu, config, KEY_KIND_STREAM, &cpu->quoted, INBOUND))
		flow_store(cpu, config, 0, 0);
	return 0;
}

INLINE void icmp_send(struct __sk_buff *skb, struct cpu_state *cpu, const struct config *config)
{
	if (HAS(FEATURE_REPLIES) && is_echo_request(&cpu->packet.tuple))
		echo_send(skb, cpu, config);
	else if (is_icmp_unreachable(&cpu->packet.tuple))
		unreachable_send(skb, cpu, config);
}
