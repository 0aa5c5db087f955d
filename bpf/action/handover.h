/*
 * Marks, delays and rejections need an skb. So XDP hands a packet that such a rule matches over to
 * a second program at tc ingress, which judges that packet and no other. XDP still drops it where
 * it can tell that tc would.
 */
#pragma once

#include "filter/classifier.h"
#include "lib/icmp.h"

/* Generic XDP sees the answers that weir sends inwards, and only tc can tell them from others. */
INLINE bool may_be_own_answer(const struct packet *pkt, const struct config *config)
{
	const struct tuple *tuple = &pkt->tuple;

	const struct interface_info *info;

	if (!HAS(FEATURE_REJECT) || ~config->features & (FEATURE_REJECT | FEATURE_OUTBOUND))
		return false;
	if (tuple->proto == IPPROTO_TCP ? !(tuple->tcp_flags & TCP_RST)
					: !is_icmp_unreachable(tuple))
		return false;
	info = interface_find(pkt->ifindex);
	return info && info->ingress == INGRESS_GENERIC;
}

/* Both hooks must agree, though GRO lies between them. So this goes by the headers alone. */
INLINE bool matches_rule_for_tc(struct cpu_state *cpu, const struct config *config)
{
	classify_headers(&cpu->scratch, config, &cpu->packet, INBOUND);
	return rule_sets_meet(&cpu->scratch, &config->handed_over);
}
