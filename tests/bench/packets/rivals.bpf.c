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
	/* Multicast and loopback addresses would get no answer. */
	if (load.frame_size)
		*remote = (*remote & ~bpf_htonl(0xe0000000)) | bpf_htonl(0x20000000);
	if (load.new_ports)
		*(__u16 *)(remote + 2) = (__u16)(core->packets++ * 0x9e3779b1 >> 16);
	return 0;
}

SEC("xdp.frags")
int xdp_driver(struct xdp_md *context)
{
	__u64 size = load.frame_size % MAX_RESTORED_BYTES;

	barrier_var(size);
	if (size && (bpf_xdp_adjust_tail(context, (int)(size - bpf_xdp_get_buff_len(context))) ||
		     bpf_xdp_store_bytes(context, 0, load.frame, (__u32)size)))
		return DRIVER_FAILED;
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

static __always_inline const struct iphdr *ipv4_of(const struct ethhdr *ethernet, const void *end)
{
	const struct iphdr *ip = (void *)(ethernet + 1);

	if ((void *)(ip + 1) > end)
		return NULL;
	return ethernet->h_proto == bpf_htons(ETH_P_IP) ? ip : NULL;
}

#define IPV4_OF(context) ipv4_of((void *)(long)(context)->data, (void *)(long)(context)->data_end)

/* The usual design at its leanest: IPv4 only, no counters, and no care for races. */
static __always_inline int lru_admits(__u32 key, __u64 now_ns, __u64 interval_ns, __u64 burst)
{
	__u64 *full_ns = bpf_map_lookup_elem(&sources, &key);

	if (!full_ns) {
		now_ns += interval_ns;
		bpf_map_update_elem(&sources, &key, &now_ns, BPF_ANY);
		return 1;
	}
	if (*full_ns > now_ns + (burst - 1) * interval_ns)
		return 0;
	*full_ns = (*full_ns > now_ns ? *full_ns : now_ns) + interval_ns;
	return 1;
}

/* The baseline: 1000/s, burst 100. */
SEC("xdp.frags")
int lru_limiter(struct xdp_md *context)
{
	const struct iphdr *ip = IPV4_OF(context);

	return !ip || lru_admits(ip->saddr, bpf_ktime_get_ns(), 1000000, 100) ? XDP_PASS : XDP_DROP;
}

SEC("tc")
int tc_lru_limiter(struct __sk_buff *context)
{
	const struct iphdr *ip = IPV4_OF(context);

	return !ip || lru_admits(ip->saddr, bpf_ktime_get_ns(), 1000000, 100) ? TC_ACT_OK
									      : TC_ACT_SHOT;
}

/* The same design for the rules in `load`. It charges each in turn, and refunds nothing. */
SEC("xdp.frags")
int lru_policy(struct xdp_md *context)
{
	const struct iphdr *ip = IPV4_OF(context);
	__u64 now_ns = bpf_ktime_get_ns();
	__u32 source;

	if (!ip)
		return XDP_PASS;
	source = ip->saddr;
#pragma unroll
	for (int i = 0; i < MAX_LRU_RULES; i++) {
		const struct lru_rule *rule = &load.rules[i];

		if (rule->cost_ns &&
		    !lru_admits(source & rule->mask, now_ns, rule->cost_ns, rule->burst))
			return XDP_DROP;
	}
	return XDP_PASS;
}

SEC("xdp.frags")
int lpm_list(struct xdp_md *context)
{
	const struct iphdr *ip = IPV4_OF(context);

	return ip && bpf_map_lookup_elem(&listed, &(struct listed_key){32, ip->saddr}) ? XDP_DROP
										       : XDP_PASS;
}
