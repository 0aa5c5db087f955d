/*
 * The table of a `connections` rule that has one word for each TCP connection. It says in which
 * cell of bpf/algo/connlimit.h the connection is counted.
 *
 *   63                               32 31   26 25        0
 *   +----------------------------------+-------+-----------+
 *   | the next inbound sequence number | state | cell      |
 *   +----------------------------------+-------+-----------+
 */
#pragma once

#include "algo/connlimit.h"
#include "conntrack/tcp.h"

#define CONNECTION_STATE_SHIFT 26
#define CONNECTION_CELL	       ((1u << CONNECTION_STATE_SHIFT) - 1)

/* How long a handshake is remembered after its count has timed out: longer than any lasts. */
#define HANDSHAKE_MEMORY_TICKS 200

enum connlimit_state {
	CONNLIMIT_NONE,
	CONNLIMIT_OPENING,
	CONNLIMIT_OPEN,

	CONNLIMIT_PEER_RESET,
	CONNLIMIT_CLOSED,
	CONNLIMIT_ABORTED, /* never stored: opening, and its count is to time out now */
};

struct newest_cells {
	__u32 opening;
	__u32 open;
};

INLINE __u64 connlimit_word(__u32 due, enum connlimit_state state, __u32 cell)
{
	return (__u64)due << 32 | (__u32)state << CONNECTION_STATE_SHIFT | cell;
}

INLINE __u64 rank_connection(const void *context, __u64 word)
{
	const struct newest_cells *clock = context;
	__u64 open = sign_mask(-(word & CELL_OPEN));
	__u64 age = cell_age((__u32)word, (__u32)((clock->open & open) | (clock->opening & ~open)));
	__u64 left = ((OPEN_CELLS + 1) & open) + (HANDSHAKE_MEMORY_TICKS & ~open) - age;

	return (left * RANK_IN_USE | (open & 1ull << 40)) & ~sign_mask(left - 1) &
	       sign_mask(-(word & CELL_NAMED));
}

INLINE struct newest_cells newest_cells(const struct rule_config *rule, __u64 now_ns)
{
	return (struct newest_cells){cell_now(rule, false, now_ns), cell_now(rule, true, now_ns)};
}

/* Into the table that the rule will have after a change of max-flows. False after a race. */
GLOBAL int connlimit_migrate(const struct rule_config *rule, const struct table_ref *to, __u64 hash,
			     __u64 word)
{
	struct newest_cells clock;

	if (!rule || !to)
		return true;
	clock = newest_cells(rule, clock_exact_ns());
	return !rank_connection(&clock, word) ||
	       table_put(table_find(to, CLASS_KEYS, hash), word, rank_connection, &clock);
}

/* The packet's tuple must be as in the SYN that opens the connection. */
INLINE __u64 connlimit_key(const struct cpu_state *cpu, const struct config *config)
{
	return key_of_flow(config, KEY_KIND_FLOW, &cpu->packet.tuple, INBOUND);
}

/* 0 if the packet's connection has none. */
GLOBAL __u64 connlimit_read(const struct cpu_state *cpu, const struct config *config,
			    const struct rule_config *rule)
{
	struct newest_cells clock;
	const __u64 *slot;
	__u64 word;

	if (!cpu || !config || !rule)
		return 0;
	slot = lookup_value(table_find(&rule->connections, CLASS_KEYS, connlimit_key(cpu, config)));
	if (!slot)
		return 0;
	word = READ_ONCE(*slot);
	clock = newest_cells(rule, cpu->clock.now_ns);
	return rank_connection(&clock, word) ? word : 0;
}

#define ANY_WORD (~0ull)

/* False if the word is no longer `seen`, which is as connlimit_read() gave it, or ANY_WORD. */
GLOBAL int connlimit_write(const struct cpu_state *cpu, const struct config *config,
			   const struct rule_config *rule, __u64 seen, __u64 next)
{
	struct newest_cells clock;
	struct lookup at;
	__u64 *slot, word;

	if (!cpu || !config || !rule)
		return false;
	clock = newest_cells(rule, cpu->clock.now_ns);
	at = table_find(&rule->connections, CLASS_KEYS, connlimit_key(cpu, config));
	slot = lookup_value(at);
	if (!slot)
		return at.set && at.primary &&
		       table_insert_ranked(at, next, rank_connection, &clock);
	word = READ_ONCE(*slot);
	return (seen == ANY_WORD || seen == (rank_connection(&clock, word) ? word : 0)) &&
	       compare_and_swap(slot, word, next);
}

INLINE enum connlimit_state connlimit_state(__u64 word)
{
	return (__u32)word >> CONNECTION_STATE_SHIFT;
}

INLINE bool connlimit_is_counted(const struct cpu_state *cpu, const struct rule_config *rule,
				 __u64 word)
{
	return (connlimit_state(word) == CONNLIMIT_OPENING ||
		connlimit_state(word) == CONNLIMIT_OPEN) &&
	       cell_counts(rule, word & CONNECTION_CELL, cpu->clock.now_ns);
}

/*
 * Whether the packet needs room; if so, this sets the check up. This host's own SYN takes a place.
 * One that comes in may be forged. It only waits for a free place, which its handshake then takes.
 */
INLINE bool connlimit_needs_room(const struct cpu_state *cpu, const struct config *config,
				 const struct rule_config *rule, struct check *check)
{
	const struct packet *pkt = &cpu->packet;
	bool is_syn = pkt->flags & PACKET_SYN, inbound = rule->direction == INBOUND;
	__u64 word;

	if (!(pkt->flags & PACKET_HAS_PORTS) || pkt->flags & PACKET_LATER_FRAGMENT ||
	    (inbound && !is_syn && !pkt->handshake))
		return false;
	word = connlimit_read(cpu, config, rule);
	if (connlimit_is_counted(cpu, rule, word))
		return false;
	check->needs_room = true;
	check->from_cell = 0;
	check->to_cell = inbound && is_syn ? 0 : cell_now(rule, inbound, cpu->clock.now_ns);
	return is_syn || inbound ||
	       (connlimit_state(word) == CONNLIMIT_OPENING && !(pkt->tuple.tcp_flags & TCP_RST));
}

/* For a packet that has been given room. */
INLINE void connlimit_open(const struct cpu_state *cpu, const struct config *config,
			   const struct rule_config *rule, const struct check *check)
{
	connlimit_write(
		cpu, config, rule, ANY_WORD,
		connlimit_word(cpu->packet.sequence + !!(cpu->packet.flags & PACKET_SYN),
			       check->to_cell & CELL_OPEN ? CONNLIMIT_OPEN : CONNLIMIT_OPENING,
			       check->to_cell ?: cell_expired(rule, cpu->clock.now_ns)));
}
