/*
 * The policy programs: the pipeline at each hook. They are loaded for the features of one policy,
 * and reached through the root programs of root.bpf.c.
 */
#include <linux/pkt_cls.h>

#include "action/challenge.h"
#include "action/reject.h"
#include "challenge/accept.h"
#include "lib/samples.h"
#include "maintenance.h"
#include "pipeline.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The pipeline, with the clock before it and the sampler after. */
INLINE enum verdict judge(struct frame frame, struct cpu_state *cpu)
{
	enum verdict verdict;
	bool is_challenged;

	if (unlikely(!clock_start(&cpu->clock)))
		clock_and_sampler_restart(cpu);
	if (HAS(FEATURES_OF_EFFECTS))
		cpu->effects = (struct effects){0};
	verdict = pipeline(frame, cpu, READ_ONCE(global.generation));
	is_challenged = HAS(FEATURE_CHALLENGE) && verdict == VERDICT_CHALLENGE;
	if (is_challenged)
		verdict = VERDICT_DROP;
	if (HAS(FEATURE_REJECT) && verdict == VERDICT_DROP && cpu->effects.rejected)
		cpu->effects.rejected = reject_decide(frame, cpu);
	if (unlikely(cpu->sampler.due)) {
		if (verdict != VERDICT_UNDECIDED)
			sample_send(frame, cpu, verdict);
		cpu->sampler.due = 0;
	}
	if (HAS(FEATURE_ADAPTIVE) && frame.hook != HOOK_TC_EGRESS && unlikely(cpu->sampled_check))
		rule_sample_send(cpu, config_of(READ_ONCE(global.generation)), lead_of(frame, cpu),
				 verdict != VERDICT_UNDECIDED);
	if (is_challenged)
		challenge(frame, cpu, config_of(READ_ONCE(global.generation)));
	return verdict;
}

SEC("weir.xdp")
int policy_xdp(struct xdp_md *context)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu ||
	    judge((struct frame){.context = context, .hook = HOOK_XDP}, cpu) != VERDICT_DROP)
		return XDP_PASS;
	return challenge_has_answer(cpu) ? answer_send_at_xdp(context) : XDP_DROP;
}

/* TC_ACT_UNSPEC hands the packet on to the filters after this one. */
INLINE int judge_at_tc(struct frame frame, struct cpu_state *cpu)
{
	if (HAS(FEATURE_REJECT | FEATURE_CHALLENGE) && answer_claim(frame.context))
		return TC_ACT_UNSPEC;
	if (judge(frame, cpu) != VERDICT_DROP) {
		effects_apply(frame, &cpu->effects);
		return TC_ACT_UNSPEC;
	}
	if (frame.hook != HOOK_TC_EGRESS && challenge_has_answer(cpu))
		return answer_send_at_tc(frame.context, 0);
	return HAS(FEATURE_REJECT) && cpu->effects.rejected ? reject_send(frame, cpu) : TC_ACT_SHOT;
}

SEC("weir.tc")
int policy_ingress(struct __sk_buff *context)
{
	struct cpu_state *cpu = this_cpu();
	int action;

	if (!cpu)
		return TC_ACT_UNSPEC;
	action = judge_at_tc((struct frame){.context = context, .hook = HOOK_TC_INGRESS}, cpu);
	if (HAS(FEATURE_CHALLENGE) && action == TC_ACT_UNSPEC && cpu->flow.entry & FLOW_COOKIE &&
	    cpu->packet.tuple.proto == IPPROTO_TCP && cookie_accept(context, cpu))
		return TC_ACT_SHOT;
	return action;
}

/* Behind XDP, for what needs an skb. */
SEC("weir.tc")
int policy_handover(struct __sk_buff *context)
{
	struct cpu_state *cpu = this_cpu();
	int action = TC_ACT_UNSPEC;

	if (HAS(FEATURE_CHALLENGE) && answer_claim_from_xdp(context))
		return answer_send_at_tc(context, 0);
	if (cpu && HAS(FEATURE_HANDOVER))
		action =
			judge_at_tc((struct frame){.context = context, .hook = HOOK_HANDOVER}, cpu);
	if (cpu && action == TC_ACT_UNSPEC && cookies_are_out(READ_ONCE(global.cached_ns))) {
		cpu->clock.now_ns = READ_ONCE(global.cached_ns);
		if (cookie_accept(context, cpu))
			return TC_ACT_SHOT;
	}
	return action;
}

SEC("weir.tc")
int policy_egress(struct __sk_buff *context)
{
	struct cpu_state *cpu = this_cpu();

	return cpu ? judge_at_tc((struct frame){.context = context, .hook = HOOK_TC_EGRESS}, cpu)
		   : TC_ACT_UNSPEC;
}

/* Never attached: the controller runs it. A repeated test run of XDP would wait for RCU twice. */
SEC("weir.tc")
int maintenance(struct __sk_buff *context __attribute__((unused)))
{
	maintenance_step();
	return TC_ACT_SHOT;
}
