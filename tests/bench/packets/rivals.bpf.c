/* The driver of the benchmark, and the programs that weir is measured against. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/ip.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "load.h"

#define INTERVAL_NS 1000000ull /* 1000/s */
#define BURST	    100

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct load load;

struct {
	__uint(type, BPF_MAP_TYPE_PROG_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} measured SEC(".maps");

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

SEC("xdp.frags")
int driver(struct xdp_md *context)
{
	__u32 *source = (void *)(long)context->data + (load.source_offset & 0xff);
	__u32 number = load.cores[bpf_get_smp_processor_id() % MAX_BENCH_CORES].next++;

	if ((void *)(source + 1) > (void *)(long)context->data_end)
		return XDP_ABORTED;
	/* An odd multiplier scatters the numbers over all addresses, and repeats none. */
	*source = ((number & load.source_mask) + 1) * 0x9e3779b1;
	if (load.new_ports && (void *)(source + 3) <= (void *)(long)context->data_end)
		*(__u16 *)(source + 2) = (__u16)(number * 0x9e3779b1 >> 16);
	bpf_tail_call_static(context, &measured, 0);
	return XDP_ABORTED;
}

SEC("xdp.frags")
int drop_all(struct xdp_md *context __attribute__((unused)))
{
	return XDP_DROP;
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
SEC("xdp.frags")
int lru_limiter(struct xdp_md *context)
{
	const struct iphdr *ip = ipv4_of(context);
	__u64 now_ns = bpf_ktime_get_ns(), *full_ns;
	__u32 source;

	if (!ip)
		return XDP_PASS;
	source = ip->saddr;
	full_ns = bpf_map_lookup_elem(&sources, &source);
	if (!full_ns) {
		now_ns += INTERVAL_NS;
		bpf_map_update_elem(&sources, &source, &now_ns, BPF_ANY);
		return XDP_PASS;
	}
	if (*full_ns > now_ns + (BURST - 1) * INTERVAL_NS)
		return XDP_DROP;
	*full_ns = (*full_ns > now_ns ? *full_ns : now_ns) + INTERVAL_NS;
	return XDP_PASS;
}

SEC("xdp.frags")
int lpm_list(struct xdp_md *context)
{
	const struct iphdr *ip = ipv4_of(context);

	return ip && bpf_map_lookup_elem(&listed, &(struct listed_key){32, ip->saddr}) ? XDP_DROP
										       : XDP_PASS;
}
