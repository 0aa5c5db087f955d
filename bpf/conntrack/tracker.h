/*
 * The connection tracker: it learns flows from what leaves, and gives what comes in its exemptions.
 * Each protocol has a file, and docs/architecture.md has the state diagram.
 */
#pragma once

#include "challenge/syn_memory.h"
#include "conntrack/icmp_flows.h"
#include "conntrack/streams.h"
#include "conntrack/udp.h"

/* Whether a flow was ever opened that this inbound packet could be of, going by its ports. */
INLINE bool ports_may_reply(const struct tuple *tuple)
{
	return HAS(FEATURE_REPLIES) &&
	       unlikely(port_is_in(global.opened_ports, tuple->port) ||
			(unlikely(tuple->source_port < WELL_KNOWN_PORTS) &&
			 tuple->proto == IPPROTO_UDP &&
			 port_is_in(global.query_opened_ports, tuple->port)));
}

/* Sets packet.exemptions, before the rules. */
INLINE void tracker_receive(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	struct packet *pkt = &cpu->packet;

	if (unlikely(!(pkt->flags & PACKET_HAS_PORTS))) {
		if (is_icmp(&pkt->tuple))
			pkt->exemptions = icmp_receive(frame, cpu, config);
	} else if (pkt->tuple.proto == IPPROTO_TCP) {
		if (pkt->flags & PACKET_SYN) {
			if (syns_are_remembered(cpu->clock.now_ns))
				pkt->syn_history = (__u8)syn_recall(cpu, config);
		} else if (HAS(FEATURE_ESTABLISHED) || ports_may_reply(&pkt->tuple)) {
			pkt->exemptions = tcp_receive(cpu, config);
		}
	} else if (ports_may_reply(&pkt->tuple) && udp_is_reply(frame, cpu, config)) {
		pkt->exemptions = EXEMPT_REPLIES;
	}
	FORGET_ADDRESSES(cpu, config);
	pkt = &cpu->packet;
	if (HAS(FEATURE_ONGOING) && may_be_stream(pkt) && stream_receive(cpu, config))
		pkt->exemptions |= EXEMPT_ONGOING;
	/* `known` spares a connection's packets anyway, except in a rule that counts handshakes. */
	if (HAS(FEATURE_KNOWN) &&
	    (!(READ_ONCE(pkt->exemptions) & EXEMPT_ESTABLISHED) || pkt->handshake) &&
	    is_known(cpu, config, &pkt->tuple.source))
		pkt->exemptions |= EXEMPT_KNOWN;
}

/* Whether the TCP packet that tracker_receive() has just seen is of an open connection. */
INLINE bool tracker_saw_open(const struct cpu_state *cpu)
{
	return cpu->packet.exemptions & EXEMPT_ESTABLISHED &&
	       flow_state(cpu->flow.entry) == FLOW_OPEN;
}

/* For an inbound packet that has passed. */
INLINE void tracker_admit(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;

	if (HAS(FEATURE_ESTABLISHED) && unlikely(pkt->handshake))
		handshake_admit(cpu, config);
	else if (HAS(FEATURE_REPLIES) && pkt->tuple.proto == IPPROTO_UDP &&
		 unlikely(flow_may_ask(config, pkt->tuple.port, pkt->tuple.source_port)) &&
		 !(pkt->exemptions & EXEMPT_REPLIES) && !(pkt->flags & PACKET_LATER_FRAGMENT))
		unsolicited_record(frame, cpu, config);
}

/* For an outbound packet that has passed. Returns whether it is of an open TCP connection. */
INLINE bool tracker_send(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;

	if (unlikely(pkt->flags & PACKET_LATER_FRAGMENT))
		return false;
	if (pkt->tuple.proto == IPPROTO_TCP)
		return tcp_send(frame.context, cpu, config);
	if (HAS(FEATURE_ONGOING) && may_be_stream(pkt))
		stream_send(frame.context, cpu, config);
	if (pkt->tuple.proto != IPPROTO_UDP) {
		icmp_send(frame.context, cpu, config);
		return false;
	}
	if (service_is_due(cpu, config, true))
		service_learn_udp(frame.context, cpu, config);
	if (HAS(FEATURE_REPLIES))
		udp_send(frame, cpu, config);
	return false;
}
