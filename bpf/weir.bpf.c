/* The packet path, top to bottom, and its entry points at XDP and tc. */

#include "chores.h"
#include "essential.h"
#include "exemptions.h"
#include "express.h"
#include "fragments.h"
#include "learn.h"
#include "lists.h"
#include "reject.h"
#include "rules.h"
#include "samples.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline enum verdict settle(struct core *core, enum other_traffic kind,
					   enum verdict verdict)
{
	count_packet(&core->other[kind], &core->packet);
	core->sample.other = (__u8)(kind + 1);
	return verdict;
}

/* What a list, a ban or the parser refuses passes in a pause. */
static __always_inline enum verdict turn_away(struct core *core, const struct config *config,
					      enum other_traffic kind)
{
	return settle(core, kind,
		      HAS(FEATURE_PAUSES) && config->paused_until_ns > core->clock.now_ns
			      ? VERDICT_PASS
			      : VERDICT_DROP);
}

static __always_inline enum verdict judge_inbound(struct frame frame, struct core *core,
						  const struct config *config)
{
	struct packet *pkt = &core->packet;
	int listing = listing_of(core, config, &pkt->ends.source);

	if (listing == LISTING_DENIED)
		return turn_away(core, config, OTHER_DENIED);
	if (listing == LISTING_BANNED ||
	    (HAS(FEATURE_WIDE_BANS) && listing != LISTING_ALLOWED && bans_cover(core, config)))
		return turn_away(core, config, OTHER_BANNED);
	if (HAS(FEATURES_OF_EXEMPTIONS))
		pkt->exemptions = exemptions_of(frame, core, config);
	if (listing == LISTING_IN_DENY_FILE && !(pkt->exemptions & EXEMPTION_REPLY))
		return turn_away(core, config, OTHER_DENIED);

	if (listing == LISTING_ALLOWED)
		settle(core, OTHER_ALLOWED, VERDICT_PASS);
	else if (rules_judge(frame, core, config) == VERDICT_DROP)
		return VERDICT_DROP;
	else
		places_follow(core, config, INBOUND);
	if (HAS(FEATURE_REPLIES))
		learn_inbound(frame, core, config);
	return VERDICT_PASS;
}

static __always_inline enum verdict judge_outbound(struct frame frame, struct core *core,
						   const struct config *config)
{
	bool allowed = HAS(FEATURE_OUTBOUND | FEATURE_CONNECTIONS) &&
		       listing_of(core, config, &core->packet.ends.destination) == LISTING_ALLOWED;

	if (HAS(FEATURE_OUTBOUND)) {
		if (allowed)
			settle(core, OTHER_ALLOWED, VERDICT_PASS);
		else if (rules_judge(frame, core, config) == VERDICT_DROP)
			return VERDICT_DROP;
	}
	if (HAS(FEATURES_OF_EXEMPTIONS))
		learn_outbound(frame, core, config);
	if (!allowed)
		places_follow(core, config, OUTBOUND);
	return VERDICT_PASS;
}

/* VERDICT_UNDECIDED for a packet that is not this hook's to judge. */
static __always_inline enum verdict judge(struct frame frame, struct core *core,
					  const struct config *config)
{
	bool inbound = frame_direction(frame) == INBOUND;
	enum parsed parsed = parse(frame, core);

	if (unlikely(parsed != PARSED_IP)) {
		if (frame.hook == HOOK_HANDOVER || (!inbound && !HAS(FEATURE_OUTBOUND)))
			return VERDICT_UNDECIDED;
		if (parsed == PARSED_NOT_IP)
			return settle(core, OTHER_NOT_IP, VERDICT_PASS);
		return turn_away(core, config, OTHER_MALFORMED);
	}

	if (unlikely(core->packet.flags & (PACKET_FIRST_FRAGMENT | PACKET_LATER_FRAGMENT)))
		fragments_follow(core, config);
	if (frame.hook == HOOK_XDP && HAS(FEATURE_HANDOVER) && is_handed_over(core, config))
		return VERDICT_UNDECIDED;
	if (frame.hook == HOOK_HANDOVER && !is_handed_over(core, config))
		return VERDICT_UNDECIDED;
	if (unlikely(essential_admit(frame, core, config)))
		return inbound ? settle(core, OTHER_ESSENTIAL, VERDICT_PASS) : VERDICT_PASS;
	return inbound ? judge_inbound(frame, core, config) : judge_outbound(frame, core, config);
}

static __always_inline enum verdict judge_afresh(struct frame frame, struct core *core,
						 bool cache_is_recent)
{
	enum verdict verdict;

	clock_start(&core->clock, cache_is_recent);
	core->generation = READ_ONCE(shared.generation);
	core->unrepeatable = false;
	sample_start(core);
	if (HAS(FEATURES_OF_EFFECTS))
		core->effects = (struct effects){0};
	verdict = judge(frame, core, config_of(core->generation));
	if (HAS(FEATURE_REJECT) && core->effects.rejected)
		core->effects.rejected = reject_decide(frame, core, config_of(core->generation));
	if (HAS(FEATURE_REPLAY) && HAS(FEATURES_OF_EFFECTS))
		shared.replay_effects = core->effects;
	if (verdict == VERDICT_UNDECIDED)
		return VERDICT_PASS;
	if (unlikely(core->sampler.due))
		sample_send(frame, core, verdict);
	return verdict;
}

SEC("xdp.frags")
int weir_xdp(struct xdp_md *context)
{
	struct core *core = array_at(&weir_cores, bpf_get_smp_processor_id());
	struct frame frame = {context, HOOK_XDP};
	enum verdict verdict = VERDICT_UNDECIDED;
	bool cache_is_recent;

	if (!core)
		return XDP_PASS;
	cache_is_recent = clock_tick(core);
	if (cache_is_recent && clock_is_busy(&core->clock))
		verdict = express(frame, core);
	if (verdict == VERDICT_UNDECIDED)
		verdict = judge_afresh(frame, core, cache_is_recent);
	return verdict == VERDICT_PASS ? XDP_PASS : XDP_DROP;
}

/* TC_ACT_UNSPEC hands the packet on to the filters after this one. */
static __always_inline int tc_action(struct frame frame)
{
	struct core *core = array_at(&weir_cores, bpf_get_smp_processor_id());

	if (!core || (HAS(FEATURE_REJECT) && reject_claim(frame.context)))
		return TC_ACT_UNSPEC;
	if (judge_afresh(frame, core, clock_tick(core)) == VERDICT_DROP)
		return HAS(FEATURE_REJECT) && core->effects.rejected ? reject_send(frame, core)
								     : TC_ACT_SHOT;
	effects_apply(frame, &core->effects);
	return TC_ACT_UNSPEC;
}

SEC("tc")
int weir_ingress(struct __sk_buff *context)
{
	return tc_action((struct frame){context, HOOK_TC_INGRESS});
}

SEC("tc")
int weir_handover(struct __sk_buff *context)
{
	return HAS(FEATURE_HANDOVER) ? tc_action((struct frame){context, HOOK_HANDOVER})
				     : TC_ACT_UNSPEC;
}

SEC("tc")
int weir_egress(struct __sk_buff *context)
{
	return tc_action((struct frame){context, HOOK_TC_EGRESS});
}

/* A classifier, after all other filters: its action takes what matches to the ifb device. */
SEC("tc")
int weir_pacer(struct __sk_buff *context)
{
	if (context->tc_index != INDEX_PACED)
		return 0;
	context->tc_index = 0;
	return -1;
}

/* Never attached: the controller runs it. A repeated test run of XDP would wait for RCU twice. */
SEC("tc")
int weir_chore(struct __sk_buff *context __attribute__((unused)))
{
	chore_step();
	return TC_ACT_SHOT;
}
