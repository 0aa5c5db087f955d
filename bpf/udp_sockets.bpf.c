/*
 * Lists the ports of the UDP sockets that did not choose their own. Such a socket is a client's,
 * and nothing but the kernel's own struct tells. It runs once, when weir starts; see
 * user/datapath/maps/sockets.h.
 */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define SOCK_BINDPORT_LOCK 8

/* The few members of the kernel's structs that are read here. libbpf finds where they lie. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct sock_common {
	__u16 skc_num;
};

struct sock {
	struct sock_common __sk_common; /* NOLINT(bugprone-reserved-identifier) */
	__u8 sk_userlocks : 4;
};

struct bpf_iter_meta {
	void *seq;
};

struct bpf_iter__udp {
	struct bpf_iter_meta *meta;
	struct udp_sock *udp_sk;
};

#pragma clang attribute pop

SEC("iter/udp")
int weir_unbound(struct bpf_iter__udp *context)
{
	struct sock *socket = (struct sock *)context->udp_sk;
	__u16 port;

	/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): in libbpf's macro */
	if (!socket || BPF_CORE_READ_BITFIELD(socket, sk_userlocks) & SOCK_BINDPORT_LOCK)
		return 0;
	port = socket->__sk_common.skc_num;
	bpf_seq_write(context->meta->seq, &port, sizeof(port));
	return 0;
}
