/* Somebody else's programs, which weir must live beside. Each drops UDP to one port over IPv4. */
#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/pkt_cls.h>
#include <linux/udp.h>
#include <stdbool.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define BLOCKED_PORT 7777

struct headers {
	struct ethhdr ethernet;
	struct iphdr ip;
	struct udphdr udp;
} __attribute__((packed));

static __always_inline bool is_blocked(const struct headers *headers)
{
	return headers->ethernet.h_proto == bpf_htons(ETH_P_IP) &&
	       headers->ip.protocol == IPPROTO_UDP && headers->udp.dest == bpf_htons(BLOCKED_PORT);
}

SEC("xdp")
int foreign_xdp(struct xdp_md *context)
{
	struct headers headers;

	if (bpf_xdp_load_bytes(context, 0, &headers, sizeof(headers)))
		return XDP_PASS;
	return is_blocked(&headers) ? XDP_DROP : XDP_PASS;
}

/* TC_ACT_OK ends the chain of filters, as most programs do: one behind this sees nothing. */
SEC("tc")
int foreign_tc(struct __sk_buff *skb)
{
	struct headers headers;

	if (bpf_skb_load_bytes(skb, 0, &headers, sizeof(headers)))
		return TC_ACT_OK;
	return is_blocked(&headers) ? TC_ACT_SHOT : TC_ACT_OK;
}

char foreign_license[] SEC("license") = "Dual MIT/GPL";
