/*
 * Reads and writes the entries of weir/flow.h. Of two CPUs that write one entry the later wins,
 * which the flow's next packet puts right.
 */
#pragma once

#include "lib/interface.h"
#include "lib/table.h"

#define RANK_TIER_SHIFT 40

struct flow_clock {
	__u64 now_ns;
	__u64 longest_ticks; /* that any entry lasts */
};

/* By tier, and then by youth. */
INLINE __u64 rank_flow(const void *context, __u64 entry)
{
	const struct flow_clock *clock = context;
	__u64 age = flow_age_ticks(entry, clock->now_ns);
	__u64 rank = flow_tier(entry, clock->now_ns) << RANK_TIER_SHIFT | ((1ull << 32) - age) << 3;

	return rank & sign_mask(age - flow_timing(entry)->life_ticks) &
	       sign_mask(age - clock->longest_ticks);
}

/* False if the table has no entry with this tag. */
INLINE bool tracker_may_have(enum tracker_table table, __u32 tag)
{
	return bitmap_has(global.tag_filters[table].copies[bounded(global.filter_copy, 2)],
			  bounded(tag, TAG_FILTER_BITS));
}

/* An entry that a flood could have made never takes the slot of a live one. False after a race. */
INLINE bool flow_insert(enum tracker_table table, struct lookup at, __u64 entry,
			struct flow_clock clock)
{
	struct victim victim = table_least(at, rank_flow, &clock);
	bool is_live = rank_flow(&clock, victim.value) >> RANK_TIER_SHIFT >= TIER_ONGOING;

	if (is_live && flow_tier(entry, clock.now_ns) < TIER_ASKED)
		return true;
	if (!table_insert(at, victim, (struct entry){.value = entry}))
		return false;
	if (is_live) {
		__sync_fetch_and_add(&global.evictions[table].count, 1);
		global.evictions[table].last_ns = clock.now_ns;
	}
	return true;
}

/* False after a race. The filter comes last, or a rebuild could miss both the bit and the entry. */
INLINE bool flow_put(enum tracker_table table, struct lookup at, __u64 entry,
		     struct flow_clock clock)
{
	if (!at.set || (!entry && at.way >= SET_WAYS))
		return true;
	if (!(at.way < SET_WAYS ? table_overwrite(at, entry)
				: flow_insert(table, at, entry, clock)))
		return false;
	tag_filter_add(global.tag_filters[table].copies[0], at.tag);
	tag_filter_add(global.tag_filters[table].copies[1], at.tag);
	return true;
}

GLOBAL int flow_try_put(const struct table_ref *table, __u64 hash, __u32 number, __u64 entry,
			__u64 now_ns)
{
	return !table ||
	       flow_put(TRACKER_FLOWS, table_find_numbered(table, CLASS_FLOWS, hash, number), entry,
			(struct flow_clock){now_ns, ~0u});
}

/*
 * Stores an entry of cpu->flow, or with 0 removes it. `number` is 0 for the flow's own. A packet
 * that XDP leaves to tc changes nothing until it is there.
 */
GLOBAL int flow_store(const struct cpu_state *cpu, const struct config *config, __u32 number,
		      __u64 entry)
{
	for (int tries = 0; cpu && config && !cpu->packet.is_for_tc && tries < MAX_TRIES; tries++)
		if (flow_try_put(&config->flows, cpu->flow.hash, number, entry, cpu->clock.now_ns))
			break;
	return 0;
}

/* Moves cpu->flow to a state, from now on. */
INLINE void flow_enter(const struct cpu_state *cpu, const struct config *config,
		       enum flow_state state, __u64 facts, __u16 count)
{
	flow_store(cpu, config, 0, flow_make(cpu->clock.now_ns, state, facts, count));
}

/* An entry of cpu->flow that has not run out, or 0. */
INLINE __u64 flow_read(const struct cpu_state *cpu, const struct config *config, __u32 number)
{
	if (!tracker_may_have(TRACKER_FLOWS, numbered_tag(cpu->flow.hash, number)))
		return 0;
	return flow_unless_expired(lookup_read(table_find_numbered(&config->flows, CLASS_FLOWS,
								   cpu->flow.hash, number)),
				   cpu->clock.now_ns);
}

/* The same for what few packets need. */
GLOBAL __u64 flow_read_out_of_line(const struct cpu_state *cpu, const struct config *config,
				   __u32 number)
{
	return cpu && config ? flow_read(cpu, config, number) : 0;
}

/* Makes cpu->flow the flow of a packet that goes in this direction, and returns its entry. */
INLINE __u64 flow_find(struct cpu_state *cpu, const struct config *config, enum key_kind kind,
		       const struct tuple *tuple, enum direction direction)
{
	cpu->flow.hash = key_of_flow(config, kind, tuple, direction);
	return cpu->flow.entry = flow_read(cpu, config, 0);
}

/* The same for what few packets need. */
GLOBAL __u64 flow_find_out_of_line(struct cpu_state *cpu, const struct config *config, __u32 kind,
				   const struct tuple *tuple, __u32 direction)
{
	return cpu && config && tuple ? flow_find(cpu, config, kind, tuple, direction) : 0;
}

/*
 * On a router, a forged packet that is forwarded inwards looks like one that this host sends to an
 * inside address. So an entry records the side that such packets came from, and does not hold for
 * packets from that same side: the real peer lies on another.
 */
INLINE __u64 flow_side_of(const struct __sk_buff *skb)
{
	__u64 side = likely(!skb->ingress_ifindex) ? 0 : interface_side(skb->ingress_ifindex);

	return side && side != interface_side(skb->ifindex) ? side << FLOW_SIDE_SHIFT : 0;
}

GLOBAL int flow_side_differs(__u64 entry, __u32 ifindex)
{
	return (entry & FLOW_SIDE) >> FLOW_SIDE_SHIFT != interface_side(ifindex);
}

/* Whether there is an entry, and it holds for this inbound packet. */
INLINE bool flow_fits_side(__u64 entry, const struct packet *pkt)
{
	return entry && (likely(!(entry & FLOW_SIDE)) || flow_side_differs(entry, pkt->ifindex));
}

/*
 * In some states the peer has little left to say. Each packet that comes in then uses one of the
 * credit in the low byte of the count, which only this end's packets give.
 */
#define FLOW_CREDIT 0xff

INLINE bool flow_take_credit(const struct cpu_state *cpu, const struct config *config)
{
	if (!(flow_count(cpu->flow.entry) & FLOW_CREDIT))
		return false;
	flow_store(cpu, config, 0, cpu->flow.entry - (1ull << FLOW_COUNT_SHIFT));
	return true;
}
