/*
 * The places of a `connections` rule: one word for each TCP connection, which says what cell it is
 * counted in.
 *
 * A SYN holds a place for a few seconds, and a completed handshake until the connection is idle.
 * What leaves this host is believed. An inbound FIN or RST frees a place only with exactly the
 * sequence number that is due, and the connection takes it again if this side goes on sending.
 * A handshake can go on after a RST, since a wrong ACK draws one. So that only makes its place run
 * out, and it needs another to complete.
 */
#pragma once

#include "connections.h"
#include "sift.h"
#include "slots.h"

/* From the top: the next inbound sequence number, a state, and a cell. */
#define PLACE_STATE_SHIFT 26
#define PLACE_CELL	  ((1u << PLACE_STATE_SHIFT) - 1)

/* How long a place that has run out is remembered, which is longer than any handshake lasts. */
#define PLACE_MEMORY_TICKS 200

enum place_state {
	PLACE_NONE,
	PLACE_OPENING,
	PLACE_OPEN,
	PLACE_PEER_DONE,
	PLACE_PEER_RESET,
	PLACE_CLOSED,
	PLACE_LAPSING, /* never stored: opening, and its place is to run out now */
};

struct place_clock {
	__u32 opening;
	__u32 open;
};

static __always_inline __u64 place_make(__u32 due, enum place_state state, __u32 cell)
{
	return (__u64)due << 32 | (__u32)state << PLACE_STATE_SHIFT | cell;
}

static __always_inline __u64 rank_place(const void *context, __u64 word,
					__u32 line __attribute__((unused)),
					__u64 way __attribute__((unused)))
{
	const struct place_clock *clock = context;
	__u64 open = sign_mask(word << 39);
	__u64 age = cell_age((__u32)word, (__u32)((clock->open & open) | (clock->opening & ~open)));
	__u64 left = ((OPEN_CELLS + 1) & open) + (PLACE_MEMORY_TICKS & ~open) - age;

	return (left * RANK_IN_USE | (open & 1ull << 40)) & ~sign_mask(left - 1) &
	       sign_mask(word << 38);
}

static __always_inline struct place_clock place_clock(const struct rule_config *rule, __u64 now_ns)
{
	return (struct place_clock){cell_now(rule, false, now_ns), cell_now(rule, true, now_ns)};
}

/* Into the table that the rule will have after a change of max-flows. False after a race. */
GLOBAL int place_move(const struct rule_config *rule, const struct table_ref *to, __u64 hash,
		      __u64 word)
{
	struct place_clock clock;

	if (!rule || !to)
		return true;
	clock = place_clock(rule, clock_exact_ns());
	return !rank_place(&clock, word, 0, 0) || table_put(to, hash, word, rank_place, &clock);
}

/* The packet's ends must be as in the SYN that opens the connection. */
static __always_inline __u64 place_key(const struct cpu_state *cpu, const struct config *config)
{
	return connection_key(config, KEY_KIND_CONNECTION, &cpu->packet.tuple, INBOUND, 0);
}

/* 0 if it has none. */
GLOBAL __u64 place_read(const struct cpu_state *cpu, const struct config *config,
			const struct rule_config *rule)
{
	struct place_clock clock;
	const __u64 *slot;
	__u64 word;

	if (!cpu || !config || !rule)
		return 0;
	slot = place_value(table_find(&rule->connections, place_key(cpu, config)));
	word = slot ? READ_ONCE(*slot) : 0;
	clock = place_clock(rule, cpu->clock.now_ns);
	return rank_place(&clock, word, 0, 0) ? word : 0;
}

/* False if the word is no longer `seen`. */
GLOBAL int place_write(const struct cpu_state *cpu, const struct config *config,
		       const struct rule_config *rule, __u64 seen, __u64 next)
{
	struct place_clock clock;
	struct place place;
	__u64 *slot, word;

	if (!HAS(FEATURE_CONNECTIONS) || !cpu || !config || !rule)
		return false;
	clock = place_clock(rule, cpu->clock.now_ns);
	place = table_find(&rule->connections, place_key(cpu, config));
	slot = place_value(place);
	if (!slot)
		return place.set &&
		       table_claim(place,
				   table_victim(&rule->connections, place, rank_place, &clock),
				   (struct tenant){.value = next});
	word = READ_ONCE(*slot);
	return (seen || !rank_place(&clock, word, 0, 0)) &&
	       __sync_val_compare_and_swap(slot, seen ? seen : word, next) == (seen ? seen : word);
}

static __always_inline enum place_state place_state(__u64 word)
{
	return (__u32)word >> PLACE_STATE_SHIFT;
}

static __always_inline bool place_is_held(const struct cpu_state *cpu,
					  const struct rule_config *rule, __u64 word)
{
	return (place_state(word) == PLACE_OPENING || place_state(word) == PLACE_OPEN) &&
	       cell_holds(rule, word & PLACE_CELL, cpu->clock.now_ns);
}

/* A SYN needs a place, and so does a handshake that has outlasted the one that its SYN took. */
GLOBAL int place_is_needed(const struct cpu_state *cpu, const struct config *config,
			   const struct rule_config *rule)
{
	__u64 word = place_read(cpu, config, rule);

	if (!cpu || !rule || !(cpu->packet.flags & PACKET_HAS_PORTS) ||
	    place_is_held(cpu, rule, word))
		return false;
	return cpu->packet.flags & PACKET_SYN ||
	       (place_state(word) == PLACE_OPENING && !(cpu->packet.tuple.tcp_flags & TCP_RST));
}

static __always_inline void place_turn(struct cpu_state *cpu, __u32 from, __u32 to)
{
	cpu->turn.from = from;
	cpu->turn.to = to;
}

/* For a packet that has been given a place. */
static __always_inline void place_open(const struct cpu_state *cpu, const struct config *config,
				       const struct rule_config *rule)
{
	place_write(cpu, config, rule, place_read(cpu, config, rule),
		    place_make(cpu->packet.sequence + !!(cpu->packet.flags & PACKET_SYN),
			       PLACE_OPENING, cell_now(rule, false, cpu->clock.now_ns)));
}

/* What a packet that has passed means for a connection. */
struct place_news {
	__u8 outbound;
	__u8 established;    /* for one that leaves */
	__u8 ends_handshake; /* for one that comes in */
	__u8 from_opener;
	__u8 may_adopt; /* one that has no word */
};

static __always_inline __u32 payload_bytes(const struct packet *pkt)
{
	return pkt->end_offset > pkt->payload_offset ? pkt->end_offset - pkt->payload_offset : 0;
}

/*
 * `due` is the number after the opener's SYN, in either direction. That the ports have the note of
 * a connection proves nothing alone: it may be that of the one before.
 */
static __always_inline enum place_state
place_after_opening(const struct packet *pkt, const struct place_news *news, __u32 due)
{
	__u32 number = news->from_opener ? pkt->sequence : pkt->acknowledged;

	if (pkt->tuple.tcp_flags & TCP_RST)
		return news->outbound || number == due ? PLACE_LAPSING : PLACE_OPENING;
	if (news->from_opener)
		return news->outbound || news->ends_handshake ? PLACE_OPEN : PLACE_OPENING;
	return news->established && (payload_bytes(pkt) || (__s32)(number - due) > 0)
		       ? PLACE_OPEN
		       : PLACE_OPENING;
}

static __always_inline enum place_state
place_after(const struct packet *pkt, const struct place_news *news, __u64 word, __u32 *due)
{
	__u32 payload = payload_bytes(pkt);
	enum place_state state = place_state(word);
	__u8 flags = pkt->tuple.tcp_flags;

	*due = (__u32)(word >> 32);
	if (state == PLACE_OPENING) {
		state = place_after_opening(pkt, news, *due);
		if (state != PLACE_OPEN)
			return state;
		*due = news->outbound ? pkt->acknowledged : pkt->sequence;
	}
	if (!news->outbound) {
		if (state != PLACE_OPEN || pkt->sequence != *due)
			return state;
		*due += payload;
		return flags & TCP_RST	 ? PLACE_PEER_RESET
		       : flags & TCP_FIN ? PLACE_PEER_DONE
					 : state;
	}
	if (flags & (TCP_FIN | TCP_RST))
		return state == PLACE_NONE ? state : PLACE_CLOSED;
	if (flags & TCP_ACK && (state != PLACE_OPEN || (__s32)(pkt->acknowledged - *due) > 0))
		*due = pkt->acknowledged;
	if (!news->established || state == PLACE_CLOSED || (state == PLACE_PEER_DONE && !payload) ||
	    (state == PLACE_NONE && !news->may_adopt))
		return state;
	return PLACE_OPEN;
}

/* Positive if the ledger is to make the move in core->turn; negative after a race. */
GLOBAL int place_follow(struct cpu_state *cpu, const struct config *config, struct place_news *news)
{
	const struct rule_config *rule;
	struct charge *charge;
	enum place_state state;
	__u32 due, from, cell;
	__u64 word, next;

	if (!HAS(FEATURE_CONNECTIONS) || !cpu || !config || !news)
		return 0;
	charge = &cpu->charges[0];
	rule = &config->rules[bounded(charge->rule, MAX_RULES)];
	charge->override =
		HAS(FEATURE_OVERRIDES) ? override_find(config, rule, &cpu->packet.tuple) : 0;
	if (charge->override & OVERRIDE_UNLIMITED)
		return 0;
	word = place_read(cpu, config, rule);
	news->ends_handshake = place_state(word) == PLACE_OPENING && !news->outbound &&
			       handshake_ends(cpu, config);
	state = place_after(&cpu->packet, news, word, &due);
	cell = word & PLACE_CELL;
	if (state != place_state(word) || (state == PLACE_OPEN && news->outbound))
		cell = cell_now(rule, state == PLACE_OPEN, cpu->clock.now_ns);
	next = state == PLACE_LAPSING
		       ? place_make(due, PLACE_OPENING, cell_lapsed(rule, cpu->clock.now_ns))
		       : place_make(due, state, cell);
	if (state == PLACE_NONE || next == word)
		return 0;
	if (!place_write(cpu, config, rule, word, next))
		return -1;
	from = place_is_held(cpu, rule, word) ? word & PLACE_CELL : 0;
	if ((__u32)next == (__u32)word || (!from && state != PLACE_OPEN))
		return 0;
	place_turn(cpu, from, state == PLACE_OPEN ? cell : 0);
	return 1;
}

GLOBAL int places_follow_rules(struct cpu_state *cpu, const struct config *config, __u32 opened,
			       struct place_news *news)
{
	bool client;

	if (!HAS(FEATURE_CONNECTIONS) || !cpu || !config || !news)
		return 0;
	client =
		port_is_in(config->client_ports, opened == INBOUND ? cpu->packet.tuple.port
								   : cpu->packet.tuple.source_port);
	news->from_opener = news->outbound == (opened == OUTBOUND);
	news->may_adopt = client == (opened == OUTBOUND);
	rules_select_by_headers(cpu, config, opened);
	rule_set_keep(&cpu->matching, &config->of_connections);
	for (int i = 0; i < rules_at_most() && !rule_set_is_empty(&cpu->matching);
	     i = loop_next(i)) {
		int moves;

		cpu->charges[0].rule = (__u16)rule_set_pop(&cpu->matching);
		moves = place_follow(cpu, config, news);
		if (moves < 0)
			moves = place_follow(cpu, config, news);
		if (moves > 0)
			rule_admits(cpu, config, &cpu->charges[0], true);
	}
	return 0;
}

static __always_inline void endpoints_reverse(struct tuple *tuple)
{
	struct address source = tuple->source;
	__u16 source_port = tuple->source_port;

	tuple->source = tuple->destination;
	tuple->destination = source;
	tuple->source_port = tuple->port;
	tuple->port = source_port;
}

/* For every packet that the rules have passed, in either direction. */
static __always_inline void places_follow(struct cpu_state *cpu, const struct config *config,
					  enum direction direction)
{
	struct packet *pkt = &cpu->packet;
	struct place_news news = {.outbound = direction == OUTBOUND};

	if (!HAS(FEATURE_CONNECTIONS) || pkt->tuple.proto != IPPROTO_TCP ||
	    pkt->flags & PACKET_LATER_FRAGMENT || pkt->tuple.tcp_flags & TCP_SYN)
		return;
	if (direction == OUTBOUND) {
		__u64 note = connection_find(cpu, config, &pkt->tuple, OUTBOUND);

		news.established = note && !(note & CONNECTION_CLOSING);
	}
	places_follow_rules(cpu, config, direction, &news);
	endpoints_reverse(&pkt->tuple);
	places_follow_rules(cpu, config, direction == INBOUND ? OUTBOUND : INBOUND, &news);
	endpoints_reverse(&pkt->tuple);
}
