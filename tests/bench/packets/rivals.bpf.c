/* The driver of the benchmark, and the programs that weir is measured against. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "load.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct load load;

struct callee {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
};

struct callee xdp_measured SEC(".maps");
struct callee tc_measured SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 100000);
	__type(key, __u32);
	__type(value, __u64);
} sources SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_LPM_TRIE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, LISTED_ENTRIES);
	__type(key, struct listed_key);
	__type(value, __u8);
} listed SEC(".maps");

static __always_inline int rewrite(void *start, const void *end)
{
	typeof(load.cores[0]) *core = &load.cores[bpf_get_smp_processor_id() % MAX_BENCH_CORES];
	__u32 *remote = start + (load.remote_offset & 0xff);
	__u32 number = core->next;

	if ((void *)(remote + 3) > end)
		return -1;
	core->next = number + 1 == load.sources ? 0 : number + 1;
	/* An odd multiplier scatters the numbers over all addresses, and repeats none. */
	*remote = (core->first + number + 1) * 0x9e3779b1;
	if (load.new_ports)
		*(__u16 *)(remote + 2) = (__u16)(core->packets++ * 0x9e3779b1 >> 16);
	return 0;
}

SEC("xdp.frags")
int xdp_driver(struct xdp_md *context)
{
	if (!rewrite((void *)(long)context->data, (void *)(long)context->data_end))
		bpf_tail_call_static(context, &xdp_measured, 0);
	return DRIVER_FAILED;
}

SEC("tc")
int tc_driver(struct __sk_buff *context)
{
	if (!rewrite((void *)(long)context->data, (void *)(long)context->data_end))
		bpf_tail_call_static(context, &tc_measured, 0);
	return DRIVER_FAILED;
}

SEC("xdp.frags")
int xdp_drop(struct xdp_md *context __attribute__((unused)))
{
	return XDP_DROP;
}

SEC("tc")
int tc_drop(struct __sk_buff *context __attribute__((unused)))
{
	return TC_ACT_SHOT;
}

static __always_inline const struct iphdr *ipv4_of(const struct xdp_md *context)
{
	const struct ethhdr *ethernet = (void *)(long)context->data;
	const struct iphdr *ip = (void *)(ethernet + 1);

	if ((void *)(ip + 1) > (void *)(long)context->data_end)
		return NULL;
	return ethernet->h_proto == bpf_htons(ETH_P_IP) ? ip : NULL;
}

/* The usual design at its leanest: IPv4 only, no counters, and no care for races. */
static __always_inline int lru_judge(struct xdp_md *context, __u64 interval_ns, __u64 burst)
{
	const struct iphdr *ip = ipv4_of(context);
	__u64 now_ns = bpf_ktime_get_ns(), *full_ns;
	__u32 source;

	if (!ip)
		return XDP_PASS;
	source = ip->saddr;
	full_ns = bpf_map_lookup_elem(&sources, &source);
	if (!full_ns) {
		now_ns += interval_ns;
		bpf_map_update_elem(&sources, &source, &now_ns, BPF_ANY);
		return XDP_PASS;
	}
	if (*full_ns > now_ns + (burst - 1) * interval_ns)
		return XDP_DROP;
	*full_ns = (*full_ns > now_ns ? *full_ns : now_ns) + interval_ns;
	return XDP_PASS;
}

/* 1000/s, burst 100 */
SEC("xdp.frags")
int lru_limiter(struct xdp_md *context)
{
	return lru_judge(context, 1000000, 100);
}

/* 1000000/s, with a second's burst */
SEC("xdp.frags")
int lru_generous(struct xdp_md *context)
{
	return lru_judge(context, 1000, 1000000);
}

SEC("xdp.frags")
int lpm_list(struct xdp_md *context)
{
	const struct iphdr *ip = ipv4_of(context);

	return ip && bpf_map_lookup_elem(&listed, &(struct listed_key){32, ip->saddr}) ? XDP_DROP
										       : XDP_PASS;
}
