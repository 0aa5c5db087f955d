/*
 * The SYNs that were dropped, so that their retransmissions can be told. Each line is a ring of the
 * last 15 that hashed to it: 24 bits of a SYN's hash, and 8 of when it came.
 */
#pragma once

#include "challenge/services.h"
#include "lib/table.h"

#define SYNS_A_LINE    15
#define SYN_TICK_SHIFT 27 /* 134 ms, so a SYN is remembered for at most 34 s */
#define SYN_TIME       0xffu
_Static_assert(SYN_MEMORY_NS == (SYN_TIME + 1ull) << SYN_TICK_SHIFT, "a time must not wrap");

/* Clients wait a second. A copy that comes within half of that proves nothing. */
#define LEAST_WAIT_TICKS 4

struct syn_line {
	__u32 next;
	__u32 syns[SYNS_A_LINE];
};

struct syn_place {
	struct syn_line *line;
	__u32 entry; /* of this SYN, now */
};

INLINE struct syn_place syn_place(const struct cpu_state *cpu, const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	__u64 hash = hash_finish(key_of_flow(config, KEY_KIND_FLOW, &pkt->tuple, INBOUND) +
				 config->seed.words[SEED_NUMBER] * pkt->sequence);

	return (struct syn_place){
		(struct syn_line *)line_of_class(&config->syns, CLASS_OTHER,
						 hash_set(hash, TABLE_LINES(config->syns.sets))),
		((__u32)hash | 1u << 31) >> 8 << 8 |
			(cpu->clock.now_ns >> SYN_TICK_SHIFT & SYN_TIME),
	};
}

INLINE bool syns_are_remembered(__u64 now_ns)
{
	return HAS(FEATURE_CHALLENGE) && unlikely(global.challenge.syn_remembered_ns) &&
	       global.challenge.syn_remembered_ns + SYN_MEMORY_NS > now_ns;
}

/* The memory costs a cache miss, which is spared where every SYN has lately got a cookie. */
INLINE bool service_had_only_cookies(const struct cpu_state *cpu, const struct config *config)
{
	const struct seen_service *service = service_of(cpu, config, false);

	return service && service->kind == SERVICE_LOCAL &&
	       global.challenge.obstacle == OBSTACLE_NONE &&
	       (!service->remembered_ns ||
		service->remembered_ns + SYN_MEMORY_NS < cpu->clock.now_ns);
}

/* Returns the enum syn_history of an inbound SYN. */
GLOBAL int syn_recall(const struct cpu_state *cpu, const struct config *config)
{
	struct syn_place place;
	__u64 found = 0;

	if (!cpu || !config || service_had_only_cookies(cpu, config))
		return SYN_NEW;
	place = syn_place(cpu, config);
	if (!place.line)
		return SYN_NEW;
	UNROLLED
	for (int i = 0; i < SYNS_A_LINE; i++) {
		__u32 entry = READ_ONCE(place.line->syns[i]);

		found = larger(found,
			       entry & sign_mask((__u64)(entry ^ place.entry) - SYN_TIME - 1));
		opaque(found);
	}
	if (!found)
		return SYN_NEW;
	/* One tick ahead is from a CPU with a newer clock. */
	return ((place.entry - found + 1) & SYN_TIME) > LEAST_WAIT_TICKS ? SYN_RETRANSMITTED
									 : SYN_TOO_SOON;
}

GLOBAL int syn_remember(const struct cpu_state *cpu, const struct config *config)
{
	struct syn_place place;
	__u64 at;

	if (!cpu || !config)
		return 0;
	time_touch(&global.challenge.syn_remembered_ns, cpu->clock.now_ns);
	place = syn_place(cpu, config);
	if (!place.line || cpu->packet.syn_history != SYN_NEW)
		return 0;
	at = bounded(place.line->next, SYNS_A_LINE);
	place.line->syns[at] = place.entry;
	place.line->next = (__u32)(at + 1) % SYNS_A_LINE;
	return 0;
}
