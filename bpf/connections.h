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

static __always_inline __u64 link_mark(const struct core *core)
{
	return link_group(core->packet.ifindex) & NOTE_LINK;
}

static __always_inline bool note_is_for(__u64 note, __u64 mark)
{
	return note && (!(note & NOTE_LINK) || (note & NOTE_LINK) == mark);
}

/* A known source's note, if that is young enough; else 0. */
static __always_inline __u64 known_note(const struct config *config, enum family family,
					const struct address *remote, __u64 now_ns)
{
	__u64 note = note_read(&config->notes[NOTES_FLOWS],
			       key_of_known(shared.known_secret, family, remote), now_ns);

	return note_age_ticks(note, now_ns) < (__s64)config->known_ticks ? note : 0;
}

static __always_inline bool is_known(const struct core *core, const struct config *config,
				     const struct address *remote)
{
	return HAS(FEATURE_KNOWN) &&
	       note_is_for(known_note(config, core->packet.ends.family, remote, core->clock.now_ns),
			   link_mark(core));
}

static __always_inline __u64 connection_key(const struct config *config, enum key_kind kind,
					    const struct endpoints *ends, enum direction direction,
					    __u32 number)
{
	return hash_finish(key_of_flow(config, kind, ends, direction) +
			   config->seed.words[SEED_NUMBER] * number);
}

/* Writes the note of the packet's connection. `seen` is what it was, or 0. */
GLOBAL int connection_write(const struct core *core, const struct config *config, __u32 direction,
			    __u64 seen)
{
	const struct endpoints *ends;
	__u64 now_ns, facts;
	bool closing;

	if (!core || !config)
		return 0;
	ends = &core->packet.ends;
	now_ns = core->clock.now_ns;
	facts = NOTE_EARNED | link_mark(core);
	if (seen & NOTE_CLOSING && (direction == INBOUND || ends->tcp_flags & TCP_RST))
		return 0;
	/* An inbound RST may be forged, so it only shortens the life until a packet leaves. */
	if (direction == OUTBOUND && ends->tcp_flags & (TCP_FIN | TCP_RST))
		facts |= NOTE_CLOSING;
	facts |= seen & NOTE_CLOSING;
	closing = facts & NOTE_CLOSING || ends->tcp_flags & TCP_RST;

	__u64 note = note_make(now_ns, closing ? LIFE_2_MINUTES : LIFE_3_DAYS, facts);

	if (!((note ^ seen) & ~(NOTE_TIME_MASK << NOTE_TIME_SHIFT)) && note_is_fresh(seen, now_ns))
		return 0;
	note_put(&config->notes[NOTES_FLOWS],
		 connection_key(config, KEY_KIND_CONNECTION, ends, direction, 0), note, now_ns);
	if (HAS(FEATURE_KNOWN))
		note_put(&config->notes[NOTES_FLOWS],
			 key_of_known(shared.known_secret, ends->family,
				      direction == OUTBOUND ? &ends->destination : &ends->source),
			 note_make(now_ns, LIFE_104_DAYS, facts & ~(__u64)NOTE_CLOSING), now_ns);
	return 0;
}

/* The note of the connection that `ends` belong to on this interface, or 0. */
GLOBAL __u64 connection_find(const struct core *core, const struct config *config,
			     const struct endpoints *ends, __u32 direction)
{
	__u64 note;

	if (!core || !config || !ends)
		return 0;
	note = note_read(&config->notes[NOTES_FLOWS],
			 connection_key(config, KEY_KIND_CONNECTION, ends, direction, 0),
			 core->clock.now_ns);
	return note_is_for(note, link_mark(core)) ? note : 0;
}

/* Whether an inbound TCP packet acknowledges our SYN-ACK. */
static __always_inline bool handshake_ends(const struct core *core, const struct config *config)
{
	const struct packet *pkt = &core->packet;

	return (pkt->ends.tcp_flags & (TCP_ACK | TCP_RST)) == TCP_ACK &&
	       note_is_for(note_read(&config->notes[NOTES_FLOWS],
				     connection_key(config, KEY_KIND_HANDSHAKE, &pkt->ends, INBOUND,
						    pkt->acknowledged),
				     core->clock.now_ns),
			   link_mark(core));
}

/* For an inbound TCP packet. A SYN starts another connection, so it belongs to none. */
GLOBAL int connection_holds(const struct core *core, const struct config *config)
{
	const struct packet *pkt;
	__u64 note;

	if (!core || !config || core->packet.ends.tcp_flags & TCP_SYN)
		return false;
	pkt = &core->packet;
	note = connection_find(core, config, &pkt->ends, INBOUND);
	if ((!note || note & NOTE_CLOSING) && handshake_ends(core, config))
		note = 0;
	else if (!note)
		return false;
	connection_write(core, config, INBOUND, note);
	return true;
}

/* Whether an earlier bare ACK had this one's sequence number, and acknowledged less. */
static __always_inline bool acks_advance(const struct core *core, const struct config *config)
{
	const struct packet *pkt = &core->packet;
	__u64 now_ns = core->clock.now_ns;
	__u64 hash = connection_key(config, KEY_KIND_ACKS, &pkt->ends, OUTBOUND, pkt->sequence);
	__u64 note = note_read(&config->notes[NOTES_FLOWS], hash, now_ns);

	if (note)
		return (__s16)(pkt->acknowledged - (__u16)note) > 0;
	note_put(&config->notes[NOTES_FLOWS], hash,
		 note_make(now_ns, LIFE_17_SECONDS, (__u16)pkt->acknowledged), now_ns);
	return false;
}

/* For an outbound TCP packet. */
GLOBAL int connection_learn(const struct core *core, const struct config *config,
			    bool socket_established)
{
	const struct packet *pkt;
	__u64 note;
	__u8 flags;

	if (!core || !config)
		return 0;
	pkt = &core->packet;
	flags = pkt->ends.tcp_flags;
	if (flags & TCP_SYN) {
		if (flags & TCP_ACK)
			note_put(&config->notes[NOTES_FLOWS],
				 connection_key(config, KEY_KIND_HANDSHAKE, &pkt->ends, OUTBOUND,
						pkt->sequence + 1),
				 note_make(core->clock.now_ns, LIFE_2_MINUTES, link_mark(core)),
				 core->clock.now_ns);
		return 0;
	}
	note = connection_find(core, config, &pkt->ends, OUTBOUND);
	if (note && !(note & NOTE_CLOSING && socket_established))
		return connection_write(core, config, OUTBOUND, note);
	if ((flags & (TCP_ACK | TCP_RST)) == TCP_ACK &&
	    (socket_established || pkt->end_offset > pkt->payload_offset ||
	     acks_advance(core, config)))
		connection_write(core, config, OUTBOUND, 0);
	return 0;
}
