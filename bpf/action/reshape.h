/* Makes the skb of a packet ready to carry another one back to its sender. */
#pragma once

#include "lib/parser.h"

/* A tunnel's inner checksum starts within this many bytes of the outer transport header. */
#define INNER_HEADER_BYTES 128

INLINE bool is_ip(__be16 type)
{
	return type == bpf_htons(ETH_P_IP) || type == bpf_htons(ETH_P_IPV6);
}

/*
 * A packet from a local socket, a veth or GRO asks the device to finish its checksum, which would
 * spoil the new packet. The kernel forgets the request once the place where the sum starts has been
 * cut out of the front, so the skb is first made too long by that much.
 *
 * It cuts only plain IP under at most the one tag that it keeps beside the frame. So further tags
 * come off meanwhile, and PPPoE is just trimmed.
 */
INLINE bool resize(struct __sk_buff *skb, const struct packet *pkt, __u32 ip_bytes)
{
	__u32 length = pkt->network_offset + ip_bytes, tags[MAX_VLAN_TAGS - 1] = {0}, cut = 0;

	UNROLLED
	for (int i = 0; i < MAX_VLAN_TAGS - 1; i++) {
		if (!skb->vlan_present || !is_vlan((__be16)skb->protocol))
			break;
		tags[i] = skb->vlan_proto << 16 | skb->vlan_tci;
		if (bpf_skb_vlan_pop(skb))
			return false;
		length -= 4;
	}
	if (is_ip((__be16)skb->protocol))
		cut = pkt->transport_offset + INNER_HEADER_BYTES;
	if (bpf_skb_change_tail(skb, length + cut, 0) ||
	    (cut && bpf_skb_adjust_room(skb, -(__s32)cut, BPF_ADJ_ROOM_MAC, 0)))
		return false;
	UNROLLED
	for (int i = MAX_VLAN_TAGS - 2; i >= 0; i--)
		if (tags[i] && bpf_skb_vlan_push(skb, (__be16)(tags[i] >> 16), (__u16)tags[i]))
			return false;
	return skb->len == pkt->network_offset + ip_bytes;
}

/* The kernel does not amend a checksum that it means to finish. Spoils bytes past `offset`. */
INLINE bool checksum_is_ours(struct __sk_buff *skb, __u32 offset)
{
	__u16 sum = 0;

	offset += offset % 2; /* the helper takes no odd one */
	return !bpf_skb_store_bytes(skb, offset, &sum, sizeof(sum), 0) &&
	       !bpf_l4_csum_replace(skb, offset, 0, 1, sizeof(sum)) &&
	       !bpf_skb_load_bytes(skb, offset, &sum, sizeof(sum)) && sum;
}

INLINE bool turn_link_header(struct __sk_buff *skb, __u32 size, __u32 ip_bytes)
{
	/* PPP's protocol number has two bytes, or one where it is compressed. */
	__u32 ppp_bytes = 2 - size % 2;
	__be16 type, length = bpf_htons((__u16)(ppp_bytes + ip_bytes));
	__u8 macs[2][ETH_ALEN];

	if (bpf_skb_load_bytes(skb, 0, macs, sizeof(macs)) ||
	    bpf_skb_store_bytes(skb, 0, macs[1], ETH_ALEN, 0) ||
	    bpf_skb_store_bytes(skb, ETH_ALEN, macs[0], ETH_ALEN, 0) ||
	    bpf_skb_load_bytes(skb, size - 2, &type, sizeof(type)))
		return false;
	return is_ip(type) ||
	       !bpf_skb_store_bytes(skb, size - ppp_bytes - 2, &length, sizeof(length), 0);
}

/* Leaves link headers that lead back, and room for `ip_bytes` after them. False if it cannot. */
GLOBAL int reshape(struct __sk_buff *skb, const struct packet *pkt, __u32 ip_bytes)
{
	return pkt && resize(skb, pkt, ip_bytes) && checksum_is_ours(skb, pkt->network_offset) &&
	       (!pkt->network_offset || turn_link_header(skb, pkt->network_offset, ip_bytes));
}
