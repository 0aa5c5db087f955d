/*
 * UDP flows that this end began. A stranger can draw answers, so only a datagram that cannot be one
 * opens a flow. It lasts while this end sends, or while a local socket holds it and the peer sends.
 */
#pragma once

#include "conntrack/flow_table.h"
#include "conntrack/unsolicited.h"
#include "lib/clock.h"

#define NTP_PORT	    123
#define NTP_HEADER_BYTES    48
#define NTP_ORIGIN_OFFSET   24
#define NTP_TRANSMIT_OFFSET 40
#define NTP_MODE_CLIENT	    3

/* After weir starts: how long a server behind this host may take to answer what was not seen. */
#define UNSEEN_REQUESTS_NS (3 * NS_PER_SECOND)
/* Likewise: how long the clients that were running have to show who their peers are. */
#define RUNNING_CLIENTS_NS (30 * NS_PER_SECOND)

INLINE bool is_ntp_to_ntp(const struct packet *pkt)
{
	return unlikely(pkt->tuple.source_port == NTP_PORT) && pkt->tuple.port == NTP_PORT &&
	       !(pkt->flags & PACKET_LATER_FRAGMENT) &&
	       pkt->end_offset >= pkt->payload_offset + NTP_HEADER_BYTES;
}

/*
 * ntpd asks from port 123, at which it also answers and is flooded, and anyone can learn who its
 * servers are. So each request has an entry under its timestamp, which the answer must repeat.
 */
INLINE __u32 ntp_number(struct frame frame, struct cpu_state *cpu, __u32 offset)
{
	const __u32 *stamp = frame_peek(frame, cpu, cpu->packet.payload_offset + offset, 8);

	return stamp ? stamp[0] ^ stamp[1] : 0;
}

INLINE void ntp_send(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	const __u8 *first = frame_peek(frame, cpu, cpu->packet.payload_offset, 1);

	if (!first || (*first & 7) != NTP_MODE_CLIENT)
		return;
	flow_find_out_of_line(cpu, config, KEY_KIND_FLOW, &cpu->packet.tuple, OUTBOUND);
	reply_port_add(&global, config, IPPROTO_UDP, NTP_PORT);
	flow_store(cpu, config, ntp_number(frame, cpu, NTP_TRANSMIT_OFFSET),
		   flow_make(cpu->clock.now_ns, FLOW_REQUEST,
			     flow_side_of(frame.context) | FLOW_OURS, 0));
}

/* Whether an outbound datagram of no flow is a request. In doubt it is an answer. */
INLINE bool is_request(struct __sk_buff *skb, const struct cpu_state *cpu,
		       const struct config *config)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	__u64 bit = unsolicited_bit(config, tuple->family, &tuple->destination);
	__u64 *word = unsolicited_word(UNSOLICITED_LOCAL, tuple->source_port);
	__u64 now_ns = cpu->clock.now_ns;

	if (port_is_in(global.asking_ports, tuple->source_port) &&
	    now_ns < global.started_ns + RUNNING_CLIENTS_NS && is_sent_locally(skb))
		return true;
	if (port_is_in(global.held_ports, tuple->source_port))
		return false;
	if (!unsolicited_has(word, bit, now_ns)) {
		bool is_unsure = global.started_ns &&
				 now_ns < global.started_ns + UNSEEN_REQUESTS_NS &&
				 !port_is_in(config->client_ports, tuple->source_port);

		word = unsolicited_word(UNSOLICITED_ELSEWHERE, tuple->source_port);
		/* A local socket cannot be answering what went elsewhere. */
		if (!(is_unsure || unsolicited_has(word, bit, now_ns)) ||
		    (is_sent_locally(skb) && socket_gets_answer(skb, tuple)))
			return true;
	}
	unsolicited_add(word, bit, now_ns);
	return false;
}

/* Opens or renews cpu->flow. Its ports may have gone to another socket since it was written. */
GLOBAL int udp_send_slowly(struct __sk_buff *skb, const struct cpu_state *cpu,
			   const struct config *config)
{
	__u64 facts;

	if (!cpu || !config || (!cpu->flow.entry && !is_request(skb, cpu, config)))
		return 0;
	facts = FLOW_OURS | flow_side_of(skb);
	if (is_sent_locally(skb))
		facts |= socket_gets_answer(skb, &cpu->packet.tuple) == SOCKET_FOUND
				 ? FLOW_LOCAL | FLOW_HELD
				 : FLOW_LOCAL;
	reply_port_add(&global, config, IPPROTO_UDP, cpu->packet.tuple.source_port);
	flow_enter(cpu, config, cpu->flow.entry ? FLOW_EXCHANGE : FLOW_REQUEST, facts, 0);
	return 0;
}

INLINE void udp_send(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	__u64 entry;

	if (is_ntp_to_ntp(&cpu->packet)) {
		ntp_send(frame, cpu, config);
	} else if (flow_may_ask(config, tuple->source_port, tuple->port)) {
		entry = flow_find(cpu, config, KEY_KIND_FLOW, tuple, OUTBOUND);
		if (!entry || !flow_is_fresh(entry, cpu->clock.now_ns))
			udp_send_slowly(frame.context, cpu, config);
	}
}

/* Whether an inbound datagram is a reply. A busy CPU looks for the socket only now and then. */
INLINE bool udp_is_reply(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	__u64 entry = flow_find(cpu, config, KEY_KIND_FLOW, &pkt->tuple, INBOUND);

	if (is_ntp_to_ntp(pkt)) {
		cpu->packet.is_uncacheable = true;
		entry = flow_read_out_of_line(cpu, config,
					      ntp_number(frame, cpu, NTP_ORIGIN_OFFSET));
	}
	if (!flow_fits_side(entry, pkt))
		return false;
	if (!(entry & FLOW_LOCAL) || clock_may_lag(&cpu->clock))
		return true;
	if (socket_receives(frame.context, &pkt->tuple)) {
		if (!flow_is_fresh(entry, cpu->clock.now_ns))
			flow_enter(cpu, config, FLOW_EXCHANGE, entry, 0);
		return true;
	}
	if (entry & FLOW_HELD)
		flow_store(cpu, config, 0, 0);
	return !(entry & FLOW_HELD);
}
