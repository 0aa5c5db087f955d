/*
 * The short way through, for a flood at XDP: plain TCP or UDP on a busy core.
 *
 * It runs the same stages as judge(), on a packet that stays in registers, and gives up wherever
 * more is needed than one rule's answer. Up to then it has changed nothing.
 *
 * Only express_screen() is inline. The rest has a large frame, which must not lie
 * under the calls that judge() makes.
 */
#pragma once

#include "asked.h"
#include "connections.h"
#include "effects.h"
#include "essential.h"
#include "lists.h"
#include "ongoing.h"

/* `bytes` is the IP length, and `start` the transport header. False if it is not plain. */
static __always_inline bool express_parse(struct packet *pkt, const __u8 *start, const __u8 *end,
					  __u32 header_bytes)
{
	const struct tcp_header *tcp = (const void *)start;

	if (pkt->bytes > shared.least_generic_mtu || start + 8 > end)
		return false;
	pkt->ends.source_port = bpf_ntohs(tcp->ports.source_port);
	pkt->ends.port = bpf_ntohs(tcp->ports.port);
	pkt->flags = PACKET_HAS_PORTS;
	pkt->segments = 1;
	pkt->payload_offset = (__u32)sizeof(struct ethhdr) + header_bytes + UDP_HEADER_BYTES;
	if (pkt->ends.proto == IPPROTO_UDP)
		return pkt->bytes >= header_bytes + UDP_HEADER_BYTES &&
		       !is_dhcp_client(&pkt->ends, INBOUND) &&
		       (!HAS(FEATURE_PAYLOADS) ||
			bpf_ntohs(((const __be16 *)start)[2]) == pkt->bytes - header_bytes);
	if (pkt->ends.proto != IPPROTO_TCP || start + sizeof(*tcp) > end)
		return false;
	if ((tcp->flags & (TCP_SYN | TCP_ACK)) == TCP_SYN)
		pkt->flags |= PACKET_SYN;
	else if (HAS(FEATURE_ESTABLISHED) || (rejects_outbound() && tcp->flags & TCP_RST))
		return false;
	return pkt->bytes >= header_bytes + sizeof(*tcp);
}

static __always_inline enum verdict express_by_lists(struct core *core, const struct config *config,
						     const struct packet *pkt, __u64 now_ns)
{
	struct address source = pkt->ends.source;
	int listing = lists_lookup(config, pkt->ends.family, &source, now_ns,
				   tied_lists_of(config, &pkt->ends));

	if (listing == LISTING_NONE)
		return VERDICT_PASS;
	if (listing == LISTING_ALLOWED || config->paused_until_ns > now_ns ||
	    (HAS(FEATURE_WIDE_BANS) && listing == LISTING_IN_DENY_FILE))
		return VERDICT_UNDECIDED;
	count_packet(&core->other[listing == LISTING_BANNED ? OTHER_BANNED : OTHER_DENIED], pkt);
	return VERDICT_DROP;
}

/* As last_refusal.payload_test, for one rule. */
static __always_inline __u32 express_payload_test(struct frame frame, const struct config *config,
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
static __always_inline bool express_sift(struct frame frame, const struct config *config,
					 const struct packet *pkt, struct rule_set *matching,
					 __u32 *payload_test)
{
	struct rule_set sifting = *matching;
	__u32 index;

	rule_set_keep(&sifting, &config->with_payload);
	if (HAS(FEATURE_PAYLOADS) && !rule_set_is_empty(&sifting)) {
		index = rule_set_pop(&sifting);
		if (!rule_set_is_empty(&sifting))
			return false;
		*payload_test = express_payload_test(frame, config, pkt, index);
		if (!(*payload_test & PAYLOAD_MATCHED))
			rule_set_remove(matching, index);
	}
	sifting = *matching;
	rule_set_keep(&sifting, &config->with_files);
	if (!HAS(FEATURE_RULE_FILES) || rule_set_is_empty(&sifting))
		return true;

	struct address source = pkt->ends.source;

	index = rule_set_pop(&sifting);
	if (!files_match(config, index, pkt->ends.family, &source))
		rule_set_remove(matching, index);
	return rule_set_is_empty(&sifting);
}

/* Whether a source or a flow may be exempt, or banned by a rule that it does not match. */
static __always_inline bool express_may_be_special(struct frame frame, const struct config *config,
						   const struct packet *pkt, __u64 now_ns)
{
	return HAS(FEATURE_WIDE_BANS) ||
	       (HAS(FEATURE_KNOWN) &&
		known_note(config, pkt->ends.family, &pkt->ends.source, now_ns)) ||
	       (may_be_ongoing(pkt) &&
		ongoing_note(config,
			     ongoing_key(config, &pkt->ends, INBOUND,
					 ((struct xdp_md *)frame.context)->ingress_ifindex),
			     now_ns));
}

static __always_inline bool express_may_be_answer(const struct packet *pkt)
{
	return ports_may_reply(&pkt->ends) || may_be_own(&pkt->ends);
}

/* Drops a packet like the last that was refused. VERDICT_PASS leaves it to express_judge(). */
static __always_inline enum verdict express_screen(struct frame frame, struct core *core,
						   const struct packet *pkt, __u64 generation)
{
	const struct last_refusal *last = &core->refusal;

	if (!refusal_repeats(last, pkt) || express_may_be_answer(pkt) ||
	    (HAS(FEATURE_PAYLOADS) && last->payload_test &&
	     last->payload_test != express_payload_test(frame, config_of(generation), pkt,
							(__u8)last->payload_test)))
		return VERDICT_PASS;
	count_packet(&core->rules[bounded(last->counters, COUNTER_IDS)].limited, pkt);
	return VERDICT_DROP;
}

static __always_inline enum verdict express_judge(struct frame frame, struct core *core,
						  const struct packet *pkt, __u64 generation)
{
	struct core_clock clock = {.now_ns = READ_ONCE(shared.cached_ns),
				   .packets = BUSY_PACKETS + 1};
	__u64 stamp = clock.now_ns + generation;
	const struct config *config = config_of(generation);
	const struct rule_config *rule = &config->rules[0];
	struct charge *charge = &core->charges[0];
	struct rule_set matching;
	__u32 payload_test = 0;
	enum outcome outcome;

	if (express_may_be_answer(pkt))
		return VERDICT_UNDECIDED;
	if (HAS(FEATURES_OF_LISTS | FEATURE_KNOWN | FEATURE_ONGOING)) {
		enum verdict verdict = HAS(FEATURES_OF_LISTS)
					       ? express_by_lists(core, config, pkt, clock.now_ns)
					       : VERDICT_PASS;

		if (verdict != VERDICT_PASS)
			return verdict;
		if (express_may_be_special(frame, config, pkt, clock.now_ns))
			return VERDICT_UNDECIDED;
	}
	/* bpf/asked.h must hear of such a datagram if it passes. */
	if (pkt->ends.proto == IPPROTO_UDP &&
	    may_ask(config, pkt->ends.port, pkt->ends.source_port))
		charge = NULL;
	matching = rules_matching(config, pkt, INBOUND, pkt->bytes);
	if (HAS(FEATURE_PAYLOADS | FEATURE_RULE_FILES) &&
	    !express_sift(frame, config, pkt, &matching, &payload_test))
		return VERDICT_UNDECIDED;
	/* The second hook goes by less, and would count the packet again. */
	if (HAS(FEATURE_HANDOVER) && HAS(FEATURE_LENGTHS | FEATURE_PAYLOADS | FEATURE_RULE_FILES))
		charge = NULL;
	if (rule_set_is_empty(&matching))
		return charge ? VERDICT_PASS : VERDICT_UNDECIDED;
	if (HAS(FEATURE_SEVERAL_RULES)) {
		__u32 index = rule_set_pop(&matching);

		core->charges[0].rule = (__u16)index;
		rule = &config->rules[index];
		if (!rule_set_is_empty(&matching))
			charge = NULL;
	}
	if (rule->excess != EXCESS_DROP) {
		if (!HAS(FEATURE_REJECT) || rule->excess != EXCESS_REJECT ||
		    rejection_take(config, &clock, NULL))
			return VERDICT_UNDECIDED;
		charge = NULL;
	}
	if (HAS(FEATURES_OF_EXTRAS) && rule->extras) {
		if (rule->extras & ~(EXTRA_SHARE | EXTRA_TALLIES) ||
		    share_may_have_lapsed(rule, clock.now_ns))
			return VERDICT_UNDECIDED;
		if (rule->extras & EXTRA_TALLIES)
			charge = NULL;
	}

	outcome = rule_try_plain(core, config, rule, pkt, &clock, charge);
	if (outcome == OUTCOME_REFUSED) {
		if (!clock.exact && rule->key_parts)
			refusal_keep(core, rule, pkt, stamp, payload_test);
		count_packet(&rule_counters(core, rule)->limited, pkt);
		return VERDICT_DROP;
	}
	if (outcome == OUTCOME_HOMELESS) {
		core->packet.bytes = pkt->bytes;
		return VERDICT_HOMELESS;
	}
	if (outcome != OUTCOME_ADMITTED || !charge)
		return VERDICT_UNDECIDED;
	count_packet(&rule_counters(core, rule)->passed, pkt);
	return VERDICT_PASS;
}

typedef enum verdict express_stage(struct frame frame, struct core *core, const struct packet *pkt,
				   __u64 generation);

/* Gives a plain packet to `stage`, which is compiled once for each family. */
static __always_inline enum verdict express_run(struct frame frame, struct core *core,
						__u64 generation, express_stage *stage)
{
	const __u8 *start = frame_start(frame), *end = frame_end(frame);
	const struct ethhdr *ethernet = (const void *)start;
	const struct ipv6hdr *ipv6 = (const void *)(ethernet + 1);
	const struct iphdr *ipv4 = (const void *)(ethernet + 1);
	__u64 came = (__u64)(end - start) - sizeof(*ethernet);
	struct packet pkt = {0};
	__be16 type;

	if ((const __u8 *)(ipv4 + 1) > end)
		return VERDICT_UNDECIDED;
	if (links_matter())
		endpoints_set_link(&pkt.ends, ((struct xdp_md *)frame.context)->ingress_ifindex);
	/* As a field of a packed struct, it would be read byte by byte. */
	type = ((const __be16 *)ipv4)[-1];
	if (type == bpf_htons(ETH_P_IP)) {
		endpoints_from_ipv4(&pkt.ends, ipv4);
		pkt.bytes = bpf_ntohs(ipv4->tot_len);
		if (*(const __u8 *)ipv4 != 0x45 || pkt.bytes > came ||
		    ipv4->frag_off & bpf_htons(IPV4_MORE_FRAGMENTS | IPV4_FRAGMENT_OFFSET) ||
		    !express_parse(&pkt, (const __u8 *)(ipv4 + 1), end, sizeof(*ipv4)))
			return VERDICT_UNDECIDED;
		return stage(frame, core, &pkt, generation);
	}
	if (type != bpf_htons(ETH_P_IPV6) || (const __u8 *)(ipv6 + 1) > end)
		return VERDICT_UNDECIDED;
	endpoints_from_ipv6(&pkt.ends, ipv6);
	pkt.bytes = bpf_ntohs(ipv6->payload_len) + sizeof(*ipv6);
	if (ipv6->version != 6 || pkt.bytes > came ||
	    !express_parse(&pkt, (const __u8 *)(ipv6 + 1), end, sizeof(*ipv6)))
		return VERDICT_UNDECIDED;
	return stage(frame, core, &pkt, generation);
}

GLOBAL int express_afresh(struct xdp_md *context, struct core *core, __u64 generation)
{
	return (int)(core ? express_run((struct frame){context, HOOK_XDP}, core, generation,
					express_judge)
			  : VERDICT_UNDECIDED);
}

/* For a key that express_judge() found no free slot for. */
static __always_inline enum verdict express_lodge(struct core *core, const struct config *config)
{
	__u64 index = HAS(FEATURE_SEVERAL_RULES) ? core->charges[0].rule : 0;
	const struct rule_config *rule = &config->rules[bounded(index, MAX_RULES)];
	struct rule_counters *counters = rule_counters(core, rule);
	int outcome = newcomer_admit(rule, &core->newcomer, counters);

	if (outcome == OUTCOME_RACED)
		return VERDICT_UNDECIDED;
	core->packet.segments = 1;
	count_packet(outcome == OUTCOME_ADMITTED ? &counters->passed : &counters->limited,
		     &core->packet);
	return outcome == OUTCOME_ADMITTED ? VERDICT_PASS : VERDICT_DROP;
}

static __always_inline enum verdict express(struct frame frame, struct core *core)
{
	__u64 generation = READ_ONCE(shared.generation);
	enum verdict verdict;

	if (core->refusal.stamp == READ_ONCE(shared.cached_ns) + generation &&
	    express_run(frame, core, generation, express_screen) == VERDICT_DROP)
		return VERDICT_DROP;
	verdict = (enum verdict)express_afresh(frame.context, core, generation);
	return verdict == VERDICT_HOMELESS ? express_lodge(core, config_of(generation)) : verdict;
}
