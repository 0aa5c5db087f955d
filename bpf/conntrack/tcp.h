/*
 * TCP connections whose handshake completed, and the known sources that have had one.
 *
 * Three things prove a handshake: an ACK of our SYN-ACK's number, which a forger never sees; data
 * or an ACK that leaves an established socket, or data that is forwarded; and ACKs that leave with
 * a growing number. Forged SYNs draw bare ACKs too, but never those.
 *
 * Each entry names its interface. Otherwise a forged packet that weir forwards out of another one
 * would vouch for the address that it was sent to.
 */
#pragma once

#include "conntrack/flow_table.h"
#include "lib/parser.h"

INLINE __u64 interface_mark(const struct cpu_state *cpu)
{
	return cpu->packet.tuple.interface_group & FLOW_INTERFACE;
}

INLINE bool entry_is_for(__u64 entry, __u64 mark)
{
	return entry && (!(entry & FLOW_INTERFACE) || (entry & FLOW_INTERFACE) == mark);
}

/* A known source's entry, if that is young enough; else 0. */
INLINE __u64 known_entry(const struct config *config, enum family family,
			 const struct address *remote, __u64 now_ns)
{
	__u64 entry = flow_read(&config->flows, key_of_known(global.known_secret, family, remote),
				now_ns);

	return flow_age_ticks(entry, now_ns) < (__s64)config->known_ticks ? entry : 0;
}

INLINE bool is_known(const struct cpu_state *cpu, const struct config *config,
		     const struct address *remote)
{
	return HAS(FEATURE_KNOWN) && entry_is_for(known_entry(config, cpu->packet.tuple.family,
							      remote, cpu->clock.now_ns),
						  interface_mark(cpu));
}

INLINE __u64 connection_key(const struct config *config, enum key_kind kind,
			    const struct tuple *tuple, enum direction direction, __u32 number)
{
	return hash_finish(key_of_flow(config, kind, tuple, direction) +
			   config->seed.words[SEED_NUMBER] * number);
}

/* Stores the entry of the packet's connection, which also makes its peer known. */
GLOBAL int connection_store(const struct cpu_state *cpu, const struct config *config,
			    __u32 direction, __u64 entry)
{
	const struct tuple *tuple;
	__u64 now_ns;

	if (!cpu || !config)
		return 0;
	tuple = &cpu->packet.tuple;
	now_ns = cpu->clock.now_ns;
	flow_put(&config->flows, connection_key(config, KEY_KIND_CONNECTION, tuple, direction, 0),
		 entry, now_ns);
	if (HAS(FEATURE_KNOWN))
		flow_put(&config->flows,
			 key_of_known(global.known_secret, tuple->family,
				      direction == OUTBOUND ? &tuple->destination : &tuple->source),
			 flow_make(now_ns, LIFE_104_DAYS, FLOW_PROVEN | interface_mark(cpu)),
			 now_ns);
	return 0;
}

/* Brings the entry of the packet's connection up to date. `seen` is what it was, or 0. */
INLINE void connection_write(const struct cpu_state *cpu, const struct config *config,
			     enum direction direction, __u64 seen)
{
	__u64 facts = FLOW_PROVEN | interface_mark(cpu) | (seen & CONNECTION_CLOSING), entry;
	__u8 flags = cpu->packet.tuple.tcp_flags;

	if (seen & CONNECTION_CLOSING && (direction == INBOUND || flags & TCP_RST))
		return;
	/* An inbound RST may be forged, so it only shortens the life until a packet leaves. */
	if (direction == OUTBOUND && flags & (TCP_FIN | TCP_RST))
		facts |= CONNECTION_CLOSING;
	entry = flow_make(cpu->clock.now_ns,
			  facts & CONNECTION_CLOSING || flags & TCP_RST ? LIFE_2_MINUTES
									: LIFE_3_DAYS,
			  facts);
	if (unlikely((entry ^ seen) & ~FLOW_TIME || !flow_is_fresh(seen, cpu->clock.now_ns)))
		connection_store(cpu, config, direction, entry);
}

/* The entry of the connection that `tuple` belongs to on this interface, or 0. */
INLINE __u64 connection_find(const struct cpu_state *cpu, const struct config *config,
			     const struct tuple *tuple, enum direction direction)
{
	__u64 entry = flow_read(&config->flows,
				connection_key(config, KEY_KIND_CONNECTION, tuple, direction, 0),
				cpu->clock.now_ns);

	return entry_is_for(entry, interface_mark(cpu)) ? entry : 0;
}

/* Whether an inbound TCP packet acknowledges our SYN-ACK. */
INLINE bool handshake_ends(const struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;

	return (pkt->tuple.tcp_flags & (TCP_ACK | TCP_RST)) == TCP_ACK &&
	       entry_is_for(flow_read(&config->flows,
				      connection_key(config, KEY_KIND_HANDSHAKE, &pkt->tuple,
						     INBOUND, pkt->acknowledged),
				      cpu->clock.now_ns),
			    interface_mark(cpu));
}

/* For an inbound TCP packet. A SYN starts another connection, so it belongs to none. */
INLINE bool connection_holds(const struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	__u64 entry;

	if (pkt->tuple.tcp_flags & TCP_SYN)
		return false;
	entry = connection_find(cpu, config, &pkt->tuple, INBOUND);
	if ((!entry || entry & CONNECTION_CLOSING) && handshake_ends(cpu, config))
		entry = 0;
	else if (!entry)
		return false;
	connection_write(cpu, config, INBOUND, entry);
	return true;
}

/* Whether an earlier bare ACK had this one's sequence number, and acknowledged less. */
GLOBAL int acks_advance(const struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt;
	__u64 now_ns, hash, entry;

	if (!cpu || !config)
		return false;
	pkt = &cpu->packet;
	now_ns = cpu->clock.now_ns;
	hash = connection_key(config, KEY_KIND_ACKS, &pkt->tuple, OUTBOUND, pkt->sequence);
	entry = flow_read(&config->flows, hash, now_ns);

	if (entry)
		return (__s16)(pkt->acknowledged - (__u16)entry) > 0;
	flow_put(&config->flows, hash, flow_make(now_ns, LIFE_17_SECONDS, (__u16)pkt->acknowledged),
		 now_ns);
	return false;
}

/* For an outbound TCP packet. */
INLINE void connection_learn(const struct cpu_state *cpu, const struct config *config,
			     bool socket_established)
{
	const struct packet *pkt = &cpu->packet;
	__u8 flags = pkt->tuple.tcp_flags;
	__u64 entry;

	if (flags & TCP_SYN) {
		if (flags & TCP_ACK)
			flow_put(&config->flows,
				 connection_key(config, KEY_KIND_HANDSHAKE, &pkt->tuple, OUTBOUND,
						pkt->sequence + 1),
				 flow_make(cpu->clock.now_ns, LIFE_2_MINUTES, interface_mark(cpu)),
				 cpu->clock.now_ns);
		return;
	}
	entry = connection_find(cpu, config, &pkt->tuple, OUTBOUND);
	/* An established socket on the ports of a connection that has closed is a new one. */
	if (entry & CONNECTION_CLOSING && socket_established)
		entry = 0;
	if (entry || ((flags & (TCP_ACK | TCP_RST)) == TCP_ACK &&
		      (socket_established || pkt->end_offset > pkt->payload_offset ||
		       acks_advance(cpu, config))))
		connection_write(cpu, config, OUTBOUND, entry);
}
