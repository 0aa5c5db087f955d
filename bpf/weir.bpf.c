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

static __always_inline enum verdict settle(struct cpu_state *cpu, enum other_traffic kind,
					   enum verdict verdict)
{
	count_packet(&cpu->other[kind], &cpu->packet);
	cpu->sample.other = (__u8)(kind + 1);
	return verdict;
}

/* What a list, a ban or the parser refuses passes in a pause. */
static __always_inline enum verdict turn_away(struct cpu_state *cpu, const struct config *config,
					      enum other_traffic kind)
{
	return settle(cpu, kind,
		      HAS(FEATURE_PAUSES) && config->paused_until_ns > cpu->clock.now_ns
			      ? VERDICT_PASS
			      : VERDICT_DROP);
}

static __always_inline enum verdict judge_inbound(struct frame frame, struct cpu_state *cpu,
						  const struct config *config)
{
	struct packet *pkt = &cpu->packet;
	int listing = listing_of(cpu, config, &pkt->tuple.source);

	if (listing == LISTING_DENIED)
		return turn_away(cpu, config, OTHER_DENIED);
	if (listing == LISTING_BANNED ||
	    (HAS(FEATURE_WIDE_BANS) && listing != LISTING_ALLOWED && bans_cover(cpu, config)))
		return turn_away(cpu, config, OTHER_BANNED);
	if (HAS(FEATURES_OF_EXEMPTIONS))
		pkt->exemptions = exemptions_of(frame, cpu, config);
	if (listing == LISTING_IN_DENY_FILE && !(pkt->exemptions & EXEMPTION_REPLY))
		return turn_away(cpu, config, OTHER_DENIED);

	if (listing == LISTING_ALLOWED)
		settle(cpu, OTHER_ALLOWED, VERDICT_PASS);
	else if (rules_judge(frame, cpu, config) == VERDICT_DROP)
		return VERDICT_DROP;
	else
		places_follow(cpu, config, INBOUND);
	if (HAS(FEATURE_REPLIES))
		learn_inbound(frame, cpu, config);
	return VERDICT_PASS;
}

static __always_inline enum verdict judge_outbound(struct frame frame, struct cpu_state *cpu,
						   const struct config *config)
{
	bool allowed = HAS(FEATURE_OUTBOUND | FEATURE_CONNECTIONS) &&
		       listing_of(cpu, config, &cpu->packet.tuple.destination) == LISTING_ALLOWED;

	if (HAS(FEATURE_OUTBOUND)) {
		if (allowed)
			settle(cpu, OTHER_ALLOWED, VERDICT_PASS);
		else if (rules_judge(frame, cpu, config) == VERDICT_DROP)
			return VERDICT_DROP;
	}
	if (HAS(FEATURES_OF_EXEMPTIONS))
		learn_outbound(frame, cpu, config);
	if (!allowed)
		places_follow(cpu, config, OUTBOUND);
	return VERDICT_PASS;
}

/* VERDICT_UNDECIDED for a packet that is not this hook's to judge. */
static __always_inline enum verdict judge(struct frame frame, struct cpu_state *cpu,
					  const struct config *config)
{
	bool inbound = frame_direction(frame) == INBOUND;
	enum parsed parsed = parse(frame, cpu);

	if (unlikely(parsed != PARSED_IP)) {
		if (frame.hook == HOOK_HANDOVER || (!inbound && !HAS(FEATURE_OUTBOUND)))
			return VERDICT_UNDECIDED;
		if (parsed == PARSED_NOT_IP)
			return settle(cpu, OTHER_NOT_IP, VERDICT_PASS);
		return turn_away(cpu, config, OTHER_MALFORMED);
	}

	if (unlikely(cpu->packet.flags & (PACKET_FIRST_FRAGMENT | PACKET_LATER_FRAGMENT)))
		fragments_follow(cpu, config);
	if (frame.hook == HOOK_XDP && HAS(FEATURE_HANDOVER) && is_handed_over(cpu, config))
		return VERDICT_UNDECIDED;
	if (frame.hook == HOOK_HANDOVER && !is_handed_over(cpu, config))
		return VERDICT_UNDECIDED;
	if (unlikely(essential_admit(frame, cpu, config)))
		return inbound ? settle(cpu, OTHER_CONTROL, VERDICT_PASS) : VERDICT_PASS;
	return inbound ? judge_inbound(frame, cpu, config) : judge_outbound(frame, cpu, config);
}

static __always_inline enum verdict judge_afresh(struct frame frame, struct cpu_state *cpu,
						 bool cache_is_recent)
{
	enum verdict verdict;

	clock_start(&cpu->clock, cache_is_recent);
	cpu->generation = READ_ONCE(global.generation);
	cpu->unrepeatable = false;
	sample_start(cpu);
	if (HAS(FEATURES_OF_EFFECTS))
		cpu->effects = (struct effects){0};
	verdict = judge(frame, cpu, config_of(cpu->generation));
	if (HAS(FEATURE_REJECT) && cpu->effects.rejected)
		cpu->effects.rejected = reject_decide(frame, cpu, config_of(cpu->generation));
	if (HAS(FEATURE_REPLAY) && HAS(FEATURES_OF_EFFECTS))
		global.replay_effects = cpu->effects;
	if (verdict == VERDICT_UNDECIDED)
		return VERDICT_PASS;
	if (unlikely(cpu->sampler.due))
		sample_send(frame, cpu, verdict);
	return verdict;
}

SEC("xdp.frags")
int weir_xdp(struct xdp_md *context)
{
	struct cpu_state *cpu = array_at(&weir_cores, bpf_get_smp_processor_id());
	struct frame frame = {context, HOOK_XDP};
	enum verdict verdict = VERDICT_UNDECIDED;
	bool cache_is_recent;

	if (!cpu)
		return XDP_PASS;
	cache_is_recent = clock_tick(cpu);
	if (cache_is_recent && clock_is_busy(&cpu->clock))
		verdict = express(frame, cpu);
	if (verdict == VERDICT_UNDECIDED)
		verdict = judge_afresh(frame, cpu, cache_is_recent);
	return verdict == VERDICT_PASS ? XDP_PASS : XDP_DROP;
}

/* TC_ACT_UNSPEC hands the packet on to the filters after this one. */
static __always_inline int tc_action(struct frame frame)
{
	struct cpu_state *cpu = array_at(&weir_cores, bpf_get_smp_processor_id());

	if (!cpu || (HAS(FEATURE_REJECT) && reject_claim(frame.context)))
		return TC_ACT_UNSPEC;
	if (judge_afresh(frame, cpu, clock_tick(cpu)) == VERDICT_DROP)
		return HAS(FEATURE_REJECT) && cpu->effects.rejected ? reject_send(frame, cpu)
								    : TC_ACT_SHOT;
	effects_apply(frame, &cpu->effects);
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
