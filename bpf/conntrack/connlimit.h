/*
 * Follows the TCP connections of `connections` rules, and moves each between the cells of its key.
 *
 * This host's own SYN is counted for a few seconds, and a completed handshake until the connection
 * is idle. What leaves this host is believed. An inbound FIN ends nothing, since this host may go
 * on serving. An inbound RST ends the count only with exactly the sequence number that is due, and
 * the connection is counted again if this side goes on sending. A handshake can go on after a RST,
 * since a wrong ACK draws one. So a RST only makes its count time out, and it must be admitted
 * again to complete.
 */
#pragma once

#include "filter/residual.h"
#include "filter/rules.h"

#define ANSWERED_TICK_SHIFT 36 /* 69 s */
#define ANSWERED_TICKS	    60

/* What a packet that has passed means for a connection. */
struct segment_facts {
	__u8 outbound;
	__u8 established; /* as the connection tracker has it */
	__u8 from_opener;
	__u8 may_adopt; /* one that has no word */
};

/*
 * `due` is the number after the opener's SYN, in either direction. The answerer's bare ACK proves
 * nothing: a forged SYN draws one from an earlier connection on these ports.
 */
INLINE enum connlimit_state state_after_opening(const struct packet *pkt,
						const struct segment_facts *facts, __u32 due)
{
	__u32 number = facts->from_opener ? pkt->sequence : pkt->acknowledged;

	if (pkt->tuple.tcp_flags & TCP_RST)
		return facts->outbound || number == due ? CONNLIMIT_ABORTED : CONNLIMIT_OPENING;
	if (facts->from_opener)
		return facts->outbound || facts->established ? CONNLIMIT_OPEN : CONNLIMIT_OPENING;
	return facts->established && (payload_bytes(pkt) || (__s32)(number - due) > 0)
		       ? CONNLIMIT_OPEN
		       : CONNLIMIT_OPENING;
}

INLINE enum connlimit_state state_after(const struct packet *pkt, const struct segment_facts *facts,
					__u64 word, __u32 *due)
{
	enum connlimit_state state = connlimit_state(word);
	__u8 flags = pkt->tuple.tcp_flags;

	*due = (__u32)(word >> 32);
	if (flags & TCP_SYN)
		return state;
	if (state == CONNLIMIT_OPENING) {
		state = state_after_opening(pkt, facts, *due);
		if (state != CONNLIMIT_OPEN)
			return state;
		*due = facts->outbound ? pkt->acknowledged : pkt->sequence;
	}
	if (!facts->outbound) {
		if (state != CONNLIMIT_OPEN || pkt->sequence != *due)
			return state;
		*due += payload_bytes(pkt) + (flags & TCP_FIN);
		return flags & TCP_RST ? CONNLIMIT_PEER_RESET : state;
	}
	if (flags & (TCP_FIN | TCP_RST))
		return state == CONNLIMIT_NONE ? state : CONNLIMIT_CLOSED;
	if (flags & TCP_ACK && (state != CONNLIMIT_OPEN || (__s32)(pkt->acknowledged - *due) > 0))
		*due = pkt->acknowledged;
	if (!facts->established || state == CONNLIMIT_CLOSED ||

	    (state == CONNLIMIT_NONE && !facts->may_adopt))
		return state;
	return CONNLIMIT_OPEN;
}

/*
 * For a packet of a handshake. If a client goes on with one, and nothing has lately left from the
 * server's address, weir sees only one half of its connections. The controller then says so.
 */
INLINE void notice_one_side(const struct cpu_state *cpu, const struct config *config,
			    const struct rule_config *rule, const struct segment_facts *facts,
			    __u64 word)
{
	const struct packet *pkt = &cpu->packet;
	__u64 hash = hash_finish(key_of_address(config, SEED_FIRST_ADDRESS, pkt->tuple.family & 1,
						pkt->tuple.destination));
	__u32 *answered_at = &global.answered_at[bounded(hash >> 32, ANSWERING_ADDRESSES)];
	__u32 now = (__u32)(cpu->clock.now_ns >> ANSWERED_TICK_SHIFT) + ANSWERED_TICKS;

	if (facts->outbound && *answered_at != now)
		*answered_at = now;
	if (rule->direction == INBOUND && now - *answered_at >= ANSWERED_TICKS &&
	    pkt->sequence == word >> 32 && (pkt->tuple.tcp_flags & (TCP_ACK | TCP_RST)) == TCP_ACK)
		global.one_sided_ns[bounded(rule->counters, COUNTER_IDS)] = cpu->clock.now_ns;
}

/* Positive if it has added a check, which is to move the count; negative after a race. */
GLOBAL int connlimit_update(struct cpu_state *cpu, const struct config *config,
			    struct segment_facts *facts, __u32 index)
{
	const struct rule_config *rule;
	struct check *check;
	enum connlimit_state state;
	__u32 due, from, cell;
	__u64 word, next;

	if (!cpu || !config || !facts)
		return 0;
	check = check_at(cpu, cpu->evaluation.count);
	rule = check_open(config, check, index);
	check->override = override_find(config, rule, &cpu->packet.tuple);
	if (check->override & OVERRIDE_UNLIMITED)
		return 0;
	word = connlimit_read(cpu, config, rule);

	state = state_after(&cpu->packet, facts, word, &due);
	cell = word & CONNECTION_CELL;
	if (state != connlimit_state(word) || (state == CONNLIMIT_OPEN && facts->outbound))
		cell = cell_now(rule, state == CONNLIMIT_OPEN, cpu->clock.now_ns);
	next = state == CONNLIMIT_ABORTED ? connlimit_word(due, CONNLIMIT_OPENING,
							   cell_expired(rule, cpu->clock.now_ns))
					  : connlimit_word(due, state, cell);
	if (connlimit_state(word) == CONNLIMIT_OPENING)
		notice_one_side(cpu, config, rule, facts, word);
	if (state == CONNLIMIT_NONE || next == word)
		return 0;
	if (!connlimit_write(cpu, config, rule, word, next))
		return -1;
	from = connlimit_is_counted(cpu, rule, word) ? word & CONNECTION_CELL : 0;
	if ((__u32)next == (__u32)word || (!from && state != CONNLIMIT_OPEN))
		return 0;
	check->needs_room = false;
	check->from_cell = from;
	check->to_cell = state == CONNLIMIT_OPEN ? cell : 0;
	check->state = CHECK_PENDING;
	return (int)++cpu->evaluation.count;
}

/* Takes the next rule out of cpu->scratch, and says whether more are left. */
GLOBAL int connlimit_update_next(struct cpu_state *cpu, const struct config *config,
				 struct segment_facts *facts)
{
	__u32 index;

	if (!cpu)
		return false;
	index = rule_set_pop(&cpu->scratch);
	if (connlimit_update(cpu, config, facts, index) < 0)
		connlimit_update(cpu, config, facts, index);
	return !rule_set_is_empty(&cpu->scratch);
}

/* Goes through the rules that count connections which were opened in this direction. */
GLOBAL int connlimit_update_all(struct cpu_state *cpu, const struct config *config, __u32 opened,
				struct segment_facts *facts)
{
	enum direction direction = (enum direction)bounded(opened, DIRECTION_COUNT);
	if (!cpu || !config)
		return 0;
	classify_headers(&cpu->scratch, config, &cpu->packet, direction);
	rule_set_keep(&cpu->scratch, &config->of_connections);
	if (HAS(FEATURE_RULE_FILES))
		keep_by_files(&cpu->scratch, cpu, config, direction);
	if (!rule_set_is_empty(&cpu->scratch))
		REPEAT_FOR_RULES(connlimit_update_next(cpu, config, facts));
	return 0;
}

/* The packet's tuple must be as in a SYN that goes in the direction `opened`. */
INLINE void connlimit_follow_rules(struct cpu_state *cpu, const struct config *config,
				   enum direction opened, struct segment_facts *facts)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	__u16 local_port = opened == INBOUND ? tuple->port : tuple->source_port;

	facts->from_opener = facts->outbound == (opened == OUTBOUND);
	facts->may_adopt = port_is_in(config->client_ports, local_port) == (opened == OUTBOUND);
	cpu->evaluation.count = 0;
	connlimit_update_all(cpu, config, opened, facts);
	if (cpu->evaluation.count)
		rules_charge_alone(cpu, config, cpu->evaluation.count);
}

INLINE void tuple_reverse(struct tuple *tuple)
{
	struct address source = tuple->source;
	__u16 source_port = tuple->source_port;

	tuple->source = tuple->destination;
	tuple->destination = source;
	tuple->source_port = tuple->port;
	tuple->port = source_port;
}

/*
 * For every packet that the rules have passed, in either direction. `is_open` is from the tracker.
 */
INLINE void connlimit_follow(struct cpu_state *cpu, const struct config *config,
			     enum direction direction, bool is_open)
{
	struct packet *pkt = &cpu->packet;
	struct segment_facts facts = {.outbound = direction == OUTBOUND, .established = is_open};

	if (!HAS(FEATURE_CONNECTIONS) || pkt->tuple.proto != IPPROTO_TCP ||
	    pkt->flags & (PACKET_LATER_FRAGMENT | PACKET_SYN))
		return;
	connlimit_follow_rules(cpu, config, direction, &facts);
	tuple_reverse(&pkt->tuple);
	connlimit_follow_rules(cpu, config, direction == INBOUND ? OUTBOUND : INBOUND, &facts);
	tuple_reverse(&pkt->tuple);
}
