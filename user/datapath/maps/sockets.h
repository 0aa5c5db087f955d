/* The sockets of this network namespace, as the kernel lists them. */
#pragma once

#include <stdint.h>

#include "base/memory.h"
#include "policy/prefix.h"

struct endpoint {
	struct prefix address;
	uint16_t port;
};

struct socket_row {
	struct endpoint local;
	struct endpoint remote;
	unsigned int state; /* TCP's; for UDP, TCP_ESTABLISHED if it is connected */
	bool is_mptcp;	    /* known only in a list of listeners */
};

typedef VECTOR(struct socket_row) socket_list;

#define ANY_STATE (~0u)

/*
 * Lists the IPPROTO_TCP or IPPROTO_UDP sockets of both families. `states` has a bit for each TCP
 * state that is wanted. The caller frees `items`.
 */
socket_list sockets_list(uint8_t proto, uint32_t states);

/*
 * Adds to a bitmap the UDP ports that the kernel chose, for sockets that asked for none. It adds
 * nothing on a kernel without BTF.
 */
void sockets_find_unbound(__u64 *ports);
