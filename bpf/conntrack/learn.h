/*
 * Learns flows from what leaves. A sender can forge all that comes in, so nothing inbound is
 * believed; and it can draw answers, so only what no answer looks like opens a flow.
 */
#pragma once

#include "conntrack/tcp.h"
#include "conntrack/udp_streams.h"
#include "conntrack/unsolicited.h"

#define NTP_PORT	 123
#define NTP_HEADER_BYTES 48
#define NTP_MODE_CLIENT	 3

/* What is known of the sender of an outbound packet. */
enum origin {
	ORIGIN_LOCAL = 1 << 0,
	ORIGIN_ESTABLISHED = 1 << 1,
	ORIGIN_LISTENER = 1 << 2,
	ORIGIN_NO_LISTENER = 1 << 3,
	ORIGIN_NTP_CLIENT = 1 << 4,
};

/* learn_flow() must be told whether there is a listener. */
#define LEARN_ASKS_FOR_LISTENER 1

struct flow {
	__u64 hash;
	__u64 *slot; /* NULL if it has no entry */
	__u64 entry;
};

INLINE void flow_write(const struct cpu_state *cpu, const struct config *config,
		       const struct flow *flow, enum flow_life life, __u64 facts)
{
	__u64 now_ns = cpu->clock.now_ns, entry = flow_make(now_ns, life, facts);

	if (flow->slot && !((flow->entry ^ entry) & ~FLOW_TIME))
		flow_renew(flow->slot, flow->entry, now_ns);
	else
		flow_put(&config->flows, flow->hash, entry, now_ns);
}

INLINE void flow_open(const struct cpu_state *cpu, const struct config *config,
		      const struct flow *flow, enum flow_life life)
{
	__u16 port = cpu->packet.tuple.source_port;
	/* Apart, so that a resolver's random ports do not slow the TCP servers that have them. */
	__u64 *ports =
		cpu->packet.tuple.proto == IPPROTO_UDP && !port_is_in(config->client_ports, port)
			? global.query_opened_ports
			: global.opened_ports;

	if (!port_is_in(ports, port))
		__sync_fetch_and_or(&ports[port_index(port) / 64], 1ull << port % 64);
	flow_write(cpu, config, flow, life, FLOW_PROVEN | EXEMPTION_REPLY);
}

INLINE int learn_tcp(const struct cpu_state *cpu, const struct config *config,
		     const struct flow *flow, __u32 origin)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	bool client_port = port_is_in(config->client_ports, tuple->source_port);

	if (tuple->tcp_flags & TCP_RST) {
		if (flow->slot)
			compare_and_swap(flow->slot, flow->entry, 0);
	} else if (cpu->packet.flags & PACKET_SYN) {
		flow_open(cpu, config, flow, LIFE_2_MINUTES);
	} else if (tuple->tcp_flags & TCP_SYN) {
		if (client_port || flow->slot)
			flow_write(cpu, config, flow, LIFE_3_DAYS, 0);
	} else if (flow->slot) {
		bool closing = tuple->tcp_flags & TCP_FIN || flow->entry & FLOW_CLOSING;

		flow_write(cpu, config, flow, closing ? LIFE_2_MINUTES : LIFE_3_DAYS,
			   (flow->entry & (FLOW_PROVEN | FLOW_EXEMPTIONS)) |
				   (closing ? FLOW_CLOSING : 0));
	} else if (client_port && origin & ORIGIN_ESTABLISHED) {
		/* It was open before weir ran, and is ours if nothing could have accepted it. */
		if (!(origin & (ORIGIN_NO_LISTENER | ORIGIN_LISTENER)))
			return LEARN_ASKS_FOR_LISTENER;
		if (origin & ORIGIN_NO_LISTENER)
			flow_open(cpu, config, flow, LIFE_3_DAYS);
		else
			flow_write(cpu, config, flow, LIFE_3_DAYS, 0);
	}
	return 0;
}

enum datagram {
	DATAGRAM_REQUEST,
	DATAGRAM_ANSWER,
	DATAGRAM_DEPENDS_ON_LISTENER,
};

/* What an outbound datagram of no flow is. In doubt, an answer. */
INLINE enum datagram datagram_kind(const struct cpu_state *cpu, const struct config *config,
				   __u32 origin)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	__u64 bit = unsolicited_bit(config, tuple->family, &tuple->destination),
	      now_ns = cpu->clock.now_ns;
	__u64 *word = unsolicited_word(UNSOLICITED_LOCAL, tuple->source_port);

	if (origin & ORIGIN_NTP_CLIENT)
		return DATAGRAM_REQUEST;
	if (port_is_in(global.held_ports, tuple->source_port))
		return DATAGRAM_ANSWER;
	if (!unsolicited_has(word, bit, now_ns)) {
		bool unsure = now_ns < global.unsure_until_ns &&
			      !port_is_in(config->client_ports, tuple->source_port);

		word = unsolicited_word(UNSOLICITED_ELSEWHERE, tuple->source_port);
		if (origin & ORIGIN_LISTENER || !(unsure || unsolicited_has(word, bit, now_ns)))
			return DATAGRAM_REQUEST;
		if (origin & ORIGIN_LOCAL && !(origin & ORIGIN_NO_LISTENER))
			return DATAGRAM_DEPENDS_ON_LISTENER;
	}
	unsolicited_add(word, bit, now_ns);
	return DATAGRAM_ANSWER;
}

INLINE int learn_udp(const struct cpu_state *cpu, const struct config *config,
		     const struct flow *flow, __u32 origin)
{
	enum datagram kind;

	if (flow->slot) {
		flow_renew(flow->slot, flow->entry, cpu->clock.now_ns);
		return 0;
	}
	kind = datagram_kind(cpu, config, origin);
	if (kind == DATAGRAM_REQUEST)
		flow_open(cpu, config, flow, LIFE_2_MINUTES);
	return kind == DATAGRAM_DEPENDS_ON_LISTENER ? LEARN_ASKS_FOR_LISTENER : 0;
}

GLOBAL int learn_flow(struct cpu_state *cpu, const struct config *config, __u32 origin)
{
	const struct tuple *tuple;
	struct flow flow = {0};

	if (!cpu || !config)
		return 0;
	tuple = &cpu->packet.tuple;
	flow.hash = flow_key(cpu, config, tuple, OUTBOUND);
	flow.slot = flow_find(&config->flows, flow.hash, cpu->clock.now_ns);
	if (flow.slot)
		flow.entry = READ_ONCE(*flow.slot);

	if (tuple->proto == IPPROTO_TCP)
		return learn_tcp(cpu, config, &flow, origin);
	if (tuple->proto == IPPROTO_UDP)
		return learn_udp(cpu, config, &flow, origin);
	flow_write(cpu, config, &flow, LIFE_17_SECONDS, FLOW_PROVEN | EXEMPTION_REPLY);
	return 0;
}

/* What a server sends from its own port touches no table. */
INLINE bool may_teach(const struct packet *pkt, const struct config *config)
{
	__u16 port = pkt->tuple.source_port;

	if (pkt->flags & PACKET_LATER_FRAGMENT)
		return false;
	if (pkt->tuple.proto == IPPROTO_TCP)
		return pkt->flags & PACKET_SYN || port_is_in(config->client_ports, port) ||
		       port_is_in(global.opened_ports, port);
	if (pkt->tuple.proto == IPPROTO_UDP)
		return may_ask(config, port, pkt->tuple.port);
	return is_echo_request(&pkt->tuple);
}

/* ntpd asks from the port at which it answers and is flooded. Only the mode tells which this is. */
INLINE bool is_ntp_request(struct frame frame, struct cpu_state *cpu)
{
	const struct packet *pkt = &cpu->packet;
	const __u8 *first;

	if (likely(pkt->tuple.source_port != NTP_PORT) || pkt->tuple.port != NTP_PORT ||
	    pkt->tuple.proto != IPPROTO_UDP || pkt->flags & PACKET_LATER_FRAGMENT ||
	    pkt->end_offset < pkt->payload_offset + NTP_HEADER_BYTES)
		return false;
	first = frame_peek(frame, cpu, pkt->payload_offset, 1);
	return first && (*first & 7) == NTP_MODE_CLIENT;
}

INLINE void learn_outbound(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	struct __sk_buff *skb = frame.context;
	__u32 origin;

	if (HAS(FEATURE_ESTABLISHED) && cpu->packet.tuple.proto == IPPROTO_TCP &&
	    !(cpu->packet.flags & PACKET_LATER_FRAGMENT))
		connection_learn(cpu, config, socket_is_established(skb));
	if (may_be_ongoing(&cpu->packet))
		ongoing_follow(cpu, config, OUTBOUND);
	if (!HAS(FEATURE_REPLIES))
		return;
	origin = is_ntp_request(frame, cpu) ? ORIGIN_NTP_CLIENT : 0;
	if (!origin && !may_teach(&cpu->packet, config))
		return;
	origin |= (socket_is_local(skb) ? ORIGIN_LOCAL : 0) |
		  (socket_is_established(skb) ? ORIGIN_ESTABLISHED : 0);
	if (learn_flow(cpu, config, origin) == LEARN_ASKS_FOR_LISTENER) {
		origin |= socket_listens(skb, &cpu->packet.tuple) ? ORIGIN_LISTENER
								  : ORIGIN_NO_LISTENER;
		learn_flow(cpu, config, origin);
	}
}

INLINE void learn_inbound(struct frame frame, const struct cpu_state *cpu,
			  const struct config *config)
{
	const struct packet *pkt = &cpu->packet;

	if (pkt->tuple.proto == IPPROTO_UDP &&
	    unlikely(may_ask(config, pkt->tuple.port, pkt->tuple.source_port)) &&
	    !(pkt->exemptions & EXEMPTION_REPLY) && !(pkt->flags & PACKET_LATER_FRAGMENT))
		unsolicited_record(frame, cpu, config);
}
