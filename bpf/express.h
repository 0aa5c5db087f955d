/*
 * The short way through, for a flood at XDP: plain TCP or UDP on a busy core.
 *
 * It runs the same stages as judge(), and gives up wherever more is needed than one rule's answer.
 * Up to then it has changed nothing. A packet like the last that was refused needs no stage at all,
 * and one that differs from the last only in its addresses mostly needs no matching.
 */
#pragma once

#include "connections.h"
#include "effects.h"
#include "essential.h"
#include "fleet.h"
#include "lane.h"
#include "lists.h"
#include "ongoing.h"
#include "refusal.h"
#include "route.h"

/* `bytes` is the IP length, and `start` the transport header. False if it is not plain. */
static __always_inline bool express_parse(struct packet *pkt, const __u8 *start, const __u8 *end,
					  __u32 header_bytes)
{
	const struct tcp_header *tcp = (const void *)start;

	if (pkt->bytes > global.least_generic_mtu || start + 8 > end)
		return false;
	pkt->tuple.source_port = bpf_ntohs(tcp->ports.source_port);
	pkt->tuple.port = bpf_ntohs(tcp->ports.port);
	pkt->flags = PACKET_HAS_PORTS;
	pkt->segments = 1;
	pkt->payload_offset = (__u32)sizeof(struct ethhdr) + header_bytes + UDP_HEADER_BYTES;
	if (pkt->tuple.proto == IPPROTO_UDP)
		return pkt->bytes >= header_bytes + UDP_HEADER_BYTES &&
		       !is_dhcp_client(&pkt->tuple, INBOUND) &&
		       (!HAS(FEATURE_PAYLOADS) ||
			bpf_ntohs(((const __be16 *)start)[2]) == pkt->bytes - header_bytes);
	if (pkt->tuple.proto != IPPROTO_TCP || start + sizeof(*tcp) > end)
		return false;
	if ((tcp->flags & (TCP_SYN | TCP_ACK)) == TCP_SYN)
		pkt->flags |= PACKET_SYN;
	else if (HAS(FEATURE_ESTABLISHED) || (rejects_outbound() && tcp->flags & TCP_RST))
		return false;
	return pkt->bytes >= header_bytes + sizeof(*tcp);
}

enum screening {
	SCREENING_UNFIT, /* for the express path */
	SCREENING_REFUSED,
	SCREENING_ROUTED, /* core->route holds for it */
	SCREENING_NEW,
};

/* Drops a packet like the last that was refused, and leaves any other in core->packet. */
static __always_inline enum screening express_screen(struct frame frame, struct cpu_state *cpu,
						     const struct packet *pkt, __u64 stamp)
{
	const struct last_refusal *last = &cpu->refusal;

	if (ports_may_reply(&pkt->tuple) || may_be_own(&pkt->tuple))
		return SCREENING_UNFIT;
	if (last->stamp == stamp && refusal_repeats(last, pkt) &&
	    (!HAS(FEATURE_PAYLOADS) || !last->payload_test ||
	     last->payload_test == route_payload_test(frame, stamp_config(&cpu->clock, stamp), pkt,
						      (__u8)last->payload_test))) {
		count_packet(&cpu->rules[bounded(last->counters, COUNTER_IDS)].limited, pkt);
		return SCREENING_REFUSED;
	}
	cpu->packet.tuple = pkt->tuple;
	cpu->packet.bytes = pkt->bytes;
	cpu->packet.segments = 1;
	cpu->packet.payload_offset = pkt->payload_offset;
	cpu->packet.flags = pkt->flags;
	return route_fits(&cpu->route, pkt, stamp) ? SCREENING_ROUTED : SCREENING_NEW;
}

/* Screens a plain packet while it is in registers, by code for its own family. */
static __always_inline enum screening express_receive(struct frame frame, struct cpu_state *cpu,
						      __u64 stamp)
{
	const __u8 *start = frame_start(frame), *end = frame_end(frame);
	const struct ethhdr *ethernet = (const void *)start;
	const struct ipv6hdr *ipv6 = (const void *)(ethernet + 1);
	const struct iphdr *ipv4 = (const void *)(ethernet + 1);
	__u64 came = (__u64)(end - start) - sizeof(*ethernet);
	struct packet pkt = {0};
	__be16 type;

	if ((const __u8 *)(ipv4 + 1) > end)
		return SCREENING_UNFIT;
	if (links_matter())
		endpoints_set_link(&pkt.tuple, ((struct xdp_md *)frame.context)->ingress_ifindex);
	/* As a field of a packed struct, it would be read byte by byte. */
	type = ((const __be16 *)ipv4)[-1];
	if (likely(type == bpf_htons(ETH_P_IP))) {
		endpoints_from_ipv4(&pkt.tuple, ipv4);
		pkt.bytes = bpf_ntohs(ipv4->tot_len);
		if (*(const __u8 *)ipv4 != 0x45 || pkt.bytes > came ||
		    ipv4->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET) ||
		    !express_parse(&pkt, (const __u8 *)(ipv4 + 1), end, sizeof(*ipv4)))
			return SCREENING_UNFIT;
		return express_screen(frame, cpu, &pkt, stamp);
	}
	if (type != bpf_htons(ETH_P_IPV6) || (const __u8 *)(ipv6 + 1) > end)
		return SCREENING_UNFIT;
	endpoints_from_ipv6(&pkt.tuple, ipv6);
	pkt.bytes = bpf_ntohs(ipv6->payload_len) + sizeof(*ipv6);
	if (ipv6->version != 6 || pkt.bytes > came ||
	    !express_parse(&pkt, (const __u8 *)(ipv6 + 1), end, sizeof(*ipv6)))
		return SCREENING_UNFIT;
	return express_screen(frame, cpu, &pkt, stamp);
}

/* Whether a source or a flow may be exempt. */
GLOBAL int express_may_be_spared(const struct cpu_state *cpu, const struct config *config,
				 __u32 ifindex)
{
	const struct packet *pkt;

	if (!HAS(FEATURE_KNOWN | FEATURE_ONGOING) || !cpu || !config)
		return false;
	pkt = &cpu->packet;
	return (HAS(FEATURE_KNOWN) &&
		known_note(config, pkt->tuple.family, &pkt->tuple.source, cpu->clock.now_ns)) ||
	       (may_be_ongoing(pkt) &&
		ongoing_note(config, ongoing_key(config, &pkt->tuple, INBOUND, ifindex),
			     cpu->clock.now_ns));
}

/* All that goes by the source alone. VERDICT_PASS leaves the packet to the rules. */
static __always_inline enum verdict express_by_source(struct frame frame, struct cpu_state *cpu,
						      const struct config *config)
{
	const struct packet *pkt = &cpu->packet;
	int listing = listing_of(cpu, config, &pkt->tuple.source);

	if (listing == LISTING_NONE)
		return HAS(FEATURE_WIDE_BANS) ||
				       (HAS(FEATURE_KNOWN | FEATURE_ONGOING) &&
					express_may_be_spared(
						cpu, config,
						((struct xdp_md *)frame.context)->ingress_ifindex))
			       ? VERDICT_UNDECIDED
			       : VERDICT_PASS;
	if (listing == LISTING_ALLOWED || config->paused_until_ns > cpu->clock.now_ns ||
	    (HAS(FEATURE_WIDE_BANS) && listing == LISTING_IN_DENY_FILE))
		return VERDICT_UNDECIDED;
	count_packet(&cpu->other[listing == LISTING_BANNED ? OTHER_BANNED : OTHER_DENIED], pkt);
	return VERDICT_DROP;
}

static __always_inline enum verdict express_count(struct cpu_state *cpu, __u32 id,
						  enum outcome outcome)
{
	struct rule_counters *counters = &cpu->rules[bounded(id, COUNTER_IDS)];

	if (outcome == OUTCOME_ADMITTED) {
		count_packet(&counters->passed, &cpu->packet);
		return VERDICT_PASS;
	}
	if (outcome != OUTCOME_REFUSED)
		return VERDICT_UNDECIDED;
	count_packet(&counters->limited, &cpu->packet);
	return VERDICT_DROP;
}

static __always_inline enum verdict express_by_lane(struct cpu_state *cpu, __u64 stamp)
{
	enum outcome outcome = lane_take(&cpu->lane, &cpu->packet.tuple);

	if (outcome == OUTCOME_REFUSED)
		refusal_keep(cpu, cpu->lane.counters, stamp, cpu->route.payload_test);
	return express_count(cpu, cpu->lane.counters, outcome);
}

/* Returns an enum verdict. Its large frame must not lie under the calls that judge() makes. */
GLOBAL int express_by_rule(struct cpu_state *cpu, const struct config *config, __u64 stamp)
{
	const struct rule_config *rule;
	struct cpu_clock clock;
	struct charge *charge;
	enum outcome outcome;

	if (!cpu || !config)
		return VERDICT_UNDECIDED;
	rule = &config->rules[bounded(cpu->route.rule, MAX_RULES)];
	charge = cpu->route.kind == ROUTE_ASK ? NULL : &cpu->charges[0];
	clock = BUSY_CLOCK(cpu->clock.now_ns);
	/* Else clang works the one out again at each use, and tests the kind for the other. */
	barrier_var(rule);
	barrier_var(charge);
	outcome = rule_try_plain(cpu, config, rule, &clock, charge);
	if (outcome == OUTCOME_REFUSED && !clock.exact && !cpu->clock.exact && rule->key_parts)
		refusal_keep(cpu, rule->counters, stamp, cpu->route.payload_test);
	if (outcome == OUTCOME_HOMELESS)
		outcome = (enum outcome)newcomer_admit(rule, &cpu->newcomer,
						       rule_counters(cpu, rule));
	if (outcome == OUTCOME_ADMITTED && !charge)
		return VERDICT_UNDECIDED;
	return (int)express_count(cpu, rule->counters, outcome);
}

static __always_inline enum verdict express_by_route(struct cpu_state *cpu,
						     const struct config *config, __u64 stamp)
{
	if (likely(cpu->route.kind == ROUTE_LANE)) {
		enum verdict verdict = express_by_lane(cpu, stamp);

		if (likely(verdict != VERDICT_UNDECIDED))
			return verdict;
	} else if (cpu->route.kind == ROUTE_PASS) {
		return VERDICT_PASS;
	} else if (cpu->route.kind == ROUTE_FULL) {
		return VERDICT_UNDECIDED;
	}
	return (enum verdict)express_by_rule(cpu, config, stamp);
}

static __always_inline enum verdict express(struct frame frame, struct cpu_state *cpu)
{
	__u64 generation = READ_ONCE(global.generation), stamp;
	const struct config *config;
	enum screening screening;

	clock_start(&cpu->clock, true);
	stamp = stamp_of(&cpu->clock, generation);
	screening = express_receive(frame, cpu, stamp);
	if (screening == SCREENING_REFUSED)
		return VERDICT_DROP;
	if (screening == SCREENING_UNFIT)
		return VERDICT_UNDECIDED;

	config = stamp_config(&cpu->clock, stamp);
	barrier_var(config);
	if (HAS(FEATURES_OF_LISTS | FEATURE_KNOWN | FEATURE_ONGOING)) {
		enum verdict verdict = express_by_source(frame, cpu, config);

		if (verdict != VERDICT_PASS)
			return verdict;
	}
	if (screening == SCREENING_NEW)
		route_find(frame.context, cpu, config, stamp);
	return express_by_route(cpu, config, stamp);
}
