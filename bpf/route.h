/*
 * Which rule, if any, can settle a plain packet on the express path. A flood's packets mostly
 * differ only in their source, so each core keeps the last answer for those that follow.
 */
#pragma once

#include "asked.h"
#include "effects.h"
#include "fleet.h"
#include "lane.h"
#include "refusal.h"
#include "sift.h"

/* With any of these a route depends on more than route_fits() compares. */
#define FEATURES_OF_SINGLE_ROUTES                                                                  \
	(FEATURE_FROM | FEATURE_TO | FEATURE_LENGTHS | FEATURE_PAYLOADS | FEATURE_INTERFACES |     \
	 FEATURE_RULE_FILES)

/* The top bit says whether the source port is a well-known one, which may_ask() goes by. */
static __always_inline __u64 route_details(const struct packet *pkt)
{
	return details_but_length(pkt) |
	       ((__u64)pkt->tuple.source_port - WELL_KNOWN_PORTS) >> 63 << 63;
}

static __always_inline bool route_fits(const struct route *route, const struct packet *pkt,
				       __u64 stamp)
{
	return route->stamp == stamp && route->details == route_details(pkt);
}

/* As last_refusal.payload_test, for one rule. */
static __always_inline __u32 route_payload_test(struct frame frame, const struct config *config,
						const struct packet *pkt, __u32 index)
{
	const struct payload_config *payload = &config->rules[bounded(index, MAX_RULES)].payload;
	__u32 end = pkt->payload_offset + payload->end;
	const __u8 *window = frame_start(frame) + ((end - PAYLOAD_WINDOW) & MAX_OFFSET);

	barrier_var(window);
	if (end <= pkt->bytes + sizeof(struct ethhdr) &&
	    window + PAYLOAD_WINDOW <= frame_end(frame) &&
	    payload_equals(payload, (const __u64 *)window))
		return PAYLOAD_TESTED | PAYLOAD_MATCHED | index;
	return PAYLOAD_TESTED | index;
}

/* Sifts for one rule with a payload and one with files. False if there are more. */
static __always_inline bool route_sift(struct frame frame, struct cpu_state *cpu,
				       const struct config *config, struct rule_set *matching)
{
	const struct packet *pkt = &cpu->packet;
	struct rule_set sifting = *matching;
	__u32 index;

	rule_set_keep(&sifting, &config->with_payload);
	if (HAS(FEATURE_PAYLOADS) && !rule_set_is_empty(&sifting)) {
		index = rule_set_pop(&sifting);
		if (!rule_set_is_empty(&sifting))
			return false;
		cpu->route.payload_test = route_payload_test(frame, config, pkt, index);
		if (!(cpu->route.payload_test & PAYLOAD_MATCHED))
			rule_set_remove(matching, index);
	}
	sifting = *matching;
	rule_set_keep(&sifting, &config->with_files);
	if (!HAS(FEATURE_RULE_FILES) || rule_set_is_empty(&sifting))
		return true;
	index = rule_set_pop(&sifting);
	if (!files_match(config, index, pkt->tuple.family, &pkt->tuple.source))
		rule_set_remove(matching, index);
	return rule_set_is_empty(&sifting);
}

/* Whether a packet that passes needs more than a charge and a count. */
static __always_inline bool route_has_sequel(const struct config *config, const struct packet *pkt)
{
	/* The second hook goes by less, and would count the packet again. */
	if (HAS(FEATURE_HANDOVER) && HAS(FEATURE_LENGTHS | FEATURE_PAYLOADS | FEATURE_RULE_FILES))
		return true;
	/* asked.h must hear of such a datagram. */
	return pkt->tuple.proto == IPPROTO_UDP &&
	       may_ask(config, pkt->tuple.port, pkt->tuple.source_port);
}

static __always_inline enum route_kind
route_by_rule(struct cpu_state *cpu, const struct config *config, const struct rule_config *rule)
{
	enum route_kind kind = ROUTE_CHARGE;

	/* A rejection is a mere drop while the limit on answers is spent. */
	if (rule->excess != EXCESS_DROP) {
		if (!HAS(FEATURE_REJECT) || rule->excess != EXCESS_REJECT ||
		    rejection_take(config, &cpu->clock, NULL))
			return ROUTE_FULL;
		kind = ROUTE_ASK;
	}
	if (!HAS(FEATURES_OF_EXTRAS) || !rule->flags)
		return kind;
	if (rule->flags & ~(RULE_FLEET | RULE_METERED) ||
	    share_may_have_lapsed(rule, cpu->clock.now_ns))
		return ROUTE_FULL;
	return rule->flags & RULE_METERED ? ROUTE_ASK : kind;
}

static __always_inline enum route_kind route_choose(struct frame frame, struct cpu_state *cpu,
						    const struct config *config, __u64 stamp)
{
	const struct packet *pkt = &cpu->packet;
	struct rule_set matching = rules_matching(config, pkt, INBOUND, pkt->bytes);
	enum route_kind kind;
	__u32 index;
	bool alone;

	if (HAS(FEATURE_PAYLOADS | FEATURE_RULE_FILES) &&
	    !route_sift(frame, cpu, config, &matching))
		return ROUTE_FULL;
	if (rule_set_is_empty(&matching))
		return route_has_sequel(config, pkt) ? ROUTE_FULL : ROUTE_PASS;
	index = HAS(FEATURE_SEVERAL_RULES) ? rule_set_pop(&matching) : 0;
	alone = !HAS(FEATURE_SEVERAL_RULES) || rule_set_is_empty(&matching);
	cpu->route.rule = (__u16)index;
	kind = route_by_rule(cpu, config, &config->rules[index]);
	if (kind != ROUTE_CHARGE)
		return kind;
	if (!alone || route_has_sequel(config, pkt))
		return ROUTE_ASK;
	if (!lane_suits(&config->rules[index]))
		return ROUTE_CHARGE;
	lane_open(cpu, config, &config->rules[index], stamp);
	return ROUTE_LANE;
}

/* Fills core->route for core->packet. */
GLOBAL int route_find(struct xdp_md *context, struct cpu_state *cpu, const struct config *config,
		      __u64 stamp)
{
	if (!cpu || !config)
		return 0;
	cpu->route.payload_test = 0;
	cpu->route.kind =
		(__u16)route_choose((struct frame){context, HOOK_XDP}, cpu, config, stamp);
	cpu->route.details = route_details(&cpu->packet);
	cpu->route.stamp = HAS(FEATURES_OF_SINGLE_ROUTES) || cpu->clock.exact ? 0 : stamp;
	return 0;
}
