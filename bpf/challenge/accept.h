/*
 * Hands the ACK of a valid cookie to its listener, at tc ingress. The packet still goes through the
 * host's firewall, and the kernel makes the connection only if it arrives.
 */
#pragma once

#include "challenge/cookie.h"
#include "conntrack/flow_table.h"

/* The kernel's struct bpf_tcp_req_attrs. */
struct request_options {
	__u32 timestamps[2];
	__u16 mss;
	__u8 own_scale;
	__u8 peer_scale;
	__u8 has_ecn;
	__u8 has_scaling;
	__u8 has_sack;
	__u8 has_timestamps;
	__u8 counts_microseconds;
	__u8 reserved[3];
};

/* As a symbol, it would make libbpf read the kernel's BTF at each load, and fail without one. */
static long (*const assign_request)(struct __sk_buff *skb, struct bpf_sock *listener,
				    struct request_options *options,
				    int size) = (void *)ASSIGN_REQUEST_MARKER;

GLOBAL int cookie_assign(struct __sk_buff *skb, const struct tuple *tuple, __u32 cookie)
{
	bool has_scaling = cookie_scale(cookie) != NO_SCALE;
	struct request_options options = {
		.mss = cookie_mss(cookie),
		.own_scale = has_scaling ? OWN_SCALE : 0,
		.peer_scale = has_scaling ? cookie_scale(cookie) : 0,
		.has_scaling = has_scaling,
		.has_sack = !!(cookie & COOKIE_SACK),
	};
	struct bpf_sock_tuple lookup;
	struct bpf_sock *socket;

	if (!tuple)
		return 0;
	socket = bpf_sk_lookup_tcp(skb, &lookup,
				   socket_tuple(&lookup, tuple->family, &tuple->source,
						tuple->source_port, &tuple->destination,
						tuple->port),
				   THIS_NETNS, 0);
	if (!socket)
		return 0;
	if (socket->state == BPF_TCP_LISTEN)
		assign_request(skb, socket, &options, sizeof(options));
	bpf_sk_release(socket);
	return 0;
}

/*
 * For any packet that has passed, whichever hook judged it. Its flow's entry says if it is due.
 * True if the packet is to be dropped: it has overtaken the cookie's own, and the listener would
 * reset it.
 */
GLOBAL int cookie_accept(struct __sk_buff *skb, struct cpu_state *cpu)
{
	const struct packet *pkt;
	__u64 entry;

	if (!cpu)
		return 0;
	pkt = &cpu->packet;
	cpu->packet.ifindex = skb->ifindex;
	if (parse_any_at_tc(skb, cpu) != PARSED_IP || pkt->tuple.proto != IPPROTO_TCP ||
	    is_fragment(pkt) || pkt->flags & PACKET_SYN)
		return 0;
	entry = flow_find_out_of_line(cpu, config_of(READ_ONCE(global.generation)), KEY_KIND_FLOW,
				      &pkt->tuple, INBOUND);
	if (flow_state(entry) != FLOW_OPEN || !(entry & FLOW_COOKIE))
		return false;
	/* The kernel takes any ACK that it is handed, so only the cookie's own may be. */
	if (!cookie_is_valid(cpu))
		return socket_state(skb, &pkt->tuple) == BPF_TCP_LISTEN;
	cookie_assign(skb, &pkt->tuple, pkt->acknowledged - 1);
	return false;
}
