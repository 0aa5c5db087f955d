/*
 * The entries of the connection tracker, in the flow table and the table of known clients. Each is
 * one word. docs/architecture.md has the state diagram.
 *
 *   63                32 31      16 15     8 7     4 3     0
 *   +-------------------+----------+--------+-------+-------+
 *   | when last written | count    | side   | flags | state |
 *   +-------------------+----------+--------+-------+-------+
 *
 * `count` depends on the state. `side` is not 0 if this end's packets are forwarded, and came in by
 * one of weir's interfaces; see flow_fits_side() in bpf/conntrack/flow_table.h.
 */
#pragma once

#include "weir/key.h"

#define FLOW_TICK_SHIFT	 27 /* 134 ms, so the time comes round in 18 years */
#define FLOW_TIME_SHIFT	 32
#define FLOW_COUNT_SHIFT 16
#define FLOW_SIDE_SHIFT	 8

#define FLOW_SIDE      0xff00u
#define FLOW_OURS      (1u << 4)  /* this end opened it, so what comes in is a reply */
#define FLOW_ACCEPTED  (1u << 5)  /* the peer opened it, and has shown that it hears this end */
#define FLOW_LOCAL     (1u << 6)  /* a socket of this host may hold it */
#define FLOW_HELD      (1u << 7)  /* one did, which a look-up finds until it is closed */
#define FLOW_PEER_DONE FLOW_LOCAL /* for TCP: its FIN has come, after ours */
#define FLOW_COOKIE    FLOW_HELD  /* for TCP: opened by a cookie, and this end is yet to send */
#define FLOW_FACTS     0xfff0u	  /* the side and the flags */

/* The tables hold this many keys for each of max-flows. */
#define FLOW_KEYS_EACH	3
#define KNOWN_KEYS_EACH 7
/* What they are promised to hold. The spare room keeps two live entries from meeting. */
#define KNOWN_CLIENTS_EACH 5

enum flow_state {
	FLOW_NONE,

	/* TCP. The first two are entries of their own, under a sequence number. */
	FLOW_SYN_ACK_SENT,
	FLOW_ACK_SENT, /* a bare ACK of no known connection; count: what it acknowledged */
	FLOW_SYN_SENT,
	FLOW_RELAYED, /* forwarded between two of weir's interfaces; the peer is yet to go on */
	FLOW_OPEN,
	FLOW_CLOSING, /* this end has sent its FIN; count: a hash of its last ACK, and credit */
	FLOW_RESET,   /* a RST came in, which may be forged; count: credit */

	/* UDP flows and pings that this end began */
	FLOW_REQUEST,
	FLOW_EXCHANGE, /* a request that has gone on for over a second */
	FLOW_ECHO,     /* count: credit */

	/* For `ongoing`; count: when it began */
	FLOW_STREAM_NEW,
	FLOW_STREAM_HEARD, /* the peer has sent 3 s after that */
	FLOW_STREAM_SENT,  /* this end has */
	FLOW_STREAM_ONGOING,

	FLOW_KNOWN, /* all entries of the table of known clients */
	FLOW_STATES,
};

enum tracker_table {
	TRACKER_FLOWS,
	TRACKER_KNOWN,
	TRACKER_TABLES,
};

INLINE const struct table_ref *tracker_table_of(const struct config *config,
						enum tracker_table table)
{
	return table == TRACKER_FLOWS ? &config->flows : &config->known;
}

/* Which entries give way first, when a new one finds no free slot. */
enum flow_tier {
	TIER_FINISHED,
	TIER_UNPROVEN, /* a flood can make these */
	TIER_DORMANT,  /* open, but silent for longer than a keepalive takes */
	TIER_ONGOING,  /* from here on an entry is live, and its eviction is counted */
	TIER_ASKED,
	TIER_OPEN,
};

struct flow_timing {
	__u32 life_ticks;
	__u32 busy_ticks; /* for so long it has its `tier`, and then its `idle_tier` */
	__u32 tier;
	__u32 idle_tier;
};

#define FLOW_SECONDS(seconds) ((__u32)((seconds)*1000000000ull >> FLOW_TICK_SHIFT) + 1)
#define FLOW_HOURS(hours)     FLOW_SECONDS((hours)*3600)

/* Packets do not rewrite an entry that is younger than this. */
#define FLOW_FRESH_TICKS 6

INLINE enum flow_state flow_state(__u64 entry)
{
	return (enum flow_state)bounded(entry, FLOW_STATES);
}

INLINE const struct flow_timing *flow_timing(__u64 entry)
{
	static const struct flow_timing timings[FLOW_STATES] = {
		[FLOW_SYN_ACK_SENT] = {FLOW_SECONDS(120), FLOW_SECONDS(8), TIER_UNPROVEN,
				       TIER_FINISHED},
		[FLOW_ACK_SENT] = {FLOW_SECONDS(17), FLOW_SECONDS(8), TIER_UNPROVEN, TIER_FINISHED},
		[FLOW_SYN_SENT] = {FLOW_SECONDS(32), FLOW_SECONDS(4), TIER_ASKED, TIER_FINISHED},
		[FLOW_RELAYED] = {FLOW_HOURS(72), FLOW_SECONDS(8), TIER_UNPROVEN, TIER_FINISHED},
		[FLOW_OPEN] = {FLOW_HOURS(72), FLOW_HOURS(3), TIER_OPEN, TIER_DORMANT},
		[FLOW_CLOSING] = {FLOW_SECONDS(120), FLOW_SECONDS(2), TIER_UNPROVEN, TIER_FINISHED},
		[FLOW_RESET] = {FLOW_HOURS(72), FLOW_SECONDS(2), TIER_UNPROVEN, TIER_FINISHED},
		[FLOW_REQUEST] = {FLOW_SECONDS(121), FLOW_SECONDS(4), TIER_ASKED, TIER_FINISHED},
		[FLOW_EXCHANGE] = {FLOW_SECONDS(121), FLOW_SECONDS(31), TIER_ASKED, TIER_FINISHED},
		[FLOW_ECHO] = {FLOW_SECONDS(17), FLOW_SECONDS(4), TIER_ASKED, TIER_FINISHED},
		[FLOW_STREAM_NEW] = {FLOW_SECONDS(31), FLOW_SECONDS(31), TIER_UNPROVEN,
				     TIER_FINISHED},
		[FLOW_STREAM_HEARD] = {FLOW_SECONDS(31), FLOW_SECONDS(31), TIER_UNPROVEN,
				       TIER_FINISHED},
		[FLOW_STREAM_SENT] = {FLOW_SECONDS(31), FLOW_SECONDS(31), TIER_UNPROVEN,
				      TIER_FINISHED},
		[FLOW_STREAM_ONGOING] = {FLOW_SECONDS(31), FLOW_SECONDS(31), TIER_ONGOING,
					 TIER_FINISHED},
		/* The longest known-for. The one in force is config.known_ticks. */
		[FLOW_KNOWN] = {FLOW_HOURS(90 * 24), FLOW_HOURS(90 * 24), TIER_OPEN, TIER_FINISHED},
	};

	return &timings[flow_state(entry)];
}

INLINE __u64 flow_make(__u64 now_ns, enum flow_state state, __u64 facts, __u16 count)
{
	return now_ns >> FLOW_TICK_SHIFT << FLOW_TIME_SHIFT | (__u64)count << FLOW_COUNT_SHIFT |
	       (facts & FLOW_FACTS) | state;
}

INLINE __u16 flow_count(__u64 entry)
{
	return (__u16)(entry >> FLOW_COUNT_SHIFT);
}

/* 0 too if another CPU, with a newer clock, has just written it. */
INLINE __u64 flow_age_ticks(__u64 entry, __u64 now_ns)
{
	__u64 age = (__u64)(__s32)((now_ns >> FLOW_TICK_SHIFT) - (entry >> FLOW_TIME_SHIFT));

	return age & ~sign_mask(age);
}

INLINE bool flow_is_fresh(__u64 entry, __u64 now_ns)
{
	return flow_age_ticks(entry, now_ns) < FLOW_FRESH_TICKS;
}

/* The entry, or 0 if it has run out. */
INLINE __u64 flow_unless_expired(__u64 entry, __u64 now_ns)
{
	return entry & sign_mask(flow_age_ticks(entry, now_ns) - flow_timing(entry)->life_ticks);
}

INLINE __u64 known_unless_expired(const struct config *config, __u64 entry, __u64 now_ns)
{
	return entry & sign_mask(flow_age_ticks(entry, now_ns) - config->known_ticks);
}

/* For an entry of either table. */
INLINE __u64 entry_unless_expired(const struct config *config, __u64 entry, __u64 now_ns)
{
	return flow_state(entry) == FLOW_KNOWN ? known_unless_expired(config, entry, now_ns)
					       : flow_unless_expired(entry, now_ns);
}

INLINE __u64 flow_tier(__u64 entry, __u64 now_ns)
{
	const struct flow_timing *timing = flow_timing(entry);
	__u64 is_busy = sign_mask(flow_age_ticks(entry, now_ns) - timing->busy_ticks);
	__u64 tier = (timing->tier & is_busy) | (timing->idle_tier & ~is_busy);
	/* A flood that is forwarded inwards looks like so many requests. */
	__u64 is_forgeable = sign_mask((tier ^ TIER_ASKED) - 1) & sign_mask(-(entry & FLOW_SIDE));

	return tier - ((TIER_ASKED - TIER_UNPROVEN) & is_forgeable);
}

/* Whether a datagram that leaves between these ports can be a request. If not, none is tracked. */
INLINE bool flow_may_ask(const struct config *config, __u16 local_port, __u16 remote_port)
{
	if (unlikely(remote_port < WELL_KNOWN_PORTS))
		return port_is_in(config->query_ports, local_port);
	return port_is_in(config->client_ports, local_port);
}
