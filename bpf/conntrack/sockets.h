/* Asks the kernel about local sockets. This is slow, so nothing that is refused gets here. */
#pragma once

#include "lib/parser.h"

/* The socket tuple of a packet from `remote` to `local`; returns its size. */
INLINE __u32 socket_tuple(struct bpf_sock_tuple *lookup, enum family family,
			  const struct address *remote, __u16 remote_port,
			  const struct address *local, __u16 local_port)
{
	const struct address *addresses[] = {remote, local};
	__be32 *words = lookup->ipv6.saddr;

	if (family == FAMILY_IPV4) {
		lookup->ipv4.saddr = bpf_htonl((__u32)(remote->high >> 32));
		lookup->ipv4.daddr = bpf_htonl((__u32)(local->high >> 32));
		lookup->ipv4.sport = bpf_htons(remote_port);
		lookup->ipv4.dport = bpf_htons(local_port);
		return sizeof(lookup->ipv4);
	}
#pragma unroll
	for (int i = 0; i < 2; i++) {
		*words++ = bpf_htonl((__u32)(addresses[i]->high >> 32));
		*words++ = bpf_htonl((__u32)addresses[i]->high);
		*words++ = bpf_htonl((__u32)(addresses[i]->low >> 32));
		*words++ = bpf_htonl((__u32)addresses[i]->low);
	}
	lookup->ipv6.sport = bpf_htons(remote_port);
	lookup->ipv6.dport = bpf_htons(local_port);
	return sizeof(lookup->ipv6);
}

INLINE bool socket_release(struct bpf_sock *socket)
{
	if (!socket)
		return false;
	bpf_sk_release(socket);
	return true;
}

/* Would a local socket get this inbound datagram? */
static __noinline bool socket_receives(void *context, const struct tuple *tuple)
{
	struct bpf_sock_tuple lookup;
	__u32 size = socket_tuple(&lookup, tuple->family, &tuple->source, tuple->source_port,
				  &tuple->destination, tuple->port);

	return socket_release(
		bpf_sk_lookup_udp(context, &lookup, size, (__u64)BPF_F_CURRENT_NETNS, 0));
}

/*
 * Could this outbound packet answer what a local socket got? For TCP that takes a listener on its
 * port. For UDP it is false of a socket behind NAT, which the request did not name on the wire.
 */
GLOBAL int socket_listens(struct __sk_buff *skb, const struct tuple *tuple)
{
	const __u64 netns = (__u64)BPF_F_CURRENT_NETNS;
	struct bpf_sock_tuple lookup;
	bool udp;
	__u32 size;

	if (!tuple)
		return false;
	udp = tuple->proto == IPPROTO_UDP;
	size = socket_tuple(&lookup, tuple->family, &tuple->destination, udp ? tuple->port : 0,
			    &tuple->source, tuple->source_port);
	if (udp)
		return socket_release(bpf_sk_lookup_udp(skb, &lookup, size, netns, 0));
	return socket_release(bpf_skc_lookup_tcp(skb, &lookup, size, netns, 0));
}

INLINE bool socket_is_local(const struct __sk_buff *skb)
{
	return !HAS(FEATURE_REPLAY) && !skb->ingress_ifindex && skb->sk;
}

INLINE bool socket_is_established(const struct __sk_buff *skb)
{
	const struct bpf_sock *socket = skb->sk;

	return !HAS(FEATURE_REPLAY) && !skb->ingress_ifindex && socket &&
	       socket->state == BPF_TCP_ESTABLISHED;
}
