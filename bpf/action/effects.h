/* What rules do to a packet besides dropping it: marks, delays, and the limit on rejections. */
#pragma once

#include "lib/frame.h"
#include "lib/throttle.h"

INLINE void effects_add_mark(struct effects *effects, const struct rule_config *rule)
{
	effects->mark = (effects->mark & ~rule->mark_mask) | rule->mark;
	effects->mark_mask |= rule->mark_mask;
}

INLINE void effects_add_delay(struct effects *effects, __u64 delay_ns)
{
	effects->paced = true;
	effects->delay_ns = larger(effects->delay_ns, delay_ns);
}

#define REJECTIONS ((struct throttle){.a_second = 200, .burst = 50})

/* Whether the built-in limit on answers has room for one. */
INLINE bool rejection_has_room(const struct cpu_state *cpu)
{
	return throttle_next(REJECTIONS, READ_ONCE(global.rejections), cpu->clock.now_ns);
}

/* For a packet that passes at tc. */
INLINE void effects_apply(struct frame frame, const struct effects *effects)
{
	struct __sk_buff *skb = frame.context;
	__u64 departure_ns;

	if (HAS(FEATURE_MARK) && effects->mark_mask)
		skb->mark = (skb->mark & ~effects->mark_mask) | effects->mark;
	if (!HAS(FEATURE_PACING) || !effects->paced)
		return;
	departure_ns = bpf_ktime_get_ns() + effects->delay_ns;
	if (frame.hook != HOOK_TC_EGRESS)
		skb->tc_index = INDEX_PACED;
	else if (skb->tstamp_type == BPF_SKB_TSTAMP_DELIVERY_MONO && skb->tstamp > departure_ns)
		return;
	bpf_skb_set_tstamp(skb, departure_ns, BPF_SKB_TSTAMP_DELIVERY_MONO);
}
