/* The packet path, top to bottom, and its entry points at XDP and tc. */
#include <linux/pkt_cls.h>

#include "chores.h"
#include "essential.h"
#include "exemptions.h"
#include "express.h"
#include "fragments.h"
#include "learn.h"
#include "lists.h"
#include "rules.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline enum verdict settle(struct core *core, enum other_traffic kind,
					   enum verdict verdict)
{
	count_packet(&core->other[kind], &core->packet);
	return verdict;
}

static __always_inline int listing_of(const struct core *core, const struct config *config,
				      const struct address *remote)
{
	return HAS(FEATURES_OF_LISTS)
		       ? lists_lookup(config, core->packet.ends.family, remote, core->clock.now_ns)
		       : LISTING_NONE;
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
	else if (rules_admit(core, config, INBOUND) == VERDICT_DROP)
		return VERDICT_DROP;
	if (HAS(FEATURE_REPLIES))
		learn_inbound(frame, core, config);
	return VERDICT_PASS;
}

static __always_inline enum verdict judge_outbound(struct frame frame, struct core *core,
						   const struct config *config)
{
	if (HAS(FEATURE_OUTBOUND)) {
		if (listing_of(core, config, &core->packet.ends.destination) == LISTING_ALLOWED)
			settle(core, OTHER_ALLOWED, VERDICT_PASS);
		else if (rules_admit(core, config, OUTBOUND) == VERDICT_DROP)
			return VERDICT_DROP;
	}
	if (HAS(FEATURES_OF_EXEMPTIONS))
		learn_outbound(frame.context, core, config);
	return VERDICT_PASS;
}

static __always_inline enum verdict judge(struct frame frame, struct core *core,
					  const struct config *config)
{

	bool inbound = frame_direction(frame) == INBOUND;
	enum parsed parsed;

	parsed = parse(frame, core);
	if (unlikely(parsed != PARSED_IP)) {
		if (!inbound && !HAS(FEATURE_OUTBOUND))
			return VERDICT_PASS;
		if (parsed == PARSED_NOT_IP)
			return settle(core, OTHER_NOT_IP, VERDICT_PASS);
		return turn_away(core, config, OTHER_MALFORMED);
	}

	if (unlikely(core->packet.flags & (PACKET_FIRST_FRAGMENT | PACKET_LATER_FRAGMENT)))
		fragments_follow(core, config);
	if (unlikely(essential_admit(frame, core, config)))
		return inbound ? settle(core, OTHER_ESSENTIAL, VERDICT_PASS) : VERDICT_PASS;
	return inbound ? judge_inbound(frame, core, config) : judge_outbound(frame, core, config);
}

static __always_inline bool passes(struct frame frame)
{
	struct core *core = array_at(&weir_cores, bpf_get_smp_processor_id());
	enum verdict verdict = VERDICT_UNDECIDED;
	bool cache_is_recent;

	if (!core)
		return true;
	cache_is_recent = clock_tick(&core->clock) && !HAS(FEATURE_REPLAY);
	if (frame.hook == HOOK_XDP && cache_is_recent && clock_is_busy(&core->clock))
		verdict = express(frame, core);
	if (verdict == VERDICT_UNDECIDED) {
		clock_start(&core->clock, cache_is_recent);
		verdict = judge(frame, core, config_in_force());
	}
	return verdict == VERDICT_PASS;
}

SEC("xdp.frags")
int weir_xdp(struct xdp_md *context)
{
	return passes((struct frame){context, HOOK_XDP}) ? XDP_PASS : XDP_DROP;
}

/* TC_ACT_UNSPEC hands the packet on to the filters after this one. */
SEC("tc")
int weir_ingress(struct __sk_buff *context)
{
	return passes((struct frame){context, HOOK_TC_INGRESS}) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}

SEC("tc")
int weir_egress(struct __sk_buff *context)
{
	return passes((struct frame){context, HOOK_TC_EGRESS}) ? TC_ACT_UNSPEC : TC_ACT_SHOT;
}

/* Never attached: the controller runs it. A repeated test run of XDP would wait for RCU twice. */
SEC("tc")
int weir_chore(struct __sk_buff *context __attribute__((unused)))
{
	chore_step();
	return TC_ACT_SHOT;
}
