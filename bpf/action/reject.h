/*
 * Answers a packet that a `reject` rule refused, so that its sender fails at once: TCP with a RST,
 * all else with "administratively prohibited". The packet's own skb becomes the answer.
 */
#pragma once

#include <linux/pkt_cls.h>

#include "action/effects.h"
#include "action/handover.h"
#include "action/reshape.h"
#include "challenge/answer.h"

#define ICMPV4_SOURCE_QUENCH 4
#define ICMPV4_REDIRECT	     5
#define ICMPV4_PROHIBITED    13
#define ICMPV6_PROHIBITED    1
#define ND_REDIRECT	     137

/* An error quotes the IP headers and 8 bytes. Longer ones than fit here get no answer. */
#define QUOTED_TRANSPORT_BYTES 8
#define MAX_QUOTE_BYTES	       128

/* What follows an answer's IP header. It starts as zeroes, which add nothing to a checksum. */
union message {
	struct {
		struct ports_header ports;
		__be32 sequence;
		__be32 acknowledged;
		__u8 words;
		__u8 flags;
		__be16 window;
		__u16 checksum;
		__be16 urgent;
	} reset;
	struct {
		struct icmp_header header;
		__u8 quote[MAX_QUOTE_BYTES];
	} error;
};

/* Answering one of these could start an exchange with no end. */
INLINE bool is_icmp_complaint(const struct tuple *tuple)
{
	__u8 type = tuple->icmp_type;

	if (tuple->family == FAMILY_IPV6)
		return type < ICMPV6_FIRST_INFORMATIONAL || type == ND_REDIRECT;
	return is_icmp_error(tuple) || type == ICMPV4_SOURCE_QUENCH || type == ICMPV4_REDIRECT;
}

INLINE __u32 quote_bytes(const struct packet *pkt)
{
	__u32 end = pkt->transport_offset + QUOTED_TRANSPORT_BYTES;

	return (end < pkt->end_offset ? end : pkt->end_offset) - pkt->network_offset;
}

INLINE bool may_answer(const struct packet *pkt)
{
	const struct tuple *tuple = &pkt->tuple;

	/* Labels lead one way only. */
	if (pkt->flags & PACKET_LATER_FRAGMENT || pkt->has_labels)
		return false;
	if (tuple->proto == IPPROTO_TCP)
		return !(tuple->tcp_flags & TCP_RST) && pkt->payload_offset <= pkt->end_offset &&
		       pkt->payload_offset >= pkt->transport_offset + sizeof(struct tcp_header);
	return !(is_icmp(tuple) && is_icmp_complaint(tuple)) && quote_bytes(pkt) <= MAX_QUOTE_BYTES;
}

/* Whether a rejected packet gets its answer. If so, that has been charged to the built-in limit. */
INLINE bool reject_decide(struct frame frame, struct cpu_state *cpu)
{
	if (frame.hook == HOOK_XDP && !HAS(FEATURE_REPLAY))
		return false;
	return is_unicast(frame, cpu) && may_answer(&cpu->packet) &&
	       throttle_take(REJECTIONS, &global.rejections, cpu->clock.now_ns);
}

INLINE __u16 checksum_of(void *data, __u32 size, __u32 seed)
{
	__u32 sum = (__u32)bpf_csum_diff(NULL, 0, data, size, seed);

	sum = (sum & 0xffff) + (sum >> 16);
	return (__u16) ~(sum + (sum >> 16));
}

/* A sum has no order, so the packet's addresses serve for its answer. */
INLINE __u32 pseudo_header_sum(const struct tuple *tuple, __u8 proto, __u32 size)
{
	__be64 words[] = {
		bpf_cpu_to_be64(tuple->source.high),	  bpf_cpu_to_be64(tuple->source.low),
		bpf_cpu_to_be64(tuple->destination.high), bpf_cpu_to_be64(tuple->destination.low),
		bpf_cpu_to_be64((__u64)size + proto),
	};

	return (__u32)bpf_csum_diff(NULL, 0, (__be32 *)words, sizeof(words), 0);
}

/* RFC 9293, 3.10.7.1. This and the next return the size of the message, or 0. */
INLINE __u32 build_reset(struct __sk_buff *skb, const struct packet *pkt, union message *message)
{
	const __u32 size = sizeof(message->reset);
	struct tcp_header tcp;

	if (bpf_skb_load_bytes(skb, pkt->transport_offset, &tcp, sizeof(tcp)))
		return 0;
	message->reset.ports = (struct ports_header){tcp.ports.port, tcp.ports.source_port};
	message->reset.words = (__u8)(size / 4 << 4);
	if (tcp.flags & TCP_ACK) {
		message->reset.flags = TCP_RST;
		message->reset.sequence = tcp.acknowledged;
	} else {
		__u32 next = bpf_ntohl(tcp.sequence) + pkt->end_offset - pkt->payload_offset +
			     !!(tcp.flags & TCP_SYN) + !!(tcp.flags & TCP_FIN);

		message->reset.flags = TCP_RST | TCP_ACK;
		message->reset.acknowledged = bpf_htonl(next);
	}
	message->reset.checksum =
		checksum_of(message, size, pseudo_header_sum(&pkt->tuple, IPPROTO_TCP, size));
	return size;
}

INLINE __u32 build_error(struct __sk_buff *skb, const struct packet *pkt, union message *message)
{
	struct icmp_header *header = &message->error.header;
	__u32 quoted = bounded_size(quote_bytes(pkt), MAX_QUOTE_BYTES);
	__u32 size = (__u32)(sizeof(*header) + quoted), seed = 0;

	if (bpf_skb_load_bytes(skb, pkt->network_offset, message->error.quote, quoted))
		return 0;
	if (pkt->tuple.family == FAMILY_IPV4) {
		header->type = ICMPV4_UNREACHABLE;
		header->code = ICMPV4_PROHIBITED;
	} else {
		header->type = ICMPV6_UNREACHABLE;
		header->code = ICMPV6_PROHIBITED;
		seed = pseudo_header_sum(&pkt->tuple, IPPROTO_ICMPV6, size);
	}
	header->checksum = checksum_of(message, sizeof(*message), seed);
	return size;
}

INLINE long store_ipv4(struct __sk_buff *skb, const struct packet *pkt, __u32 size)
{
	struct iphdr ip = {
		.version = 4,
		.ihl = sizeof(ip) / 4,
		.tot_len = bpf_htons((__u16)(sizeof(ip) + size)),
		.frag_off = bpf_htons(IPV4_DONT_FRAGMENT),
		.ttl = ANSWER_HOP_LIMIT,
		.protocol = pkt->tuple.proto == IPPROTO_TCP ? IPPROTO_TCP : IPPROTO_ICMP,
	};

	ip.saddr = bpf_htonl((__u32)(pkt->tuple.destination.high >> 32));
	ip.daddr = bpf_htonl((__u32)(pkt->tuple.source.high >> 32));
	ip.check = checksum_of(&ip, sizeof(ip), 0);
	return bpf_skb_store_bytes(skb, pkt->network_offset, &ip, sizeof(ip), 0);
}

INLINE long store_ipv6(struct __sk_buff *skb, const struct packet *pkt, __u32 size)
{
	const struct tuple *tuple = &pkt->tuple;
	__u64 next = tuple->proto == IPPROTO_TCP ? IPPROTO_TCP : IPPROTO_ICMPV6;
	__be64 words[] = {
		bpf_cpu_to_be64(6ull << 60 | (__u64)size << 16 | next << 8 | ANSWER_HOP_LIMIT),
		bpf_cpu_to_be64(tuple->destination.high),
		bpf_cpu_to_be64(tuple->destination.low),
		bpf_cpu_to_be64(tuple->source.high),
		bpf_cpu_to_be64(tuple->source.low),
	};

	return bpf_skb_store_bytes(skb, pkt->network_offset, words, sizeof(words), 0);
}

/* Turns the skb of cpu->packet into its answer. After a failure it is fit only to be dropped. */
GLOBAL int reject_build(struct __sk_buff *skb, const struct cpu_state *cpu)
{
	union message message = {.error = {}};
	const struct packet *pkt;
	__u32 ip_header;
	__u64 size;

	if (!cpu)
		return false;
	pkt = &cpu->packet;
	ip_header =
		pkt->tuple.family == FAMILY_IPV4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
	size = pkt->tuple.proto == IPPROTO_TCP ? build_reset(skb, pkt, &message)
					       : build_error(skb, pkt, &message);
	if (!size || !reshape(skb, pkt, ip_header + (__u32)size) ||
	    (pkt->tuple.family == FAMILY_IPV4 ? store_ipv4(skb, pkt, (__u32)size)
					      : store_ipv6(skb, pkt, (__u32)size)))
		return false;
	return !bpf_skb_store_bytes(skb, pkt->network_offset + ip_header, &message,
				    bounded_size(size, sizeof(message)), 0);
}

/* Sends the answer back the way that the packet came, and returns the action for tc. */
INLINE int reject_send(struct frame frame, const struct cpu_state *cpu)
{
	struct __sk_buff *skb = frame.context;

	if (HAS(FEATURE_REPLAY) || !reject_build(skb, cpu))
		return TC_ACT_SHOT;
	return answer_send_at_tc(skb, frame.hook == HOOK_TC_EGRESS ? BPF_F_INGRESS : 0);
}
