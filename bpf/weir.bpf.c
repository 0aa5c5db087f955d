/*
 * The policy programs: the pipeline at each hook. They are loaded for the features of one policy,
 * and reached through the root programs of root.bpf.c.
 */
#include <linux/pkt_cls.h>

#include "action/reject.h"
#include "lib/samples.h"
#include "maintenance.h"
#include "pipeline.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* The pipeline, with the clock before it and the sampler after. */
INLINE enum verdict judge(struct frame frame, struct cpu_state *cpu)
{
	enum verdict verdict;

	if (unlikely(!clock_start(&cpu->clock)))
		clock_and_sampler_restart(cpu);
	if (HAS(FEATURES_OF_EFFECTS))
		cpu->effects = (struct effects){0};
	verdict = pipeline(frame, cpu, READ_ONCE(global.generation));
	if (HAS(FEATURE_REJECT) && verdict == VERDICT_DROP && cpu->effects.rejected)
		cpu->effects.rejected = reject_decide(frame, cpu);
	if (unlikely(cpu->sampler.due)) {
		if (verdict != VERDICT_UNDECIDED)
			sample_send(frame, cpu, verdict);
		cpu->sampler.due = 0;
	}
	return verdict;
}

SEC("weir.xdp")
int policy_xdp(struct xdp_md *context)
{
	struct cpu_state *cpu = this_cpu();

	return cpu && judge((struct frame){.context = context, .hook = HOOK_XDP}, cpu) ==
				       VERDICT_DROP
		       ? XDP_DROP
		       : XDP_PASS;
}

/* TC_ACT_UNSPEC hands the packet on to the filters after this one. */
INLINE int judge_at_tc(struct frame frame)
{
	struct cpu_state *cpu = this_cpu();

	if (!cpu || (HAS(FEATURE_REJECT) && reject_claim(frame.context)))
		return TC_ACT_UNSPEC;
	if (judge(frame, cpu) == VERDICT_DROP)
		return HAS(FEATURE_REJECT) && cpu->effects.rejected ? reject_send(frame, cpu)
								    : TC_ACT_SHOT;
	effects_apply(frame, &cpu->effects);
	return TC_ACT_UNSPEC;
}

SEC("weir.tc")
int policy_ingress(struct __sk_buff *context)
{
	return judge_at_tc((struct frame){.context = context, .hook = HOOK_TC_INGRESS});
}

SEC("weir.tc")
int policy_handover(struct __sk_buff *context)
{
	return HAS(FEATURE_HANDOVER)
		       ? judge_at_tc((struct frame){.context = context, .hook = HOOK_HANDOVER})
		       : TC_ACT_UNSPEC;
}

SEC("weir.tc")
int policy_egress(struct __sk_buff *context)
{
	return judge_at_tc((struct frame){.context = context, .hook = HOOK_TC_EGRESS});
}

/* Never attached: the controller runs it. A repeated test run of XDP would wait for RCU twice. */
SEC("weir.tc")
int maintenance(struct __sk_buff *context __attribute__((unused)))
{
	maintenance_step();
	return TC_ACT_SHOT;
}
