/*
 * Marks, pacing and rejections need an skb. So XDP hands a packet that such a rule matches over to
 * a second program at tc ingress, which judges it and no other.
 */
#pragma once

#include <linux/pkt_cls.h>

#include "bucket.h"
#include "flows.h"
#include "match.h"

#define ICMPV6_UNREACHABLE 1

/* Whether answers to outbound packets may be coming in. */
static __always_inline bool rejects_outbound(void)
{
	return HAS(FEATURE_REJECT) && HAS(FEATURE_OUTBOUND);
}

/* Generic XDP sees the answers that weir sends inwards, and only tc can tell them from others. */
static __always_inline bool may_be_own_answer(const struct packet *pkt)
{
	const struct tuple *tuple = &pkt->tuple;
	__u8 unreachable = tuple->family == FAMILY_IPV4 ? ICMPV4_UNREACHABLE : ICMPV6_UNREACHABLE;
	const struct interface_info *link;

	if (tuple->proto == IPPROTO_TCP ? !(tuple->tcp_flags & TCP_RST)
					: !is_icmp(tuple) || tuple->icmp_type != unreachable)
		return false;
	link = link_find(pkt->ifindex);
	return link && link->ingress == INGRESS_GENERIC;
}

GLOBAL int is_handed_over(const struct cpu_state *cpu, const struct config *config)
{
	struct rule_set matching;

	if (!HAS(FEATURE_HANDOVER) || !cpu || !config)
		return false;
	if (rejects_outbound() && may_be_own_answer(&cpu->packet))
		return true;
	/* Both hooks must agree, and GRO lies between them, so the length is left out. */
	matching = rules_matching(config, &cpu->packet, INBOUND, 0);
	rule_set_keep(&matching, &config->handed_over);
	return !rule_set_is_empty(&matching);
}

/* From the built-in limit on answers. With no `charge`, only asks. */
static __always_inline bool rejection_take(const struct config *config, struct cpu_clock *clock,
					   struct charge *charge)
{
	struct request req = {&config->rules[RULE_REJECTIONS].limit, ONE_PACKET, clock, charge};

	return bucket_take(&req, &global.rejections, READ_ONCE(global.rejections)) ==
	       OUTCOME_ADMITTED;
}

/* For a packet that passes. */
static __always_inline void effects_apply(struct frame frame, const struct effects *effects)
{
	struct __sk_buff *skb = frame.context;

	if (HAS(FEATURE_MARK) && effects->mark_mask)
		skb->mark = (skb->mark & ~effects->mark_mask) | effects->mark;
	if (!HAS(FEATURE_PACING) || !effects->paced)
		return;

	__u64 departure_ns = bpf_ktime_get_ns() + effects->delay_ns;

	if (frame.hook != HOOK_TC_EGRESS)
		skb->tc_index = INDEX_PACED;
	else if (skb->tstamp_type == BPF_SKB_TSTAMP_DELIVERY_MONO && skb->tstamp > departure_ns)
		return;
	bpf_skb_set_tstamp(skb, departure_ns, BPF_SKB_TSTAMP_DELIVERY_MONO);
}
