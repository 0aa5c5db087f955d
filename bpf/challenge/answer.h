/* Turns an inbound packet into its answer, which goes back the way that it came. */
#pragma once

#include <linux/if_packet.h>
#include <linux/pkt_cls.h>

#include "lib/clock.h"
#include "lib/parser.h"
#include "lib/throttle.h"

#define IPV4_DONT_FRAGMENT 0x4000
#define ANSWER_HOP_LIMIT   64
#define ANSWER_BATCH_SHIFT 5
#define ANSWER_TAG	   0xffff /* its VLAN number is reserved */

/* Not unspecified, loopback, multicast or the broadcast address. */
INLINE bool is_one_host(__u8 family, const struct address *address)
{
	__u64 first = address->high >> 56;

	if (family == FAMILY_IPV6)
		return first != 0xff && (address->high || address->low > 1);
	return first && first != 127 && first >> 4 != 0xe && address->high >> 32 != 0xffffffff;
}

/* Whether the packet is from one host to another, in its IP header and in its Ethernet one. */
INLINE bool is_unicast(struct frame frame, struct cpu_state *cpu)
{
	const struct tuple *tuple = &cpu->packet.tuple;
	const struct ethhdr *ethernet;

	if (!is_one_host(tuple->family, &tuple->source) ||
	    !is_one_host(tuple->family, &tuple->destination))
		return false;
	/* Another kind of header cannot be turned round. */
	if (cpu->packet.is_bare)
		return !cpu->packet.network_offset;
	ethernet = frame_peek(frame, cpu, 0, sizeof(*ethernet));
	/* The lowest bit marks a broadcast or multicast address. */
	return ethernet && !((ethernet->h_dest[0] | ethernet->h_source[0]) & 1);
}

INLINE __u32 ip_header_bytes(const struct tuple *tuple)
{
	return tuple->family == FAMILY_IPV4 ? sizeof(struct iphdr) : sizeof(struct ipv6hdr);
}

/* Only plain IP gets an answer, under at most VLAN tags. */
INLINE bool answer_is_possible(struct frame frame, struct cpu_state *cpu)
{
	const struct packet *pkt = &cpu->packet;
	const __be16 *type;

	if (pkt->transport_offset != pkt->network_offset + ip_header_bytes(&pkt->tuple) ||
	    is_fragment(pkt) || pkt->has_labels || pkt->segments > 1 || !is_unicast(frame, cpu))
		return false;
	if (likely(pkt->network_offset <= sizeof(struct ethhdr)))
		return true;
	type = frame_peek(frame, cpu, pkt->network_offset - (__u32)sizeof(*type), sizeof(*type));
	return type && (*type == bpf_htons(ETH_P_IP) || *type == bpf_htons(ETH_P_IPV6));
}

/* A driver may take the VLAN tag off before XDP, whose answer would then go out with none. */
INLINE bool answer_lacks_tag(struct frame frame, const struct packet *pkt,
			     struct seen_service *service)
{
	const struct interface_info *info;

	if (frame.hook != HOOK_XDP || likely(!service->is_tagged) ||
	    pkt->network_offset > sizeof(struct ethhdr))
		return false;
	info = interface_find(pkt->ifindex);
	if (!info || info->ingress != INGRESS_NATIVE || info->is_veth)
		return false;
	return service->hides_tag = true;
}

/*
 * Whether challenge-rate has room for one more. A busy CPU takes several, to share its word less.
 */
INLINE bool answer_take(struct cpu_state *cpu, const struct config *config)
{
	if (unlikely(!cpu->answers_left)) {
		__u32 shift = clock_is_busy(&cpu->clock) &&
					      config->challenge_burst >> 2 * ANSWER_BATCH_SHIFT
				      ? ANSWER_BATCH_SHIFT
				      : 0;

		if (!throttle_take((struct throttle){config->challenge_rate >> shift,
						     config->challenge_burst >> shift},
				   &global.challenge.answers, cpu->clock.now_ns))
			return false;
		cpu->answers_left = 1u << shift;
	}
	cpu->answers_left--;
	return true;
}

INLINE __u16 sum_fold(__u64 sum)
{
	sum = (sum & 0xffffffff) + (sum >> 32);
	sum = (sum & 0xffff) + (sum >> 16);
	sum = (sum & 0xffff) + (sum >> 16);
	return (__u16)(sum + (sum >> 16));
}

INLINE __u64 address_sum(const struct address *address)
{
	return (address->high >> 32) + (__u32)address->high + (address->low >> 32) +
	       (__u32)address->low;
}

/* Writes the IP header before a message of `size` bytes. Returns the sum of its pseudo-header. */
INLINE __u16 answer_set_ip(struct answer_buffer *answer, const struct tuple *tuple, __u32 size)
{
	__u64 addresses = address_sum(&tuple->source) + address_sum(&tuple->destination);
	__u32 first = 0x45000000 | (size + (__u32)sizeof(struct iphdr));
	__u32 third = ANSWER_HOP_LIMIT << 24 | (__u32)tuple->proto << 16;
	__u64 *words = (__u64 *)answer->ip;

	if (tuple->family == FAMILY_IPV4) {
		answer->ip[5] = bpf_htonl(first);
		answer->ip[6] = bpf_htonl(IPV4_DONT_FRAGMENT);
		answer->ip[7] = bpf_htonl(
			third | (__u16)~sum_fold(addresses + first + IPV4_DONT_FRAGMENT + third));
		words[4] = bpf_cpu_to_be64(tuple->destination.high | tuple->source.high >> 32);
	} else {
		words[0] = bpf_cpu_to_be64(6ull << 60 | (__u64)size << 16 |
					   (__u64)tuple->proto << 8 | ANSWER_HOP_LIMIT);
		words[1] = bpf_cpu_to_be64(tuple->destination.high);
		words[2] = bpf_cpu_to_be64(tuple->destination.low);
		words[3] = bpf_cpu_to_be64(tuple->source.high);
		words[4] = bpf_cpu_to_be64(tuple->source.low);
	}
	return bpf_htons(sum_fold(addresses + size + tuple->proto));
}

INLINE bool answer_store(struct frame frame, __u32 offset, void *bytes, __u32 size)
{
	return frame.hook == HOOK_XDP ? !bpf_xdp_store_bytes(frame.context, offset, bytes, size)
				      : !bpf_skb_store_bytes(frame.context, offset, bytes, size, 0);
}

INLINE bool answer_trim(struct frame frame, __u32 length)
{
	__u32 had = frame.hook == HOOK_XDP ? (__u32)(frame_end(frame) - frame_start(frame))
					   : ((struct __sk_buff *)frame.context)->len;

	if (length >= had)
		return length == had;
	return frame.hook == HOOK_XDP ? !bpf_xdp_adjust_tail(frame.context, (int)(length - had))
				      : !bpf_skb_change_tail(frame.context, length, 0);
}

INLINE bool answer_turn_ethernet(struct frame frame)
{
	__u16 *words = (__u16 *)frame_start(frame);

	if ((__u8 *)(words + ETH_ALEN) > frame_end(frame))
		return false;
	UNROLLED
	for (int i = 0; i < ETH_ALEN / 2; i++) {
		__u16 destination = words[i];

		words[i] = words[ETH_ALEN / 2 + i];
		words[ETH_ALEN / 2 + i] = destination;
	}
	return true;
}

/*
 * Replaces the packet with the message of `size` bytes in cpu->answer. That adds up to `sum`, with
 * zeroes for its checksum at `checksum_at`. After a failure the packet is fit only to be dropped.
 */
INLINE bool answer_write(struct frame frame, struct cpu_state *cpu, __u32 size, __u64 sum,
			 __u32 checksum_at)
{
	const struct packet *pkt = &cpu->packet;
	struct answer_buffer *answer = &cpu->answer;
	__u16 pseudo = answer_set_ip(answer, &pkt->tuple, size);
	__u32 header = ip_header_bytes(&pkt->tuple);

	if (frame.hook == HOOK_XDP)
		*(__u16 *)&answer->bytes[checksum_at] = (__u16)~sum_fold(sum + pseudo) ?: 0xffff;
	if (!answer_trim(frame, pkt->transport_offset + size) ||
	    !answer_store(frame, pkt->network_offset, (__u8 *)answer + sizeof(answer->ip) - header,
			  header + bounded_size(size, ANSWER_BYTES)))
		return false;
	/* An skb may have left its checksum to the device. These two calls suit that case too. */
	if (frame.hook != HOOK_XDP &&
	    (bpf_l4_csum_replace(frame.context, pkt->transport_offset + checksum_at, 0, pseudo,
				 BPF_F_PSEUDO_HDR) ||
	     bpf_l4_csum_replace(frame.context, pkt->transport_offset + checksum_at, 0,
				 sum_fold(sum), BPF_F_MARK_MANGLED_0 | BPF_F_MARK_ENFORCE)))
		return false;
	return !pkt->network_offset || answer_turn_ethernet(frame);
}

/* The action for tc. */
INLINE int answer_send_at_tc(struct __sk_buff *skb, __u64 flags)
{
	skb->tc_index = INDEX_ANSWER;
	return (int)bpf_redirect(skb->ifindex, flags);
}

/* Whether this is an answer of ours. The sign comes off, since a veth would carry it further. */
INLINE bool answer_claim(struct __sk_buff *skb)
{
	if (skb->tc_index != INDEX_ANSWER)
		return false;
	skb->tc_index = 0;
	return true;
}

/*
 * The action for XDP. A veth loses what XDP sends unless its peer polls. So there the answer goes
 * on to tc, under a VLAN tag that no real frame may have, by which tc knows to send it.
 */
INLINE int answer_send_at_xdp(struct xdp_md *context)
{
	const struct interface_info *info = interface_find(context->ingress_ifindex);
	__u32 *words;

	if (likely(!info || !info->is_veth || info->ingress != INGRESS_NATIVE))
		return XDP_TX;
	if (bpf_xdp_adjust_head(context, -(int)sizeof(*words)))
		return XDP_DROP;
	words = (__u32 *)CONTEXT_POINTER(context, struct xdp_md, data);
	if ((__u8 *)(words + 4) > CONTEXT_POINTER(context, struct xdp_md, data_end))
		return XDP_DROP;
	words[0] = words[1];
	words[1] = words[2];
	words[2] = words[3];
	words[3] = bpf_htonl((__u32)ETH_P_8021AD << 16 | ANSWER_TAG);
	return XDP_PASS;
}

/*
 * Whether answer_send_at_xdp() has passed this on. If so, its tag comes off. That is the outer one,
 * unless the veth has carried a real tag beside the frame.
 */
INLINE bool answer_claim_from_xdp(struct __sk_buff *skb)
{
	__u16 outer = (__u16)skb->vlan_tci, inner;
	__be16 outer_type = (__be16)skb->vlan_proto;

	if (likely(!skb->vlan_present) || skb->pkt_type != PACKET_OTHERHOST)
		return false;
	if (outer == ANSWER_TAG)
		return !bpf_skb_vlan_pop(skb);
	if (skb->protocol != bpf_htons(ETH_P_8021AD) ||
	    bpf_skb_load_bytes(skb, ETH_HLEN, &inner, sizeof(inner)) || inner != ANSWER_TAG ||
	    bpf_skb_vlan_pop(skb))
		return false;
	return !bpf_skb_vlan_pop(skb) && !bpf_skb_vlan_push(skb, outer_type, outer);
}
