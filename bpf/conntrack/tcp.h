/*
 * TCP connections. What leaves is believed. Of what comes in, only an ACK of our SYN-ACK's number
 * proves anything, since a forger never sees that number.
 */
#pragma once

#include "challenge/proofs.h"
#include "conntrack/known.h"
#include "conntrack/sockets.h"

/* For the RSTs that answer our packets in flight or, if the RST was forged, until we send again. */
#define RESET_CREDIT 32

/* A later fragment only shows its first fragment's flags to the rules. */
INLINE __u8 segment_flags(const struct packet *pkt)
{
	return pkt->flags & PACKET_LATER_FRAGMENT ? 0 : pkt->tuple.tcp_flags;
}

INLINE __u32 payload_bytes(const struct packet *pkt)
{
	return pkt->end_offset > pkt->payload_offset ? pkt->end_offset - pkt->payload_offset : 0;
}

INLINE __u8 tcp_exemptions(__u64 entry)
{
	if (flow_state(entry) == FLOW_SYN_SENT)
		return EXEMPT_REPLIES;
	return EXEMPT_ESTABLISHED | (entry & FLOW_OURS ? EXEMPT_REPLIES : 0);
}

/* The entry of our SYN-ACK before this sequence number, or 0. */
INLINE __u64 syn_ack_find(const struct cpu_state *cpu, const struct config *config, __u32 next)
{
	__u64 entry = flow_read_out_of_line(cpu, config, ~next);

	return flow_state(entry) == FLOW_SYN_ACK_SENT ? entry : 0;
}

/* A SYN-ACK opens one connection. Else its peer could open that again after we have ended it. */
INLINE void syn_ack_forget(const struct cpu_state *cpu, const struct config *config, __u32 next)
{
	flow_store(cpu, config, ~next, 0);
}

/* For an inbound packet of no connection. If it ends a handshake, cpu->flow gets its new entry. */
INLINE enum handshake handshake_check(struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	__u64 syn_ack, now_ns = cpu->clock.now_ns;

	if ((segment_flags(pkt) & (TCP_SYN | TCP_ACK | TCP_RST)) != TCP_ACK)
		return HANDSHAKE_NONE;
	syn_ack = syn_ack_find(cpu, config, pkt->acknowledged);
	if (flow_fits_side(syn_ack, pkt)) {
		cpu->flow.entry = flow_make(now_ns, FLOW_OPEN, syn_ack | FLOW_ACCEPTED, 0);
		return syn_ack & FLOW_COOKIE ? HANDSHAKE_COOKIE : HANDSHAKE_OF_HOST;
	}
	if (!cookies_are_out(now_ns) || !cookie_is_valid(cpu) ||
	    flow_read_out_of_line(cpu, config, pkt->acknowledged))
		return HANDSHAKE_NONE;
	/* If a rule refuses this packet, the client's next ones are of the handshake too. */
	flow_store(cpu, config, ~pkt->acknowledged,
		   flow_make(now_ns, FLOW_SYN_ACK_SENT, FLOW_COOKIE, 0));
	cpu->flow.entry = flow_make(now_ns, FLOW_OPEN, FLOW_COOKIE | FLOW_ACCEPTED, 0);
	return HANDSHAKE_COOKIE;
}

/* Records the connection of a handshake that has passed. A cookie leaves a sign that it is used. */
GLOBAL int handshake_admit(struct cpu_state *cpu, const struct config *config)
{
	if (!cpu || !config)
		return 0;
	flow_store(cpu, config, 0, cpu->flow.entry);
	if (HAS(FEATURE_CHALLENGE) && cpu->packet.handshake == HANDSHAKE_COOKIE)
		flow_store(cpu, config, cpu->packet.acknowledged,
			   flow_make(cpu->clock.now_ns, FLOW_CLOSING, 0, 0));
	syn_ack_forget(cpu, config, cpu->packet.acknowledged);
	if (HAS(FEATURE_KNOWN))
		known_renew(cpu, config, &cpu->packet.tuple.source, cpu->flow.entry);
	if (HAS(FEATURE_CHALLENGE))
		proof_count(cpu, config);
	return 0;
}

/* Changes the state for an inbound packet, and returns its exemptions. */
GLOBAL int tcp_receive_slowly(struct cpu_state *cpu, const struct config *config)
{
	__u64 entry;
	enum flow_state state;
	__u8 flags;

	if (!cpu || !config)
		return 0;
	entry = cpu->flow.entry;
	state = flow_state(entry);
	flags = segment_flags(&cpu->packet);
	if (!entry) {
		cpu->packet.handshake = (__u8)handshake_check(cpu, config);
		return cpu->packet.handshake ? EXEMPT_ESTABLISHED : 0;
	}
	if (!flow_fits_side(entry, &cpu->packet))
		return 0;
	/* A RST draws no answer that would open it again, so RSTs must leave some credit. */
	if (state == FLOW_RESET && flags & TCP_RST && flow_count(entry) <= RESET_CREDIT / 2)
		return 0;
	if (state == FLOW_CLOSING && flags & TCP_FIN)
		cpu->flow.entry |= FLOW_PEER_DONE;
	if (state == FLOW_CLOSING || state == FLOW_RESET)
		return flow_take_credit(cpu, config) ? tcp_exemptions(entry) : 0;
	if (flags & TCP_RST)
		flow_enter(cpu, config, FLOW_RESET, entry, RESET_CREDIT);
	else if (state == FLOW_RELAYED && !(flags & TCP_SYN))
		flow_enter(cpu, config, FLOW_OPEN, entry, 0);
	return flags & TCP_SYN ? tcp_exemptions(entry) & EXEMPT_REPLIES : tcp_exemptions(entry);
}

/* The exemptions of an inbound packet that has ports, and is no SYN. */
INLINE __u8 tcp_receive(struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	__u64 entry = flow_find(cpu, config, KEY_KIND_FLOW, &pkt->tuple, INBOUND);

	if (likely(flow_state(entry) == FLOW_OPEN && !(entry & FLOW_SIDE) &&
		   !(pkt->tuple.tcp_flags & (TCP_SYN | TCP_RST))))
		return tcp_exemptions(entry);
	/* So that a flood of ACKs makes no call.  */
	if (!entry && !cookies_are_out(cpu->clock.now_ns) &&
	    !(HAS(FEATURE_ESTABLISHED) && flow_read(cpu, config, ~pkt->acknowledged)))
		return 0;
	return (__u8)tcp_receive_slowly(cpu, config);
}

/* Whether an earlier bare ACK had this one's sequence number, and acknowledged less. */
INLINE bool acks_advance(const struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	__u32 number = pkt->sequence | 1;
	__u64 entry = flow_read_out_of_line(cpu, config, number);

	if (flow_state(entry) == FLOW_ACK_SENT)
		return (__s16)(pkt->acknowledged - flow_count(entry)) > 0;
	if (!entry)
		flow_store(
			cpu, config, number,
			flow_make(cpu->clock.now_ns, FLOW_ACK_SENT, 0, (__u16)pkt->acknowledged));
	return false;
}

/*
 * An unconfirmed entry for a connection whose beginning was not seen, or 0 if this outbound ACK
 * proves none. Forged SYNs draw bare ACKs too, but never data, ACKs that advance, or an established
 * socket.
 */
INLINE __u64 tcp_adopt(struct __sk_buff *skb, const struct cpu_state *cpu,
		       const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	bool has_socket = socket_is_established(skb);

	if (!has_socket &&
	    !(HAS(FEATURE_ESTABLISHED) && (payload_bytes(pkt) || acks_advance(cpu, config))))
		return 0;
	if (!flow_side_of(skb) && syn_ack_find(cpu, config, pkt->sequence)) {
		syn_ack_forget(cpu, config, pkt->sequence);
		return FLOW_RELAYED | FLOW_ACCEPTED;
	}
	if (!has_socket)
		return FLOW_RELAYED;
	/* It is ours if nothing could have accepted it. */
	if (socket_listens(skb, &pkt->tuple))
		return FLOW_RELAYED | FLOW_ACCEPTED;
	if (!port_is_in(config->client_ports, pkt->tuple.source_port))
		return FLOW_RELAYED;
	reply_port_add(&global, config, IPPROTO_TCP, pkt->tuple.source_port);
	return FLOW_RELAYED | FLOW_OURS;
}

/*
 * After our FIN the peer may still send a stream, or acknowledge ours. So whatever this end sends
 * gives it new credit, except the ACKs that are repeated once both have closed.
 */
INLINE void tcp_send_closing(const struct cpu_state *cpu, const struct config *config, __u64 entry)
{
	const struct packet *pkt = &cpu->packet;
	__u16 count = (__u16)(pkt->acknowledged % 251 << 8 | FLOW_CREDIT);

	if (!(entry & FLOW_PEER_DONE) || pkt->tuple.tcp_flags & TCP_FIN || payload_bytes(pkt) ||
	    (flow_count(entry) | FLOW_CREDIT) != count)
		flow_enter(cpu, config, FLOW_CLOSING, entry, count);
}

INLINE void tcp_send_syn(struct __sk_buff *skb, struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	__u64 side = flow_side_of(skb);

	if (pkt->flags & PACKET_SYN) {
		reply_port_add(&global, config, IPPROTO_TCP, pkt->tuple.source_port);
		flow_enter(cpu, config, FLOW_SYN_SENT, side | FLOW_OURS, 0);
		return;
	}
	/* Whatever had these ports before is over, unless both ends are opening at once. */
	if (cpu->flow.entry && flow_state(cpu->flow.entry) != FLOW_SYN_SENT)
		flow_store(cpu, config, 0, 0);
	flow_store(cpu, config, ~(pkt->sequence + 1),
		   flow_make(cpu->clock.now_ns, FLOW_SYN_ACK_SENT, side, 0));
	if (HAS(FEATURE_CHALLENGE))
		service_learn_tcp(skb, cpu, config);
}

/* Changes the state for an outbound packet. Returns whether it is of an open connection. */
GLOBAL int tcp_send_slowly(struct __sk_buff *skb, struct cpu_state *cpu,
			   const struct config *config)
{
	__u64 entry, side;
	__u8 flags;

	if (!cpu || !config)
		return false;
	entry = cpu->flow.entry;
	flags = cpu->packet.tuple.tcp_flags;
	/* A socket that aborts acknowledges too, and the kernel for a stray ACK does not. */
	if (HAS(FEATURE_CHALLENGE) && flags == TCP_RST && flow_state(entry) == FLOW_OPEN &&
	    entry & FLOW_COOKIE)
		cookie_was_refused(cpu, config);
	if (flags & TCP_RST && entry)
		flow_store(cpu, config, 0, 0);
	else if ((flags & (TCP_SYN | TCP_RST)) == TCP_SYN)
		tcp_send_syn(skb, cpu, config);
	if ((flags & (TCP_SYN | TCP_ACK | TCP_RST)) != TCP_ACK)
		return false;
	if (!entry && !(entry = tcp_adopt(skb, cpu, config)))
		return false;
	side = flow_side_of(skb);
	entry = (entry & ~(__u64)(FLOW_SIDE | FLOW_COOKIE)) | side;
	if (flags & TCP_FIN || flow_state(entry) == FLOW_CLOSING) {
		tcp_send_closing(cpu, config, entry);
		return false;
	}
	flow_enter(cpu, config, side && flow_state(entry) != FLOW_OPEN ? FLOW_RELAYED : FLOW_OPEN,
		   entry, 0);
	if (HAS(FEATURE_KNOWN) && entry & FLOW_ACCEPTED)
		known_renew(cpu, config, &cpu->packet.tuple.destination, entry);
	return true;
}

/* Returns whether the packet is of an open connection. */
INLINE bool tcp_send(struct __sk_buff *skb, struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	__u16 port = pkt->tuple.source_port;
	__u64 entry;

	/* For replies alone, what a server sends from its own port touches no table. */
	if (!HAS(FEATURE_ESTABLISHED) && !(pkt->flags & PACKET_SYN) &&
	    !port_is_in(config->client_ports, port) && !port_is_in(global.opened_ports, port))
		return false;
	entry = flow_find(cpu, config, KEY_KIND_FLOW, &pkt->tuple, OUTBOUND);
	return likely(flow_state(entry) == FLOW_OPEN && !(entry & FLOW_COOKIE) &&
		      flow_is_fresh(entry, cpu->clock.now_ns) &&
		      !(pkt->tuple.tcp_flags & (TCP_SYN | TCP_FIN | TCP_RST))) ||
	       tcp_send_slowly(skb, cpu, config);
}
