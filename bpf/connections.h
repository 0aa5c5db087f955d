/*
 * TCP connections whose handshake completed, and the known sources that have had one.
 *
 * Three things prove a handshake: an ACK of our SYN-ACK's number, which a forger never sees; data
 * or an ACK that leaves an established socket, or data that is forwarded; and ACKs that leave with
 * a growing number. Forged SYNs draw bare ACKs too, but never those.
 *
 * Each note names its interface. Otherwise a forged packet that weir forwards out of another one
 * would vouch for the address that it was sent to.
 */
#pragma once

#include "notes.h"
#include "parse.h"

static __always_inline __u64 link_mark(const struct cpu_state *cpu)
{
	return interface_group(cpu->packet.ifindex) & FLOW_INTERFACE;
}

static __always_inline bool note_is_for(__u64 note, __u64 mark)
{
	return note && (!(note & FLOW_INTERFACE) || (note & FLOW_INTERFACE) == mark);
}

/* A known source's note, if that is young enough; else 0. */
static __always_inline __u64 known_note(const struct config *config, enum family family,
					const struct address *remote, __u64 now_ns)
{
	__u64 note = note_read(&config->notes[NOTES_FLOWS],
			       key_of_known(global.known_secret, family, remote), now_ns);

	return flow_age_ticks(note, now_ns) < (__s64)config->known_ticks ? note : 0;
}

static __always_inline bool is_known(const struct cpu_state *cpu, const struct config *config,
				     const struct address *remote)
{
	return HAS(FEATURE_KNOWN) &&
	       note_is_for(known_note(config, cpu->packet.tuple.family, remote, cpu->clock.now_ns),
			   link_mark(cpu));
}

static __always_inline __u64 connection_key(const struct config *config, enum key_kind kind,
					    const struct tuple *tuple, enum direction direction,
					    __u32 number)
{
	return hash_finish(key_of_flow(config, kind, tuple, direction) +
			   config->seed.words[SEED_NUMBER] * number);
}

/* Writes the note of the packet's connection. `seen` is what it was, or 0. */
GLOBAL int connection_write(const struct cpu_state *cpu, const struct config *config,
			    __u32 direction, __u64 seen)
{
	const struct tuple *tuple;
	__u64 now_ns, facts;
	bool closing;

	if (!cpu || !config)
		return 0;
	tuple = &cpu->packet.tuple;
	now_ns = cpu->clock.now_ns;
	facts = FLOW_PROVEN | link_mark(cpu);
	if (seen & CONNECTION_CLOSING && (direction == INBOUND || tuple->tcp_flags & TCP_RST))
		return 0;
	/* An inbound RST may be forged, so it only shortens the life until a packet leaves. */
	if (direction == OUTBOUND && tuple->tcp_flags & (TCP_FIN | TCP_RST))
		facts |= CONNECTION_CLOSING;
	facts |= seen & CONNECTION_CLOSING;
	closing = facts & CONNECTION_CLOSING || tuple->tcp_flags & TCP_RST;

	__u64 note = flow_make(now_ns, closing ? LIFE_2_MINUTES : LIFE_3_DAYS, facts);

	if (!((note ^ seen) & ~(FLOW_TIME_MASK << FLOW_TIME_SHIFT)) && note_is_fresh(seen, now_ns))
		return 0;
	note_put(&config->notes[NOTES_FLOWS],
		 connection_key(config, KEY_KIND_CONNECTION, tuple, direction, 0), note, now_ns);
	if (HAS(FEATURE_KNOWN))
		note_put(&config->notes[NOTES_FLOWS],
			 key_of_known(global.known_secret, tuple->family,
				      direction == OUTBOUND ? &tuple->destination : &tuple->source),
			 flow_make(now_ns, LIFE_104_DAYS, facts & ~(__u64)CONNECTION_CLOSING),
			 now_ns);
	return 0;
}

/* The note of the connection that `ends` belong to on this interface, or 0. */
GLOBAL __u64 connection_find(const struct cpu_state *cpu, const struct config *config,
			     const struct tuple *tuple, __u32 direction)
{
	__u64 note;

	if (!cpu || !config || !tuple)
		return 0;
	note = note_read(&config->notes[NOTES_FLOWS],
			 connection_key(config, KEY_KIND_CONNECTION, tuple, direction, 0),
			 cpu->clock.now_ns);
	return note_is_for(note, link_mark(cpu)) ? note : 0;
}

/* Whether an inbound TCP packet acknowledges our SYN-ACK. */
static __always_inline bool handshake_ends(const struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;

	return (pkt->tuple.tcp_flags & (TCP_ACK | TCP_RST)) == TCP_ACK &&
	       note_is_for(note_read(&config->notes[NOTES_FLOWS],
				     connection_key(config, KEY_KIND_HANDSHAKE, &pkt->tuple,
						    INBOUND, pkt->acknowledged),
				     cpu->clock.now_ns),
			   link_mark(cpu));
}

/* For an inbound TCP packet. A SYN starts another connection, so it belongs to none. */
GLOBAL int connection_holds(const struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt;
	__u64 note;

	if (!cpu || !config || cpu->packet.tuple.tcp_flags & TCP_SYN)
		return false;
	pkt = &cpu->packet;
	note = connection_find(cpu, config, &pkt->tuple, INBOUND);
	if ((!note || note & CONNECTION_CLOSING) && handshake_ends(cpu, config))
		note = 0;
	else if (!note)
		return false;
	connection_write(cpu, config, INBOUND, note);
	return true;
}

/* Whether an earlier bare ACK had this one's sequence number, and acknowledged less. */
static __always_inline bool acks_advance(const struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	__u64 now_ns = cpu->clock.now_ns;
	__u64 hash = connection_key(config, KEY_KIND_ACKS, &pkt->tuple, OUTBOUND, pkt->sequence);
	__u64 note = note_read(&config->notes[NOTES_FLOWS], hash, now_ns);

	if (note)
		return (__s16)(pkt->acknowledged - (__u16)note) > 0;
	note_put(&config->notes[NOTES_FLOWS], hash,
		 flow_make(now_ns, LIFE_17_SECONDS, (__u16)pkt->acknowledged), now_ns);
	return false;
}

/* For an outbound TCP packet. */
GLOBAL int connection_learn(const struct cpu_state *cpu, const struct config *config,
			    bool socket_established)
{
	const struct packet *pkt;
	__u64 note;
	__u8 flags;

	if (!cpu || !config)
		return 0;
	pkt = &cpu->packet;
	flags = pkt->tuple.tcp_flags;
	if (flags & TCP_SYN) {
		if (flags & TCP_ACK)
			note_put(&config->notes[NOTES_FLOWS],
				 connection_key(config, KEY_KIND_HANDSHAKE, &pkt->tuple, OUTBOUND,
						pkt->sequence + 1),
				 flow_make(cpu->clock.now_ns, LIFE_2_MINUTES, link_mark(cpu)),
				 cpu->clock.now_ns);
		return 0;
	}
	note = connection_find(cpu, config, &pkt->tuple, OUTBOUND);
	if (note && !(note & CONNECTION_CLOSING && socket_established))
		return connection_write(cpu, config, OUTBOUND, note);
	if ((flags & (TCP_ACK | TCP_RST)) == TCP_ACK &&
	    (socket_established || pkt->end_offset > pkt->payload_offset ||
	     acks_advance(cpu, config)))
		connection_write(cpu, config, OUTBOUND, 0);
	return 0;
}
