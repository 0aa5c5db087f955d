/*
 * The programs that are attached to interfaces. Each only jumps to the policy program in its slot,
 * which the JIT makes a direct jump. So a change of policy, a restart or an upgrade is a map update
 * and never reaches a driver; several drop their link whenever their XDP program is replaced.
 */
#include <linux/bpf.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_helpers.h>

#include "weir/root.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* An array holds programs of one type only. */
struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(__u32));
	__uint(max_entries, HOOK_PROGRAMS);
} weir_xdp_slots SEC(".maps"), weir_tc_slots SEC(".maps");

SEC("xdp.frags")
int weir_xdp(struct xdp_md *context)
{
	bpf_tail_call_static(context, &weir_xdp_slots, PROGRAM_XDP);
	return XDP_PASS;
}

SEC("tc")
int weir_ingress(struct __sk_buff *context)
{
	bpf_tail_call_static(context, &weir_tc_slots, PROGRAM_INGRESS);
	return TC_ACT_UNSPEC;
}

SEC("tc")
int weir_egress(struct __sk_buff *context)
{
	bpf_tail_call_static(context, &weir_tc_slots, PROGRAM_EGRESS);
	return TC_ACT_UNSPEC;
}

SEC("tc")
int weir_handover(struct __sk_buff *context)
{
	bpf_tail_call_static(context, &weir_tc_slots, PROGRAM_HANDOVER);
	return TC_ACT_UNSPEC;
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
