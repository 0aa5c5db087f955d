/* The packet path, top to bottom, and its entry points at XDP and tc. */
#include <linux/pkt_cls.h>

#include "essential.h"
#include "fragments.h"
#include "learn.h"
#include "rules.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline enum verdict settle(struct core *core, enum other_traffic kind,
					   enum verdict verdict)
{
	count_packet(&core->other[kind], &core->packet);
	return verdict;
}

static __always_inline __u32 listed_as(const struct config *config, const struct endpoints *ends,
				       const struct address *remote)
{
	return HAS(FEATURE_LISTS) ? tree_lookup(config, config->lists, ends->family, remote) : 0;
}

static __always_inline enum verdict judge_inbound(struct frame frame, struct core *core,
						  const struct config *config,
						  struct shared *shared)
{
	struct packet *pkt = &core->packet;
	__u32 listed = listed_as(config, &pkt->ends, &pkt->ends.source);

	if (listed & LISTED_ALLOW)
		return settle(core, OTHER_ALLOWED, VERDICT_PASS);
	if (listed & LISTED_DENY)
		return settle(core, OTHER_DENIED, VERDICT_DROP);
	if (HAS(FEATURE_REPLIES))
		pkt->exemptions = exemptions_of(frame, core, config, shared);
	if (rules_admit(core, config, INBOUND) == VERDICT_DROP)
		return VERDICT_DROP;
	if (HAS(FEATURE_REPLIES))
		learn_inbound(frame, core, config, shared);
	return VERDICT_PASS;
}

static __always_inline enum verdict judge_outbound(struct frame frame, struct core *core,
						   const struct config *config,
						   const struct shared *shared)
{
	const struct endpoints *ends = &core->packet.ends;

	if (HAS(FEATURE_OUTBOUND)) {
		if (listed_as(config, ends, &ends->destination) & LISTED_ALLOW)
			settle(core, OTHER_ALLOWED, VERDICT_PASS);
		else if (rules_admit(core, config, OUTBOUND) == VERDICT_DROP)
			return VERDICT_DROP;
	}
	if (HAS(FEATURE_REPLIES))
		learn_outbound(frame.context, core, config, shared);
	return VERDICT_PASS;
}

static __always_inline enum verdict judge(struct frame frame)
{
	struct core *core = array_at(&weir_cores, bpf_get_smp_processor_id());
	const struct config *config = inner_at(&weir_root, 0, 0);
	struct shared *shared = shared_state();
	bool inbound = frame_direction(frame) == INBOUND;
	enum parsed parsed;

	if (unlikely(!core || !config || !shared))
		return VERDICT_PASS;

	parsed = parse(frame, core, shared);
	if (unlikely(parsed != PARSED_IP)) {
		if (!inbound && !HAS(FEATURE_OUTBOUND))
			return VERDICT_PASS;
		if (parsed == PARSED_NOT_IP)
			return settle(core, OTHER_NOT_IP, VERDICT_PASS);
		return settle(core, OTHER_MALFORMED, VERDICT_DROP);
	}

	clock_start(&core->clock, shared);
	if (unlikely(core->packet.flags & (PACKET_FIRST_FRAGMENT | PACKET_LATER_FRAGMENT)))
		fragments_follow(core, config);
	if (unlikely(essential_admit(frame, core, config, shared)))
		return inbound ? settle(core, OTHER_ESSENTIAL, VERDICT_PASS) : VERDICT_PASS;
	return inbound ? judge_inbound(frame, core, config, shared)
		       : judge_outbound(frame, core, config, shared);
}

SEC("xdp.frags")
int weir_xdp(struct xdp_md *context)
{
	return judge((struct frame){context, HOOK_XDP}) == VERDICT_PASS ? XDP_PASS : XDP_DROP;
}

/* TC_ACT_UNSPEC hands the packet on to the filters after this one. */
SEC("tc")
int weir_ingress(struct __sk_buff *context)
{
	return judge((struct frame){context, HOOK_TC_INGRESS}) == VERDICT_PASS ? TC_ACT_UNSPEC
									       : TC_ACT_SHOT;
}

SEC("tc")
int weir_egress(struct __sk_buff *context)
{
	return judge((struct frame){context, HOOK_TC_EGRESS}) == VERDICT_PASS ? TC_ACT_UNSPEC
									      : TC_ACT_SHOT;
}
