/* Asks the kernel about local sockets. This is slow, so no flood gets here. */
#pragma once

#include "lib/parser.h"

#define THIS_NETNS ((__u64)BPF_F_CURRENT_NETNS)

enum socket_match {
	SOCKET_NONE,
	SOCKET_FOUND,
	SOCKET_ON_DEVICE, /* bound to one, so that a look-up at another hook may miss it */
};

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
	UNROLLED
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

INLINE enum socket_match socket_release(struct bpf_sock *socket)
{
	bool is_on_device;

	if (!socket)
		return SOCKET_NONE;
	is_on_device = socket->bound_dev_if;
	bpf_sk_release(socket);
	return is_on_device ? SOCKET_ON_DEVICE : SOCKET_FOUND;
}

/* Would a local socket get this inbound datagram? */
static __noinline bool socket_receives(void *context, const struct tuple *tuple)
{
	struct bpf_sock_tuple lookup;
	__u32 size = socket_tuple(&lookup, tuple->family, &tuple->source, tuple->source_port,
				  &tuple->destination, tuple->port);

	return socket_release(bpf_sk_lookup_udp(context, &lookup, size, THIS_NETNS, 0));
}

/* The socket that would get an answer to this outbound datagram. One behind NAT is not found. */
GLOBAL int socket_gets_answer(struct __sk_buff *skb, const struct tuple *tuple)
{
	struct bpf_sock_tuple lookup;
	__u32 size;

	if (!tuple)
		return SOCKET_NONE;
	size = socket_tuple(&lookup, tuple->family, &tuple->destination, tuple->port,
			    &tuple->source, tuple->source_port);
	return (int)socket_release(bpf_sk_lookup_udp(skb, &lookup, size, THIS_NETNS, 0));
}

/* Whether the source port of this outbound TCP packet has a listener. */
GLOBAL int socket_listens(struct __sk_buff *skb, const struct tuple *tuple)
{
	struct bpf_sock_tuple lookup;
	__u32 size;

	if (!tuple)
		return false;
	size = socket_tuple(&lookup, tuple->family, &tuple->destination, 0, &tuple->source,
			    tuple->source_port);
	return socket_release(bpf_skc_lookup_tcp(skb, &lookup, size, THIS_NETNS, 0)) != SOCKET_NONE;
}

/* The socket of the handshake that this outbound SYN-ACK is part of. */
GLOBAL int socket_of_handshake(struct __sk_buff *skb, const struct tuple *tuple)
{
	struct bpf_sock_tuple lookup;
	struct bpf_sock *socket;
	bool is_listener;
	__u32 size;

	if (!tuple)
		return SOCKET_NONE;
	size = socket_tuple(&lookup, tuple->family, &tuple->destination, tuple->port,
			    &tuple->source, tuple->source_port);
	socket = bpf_skc_lookup_tcp(skb, &lookup, size, THIS_NETNS, 0);
	is_listener = socket && socket->state == BPF_TCP_LISTEN;
	return (int)socket_release(socket) * !is_listener;
}

/* The state of the socket that this inbound TCP packet would reach, or 0. */
static __noinline __u32 socket_state(void *context, const struct tuple *tuple)
{
	struct bpf_sock_tuple lookup;
	__u32 size = socket_tuple(&lookup, tuple->family, &tuple->source, tuple->source_port,
				  &tuple->destination, tuple->port);
	struct bpf_sock *socket = bpf_skc_lookup_tcp(context, &lookup, size, THIS_NETNS, 0);
	__u32 state = socket ? socket->state : 0;

	socket_release(socket);
	return state;
}

/* Whether an outbound packet is this host's own, and not forwarded. A replay cannot tell. */
INLINE bool is_sent_locally(const struct __sk_buff *skb)
{
	return !HAS(FEATURE_REPLAY) && !skb->ingress_ifindex;
}

INLINE bool socket_is_established(const struct __sk_buff *skb)
{
	const struct bpf_sock *socket = skb->sk;

	return is_sent_locally(skb) && socket && socket->state == BPF_TCP_ESTABLISHED;
}
