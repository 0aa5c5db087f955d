/* The way of a packet through weir, at any hook. docs/architecture.md has a diagram. */
#pragma once

#include "action/handover.h"
#include "conntrack/connlimit.h"

#include "conntrack/fragments.h"
#include "conntrack/tracker.h"
#include "filter/accounting.h"
#include "filter/control.h"
#include "filter/lists.h"
#include "filter/own_flows.h"
#include "filter/residual.h"

/* Whether XDP may only drop this packet, and must else leave it as it is for tc to judge. */
INLINE bool is_for_tc(struct frame frame, const struct cpu_state *cpu)
{
	return frame.hook == HOOK_XDP && HAS(FEATURE_HANDOVER) && cpu->packet.is_for_tc;
}

/* Counts a packet that reaches no rule, and gives it this verdict. In a pause it passes. */
INLINE enum verdict bypass(struct frame frame, struct cpu_state *cpu, const struct config *config,
			   enum other_traffic kind, enum verdict verdict)
{
	struct rule_counters *counters = &cpu->counters[COUNTERS_OF_OTHER + kind];

	if (verdict == VERDICT_DROP && config->paused_until_ns > cpu->clock.now_ns)
		verdict = VERDICT_PASS;
	if (verdict == VERDICT_PASS && is_for_tc(frame, cpu))
		return VERDICT_UNDECIDED;
	count_packet(verdict == VERDICT_PASS ? &counters->passed : &counters->limited,
		     &cpu->packet);
	cpu->sample.other = (__u8)(kind + 1);
	if (verdict == VERDICT_DROP && kind != OTHER_MALFORMED)
		drop_cache_keep(frame, cpu, COUNTERS_OF_OTHER + kind, false);
	return verdict;
}

INLINE enum verdict bypass_unparsed(struct frame frame, struct cpu_state *cpu,
				    const struct config *config, enum parsed parsed)
{
	if (frame.hook == HOOK_HANDOVER ||
	    (frame.hook == HOOK_TC_EGRESS && !(config->features & FEATURE_OUTBOUND)))
		return VERDICT_UNDECIDED;
	return parsed == PARSED_NOT_IP ? bypass(frame, cpu, config, OTHER_NOT_IP, VERDICT_PASS)
				       : bypass(frame, cpu, config, OTHER_MALFORMED, VERDICT_DROP);
}

/* Whether the packet is this hook's at all. */
INLINE bool hook_takes(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	if (frame.hook == HOOK_HANDOVER)
		return HAS(FEATURE_HANDOVER) && (may_be_own_answer(&cpu->packet, config) ||
						 matches_rule_for_tc(cpu, config));
	if (frame.hook != HOOK_XDP || !HAS(FEATURE_HANDOVER))
		return true;
	cpu->packet.is_for_tc = matches_rule_for_tc(cpu, config);
	return !may_be_own_answer(&cpu->packet, config);
}

INLINE enum verdict filter(struct frame frame, struct cpu_state *cpu, const struct config *config)
{
	classify(frame, cpu, config);
	if (!rule_set_is_empty(&cpu->evaluation.unasked)) {
		if (HAS(FEATURE_ADAPTIVE) && frame.hook != HOOK_TC_EGRESS)
			signatures_match(frame, cpu);
		FORGET_ADDRESSES(cpu, config);
		return rules_apply(frame, cpu, config, is_for_tc(frame, cpu));
	}
	if (frame.hook != HOOK_TC_EGRESS && unlikely(READ_ONCE(cpu->packet.control)))
		return bypass(frame, cpu, config, OTHER_CONTROL, VERDICT_PASS);
	return is_for_tc(frame, cpu) ? VERDICT_UNDECIDED : VERDICT_PASS;
}

/* The lists, with the bans that rules have given for all traffic. None drops control traffic. */
INLINE enum listing source_listing(struct cpu_state *cpu, const struct config *config)
{
	enum listing listing = lists_lookup(cpu, config, INBOUND);

	if (unlikely(cpu->packet.control))
		return listing == LISTING_ALLOWED ? listing : LISTING_NONE;
	if (HAS(FEATURE_WIDE_BANS) &&
	    (listing == LISTING_NONE || listing == LISTING_IN_DENY_FILE) &&
	    wide_ban_holds(cpu, config))
		return LISTING_BANNED;
	return listing;
}

INLINE enum verdict pipeline_inbound(struct frame frame, struct cpu_state *cpu,
				     const struct config *config)
{
	enum listing listing = has_lists(config) ? source_listing(cpu, config) : LISTING_NONE;
	enum verdict verdict;

	if (listing == LISTING_DENIED || listing == LISTING_BANNED)
		return bypass(frame, cpu, config,
			      listing == LISTING_DENIED ? OTHER_DENIED : OTHER_BANNED,
			      VERDICT_DROP);
	if (HAS(FEATURES_OF_EXEMPTIONS))
		tracker_receive(frame, cpu, config);
	if (unlikely(listing == LISTING_IN_DENY_FILE) && !(cpu->packet.exemptions & EXEMPT_REPLIES))
		return bypass(frame, cpu, config, OTHER_DENIED, VERDICT_DROP);

	if (unlikely(listing == LISTING_ALLOWED))
		verdict = bypass(frame, cpu, config, OTHER_ALLOWED, VERDICT_PASS);
	else
		verdict = filter(frame, cpu, config);
	if (verdict != VERDICT_PASS)
		return verdict;
	/* Only what all other rules admit is challenged. */
	if (HAS(FEATURE_CHALLENGE) && cpu->effects.is_challenged)
		return VERDICT_CHALLENGE;
	if (listing != LISTING_ALLOWED)
		connlimit_follow(cpu, config, INBOUND, tracker_saw_open(cpu));
	tracker_admit(frame, cpu, config);
	return VERDICT_PASS;
}

INLINE enum verdict pipeline_outbound(struct frame frame, struct cpu_state *cpu,
				      const struct config *config)
{
	bool is_allowed = HAS(FEATURE_OUTBOUND | FEATURE_CONNECTIONS) &&
			  lists_lookup(cpu, config, OUTBOUND) == LISTING_ALLOWED;
	bool is_open;

	if (HAS(FEATURE_OUTBOUND) && is_allowed)
		bypass(frame, cpu, config, OTHER_ALLOWED, VERDICT_PASS);
	else if (HAS(FEATURE_OUTBOUND) && filter(frame, cpu, config) == VERDICT_DROP)
		return VERDICT_DROP;
	is_open = HAS(FEATURES_OF_EXEMPTIONS) && tracker_send(frame, cpu, config);
	if (!is_allowed)
		connlimit_follow(cpu, config, OUTBOUND, is_open);
	return VERDICT_PASS;
}

INLINE void packet_set_charges(struct packet *pkt)
{
	pkt->charges[0] = pkt->charges[BASIS_NEEDS_FIRST_FRAGMENT] = pkt->segments;
	pkt->charges[BASIS_BYTES] = pkt->charges[BASIS_NEEDS_FIRST_FRAGMENT | BASIS_BYTES] =
		pkt->bytes;
}

/* The stages, in order. VERDICT_UNDECIDED for a packet that is another hook's to judge. */
INLINE enum verdict pipeline(struct frame frame, struct cpu_state *cpu, __u64 generation)
{
	enum parsed parsed = parse(frame, cpu);
	struct packet *pkt = &cpu->packet;
	const struct config *config;
	enum verdict verdict;

	if (likely(parsed == PARSED_IP) && drop_cache_drops(frame, cpu, generation))
		return VERDICT_DROP;
	config = config_of(generation);
	if (unlikely(parsed != PARSED_IP))
		return bypass_unparsed(frame, cpu, config, parsed);
	if (HAS(FEATURE_INTERFACES))
		interface_identify(pkt);
	packet_set_charges(pkt);
	if (unlikely(is_fragment(pkt)))
		fragments_follow(cpu, config, frame_direction(frame));
	FORGET_ADDRESSES(cpu, config);
	if (!hook_takes(frame, cpu, config))
		return VERDICT_UNDECIDED;
	if (may_be_own(&pkt->tuple) && is_own(cpu, frame_direction(frame)))
		return frame.hook == HOOK_TC_EGRESS
			       ? VERDICT_PASS
			       : bypass(frame, cpu, config, OTHER_CONTROL, VERDICT_PASS);
	if (unlikely(may_be_control(config, pkt)))
		control_recognise(frame, cpu, config);
	verdict = frame.hook == HOOK_TC_EGRESS ? pipeline_outbound(frame, cpu, config)
					       : pipeline_inbound(frame, cpu, config);
	if (verdict == VERDICT_PASS && unlikely(is_fragment(&cpu->packet)))
		fragments_admit(cpu, config, frame_direction(frame));
	return verdict;
}
