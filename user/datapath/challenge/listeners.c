#include "datapath/challenge/listeners.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>

#include "datapath/maps/sockets.h"
#include "policy/prefix.h"

static void set_bit(__u64 *bitmap, uint32_t bit)
{
	bitmap[bit / 64] |= 1ull << bit % 64;
}

void listeners_note_mptcp(struct challenge_state *state)
{
	socket_list listeners = sockets_list(IPPROTO_TCP, 1u << TCP_LISTEN);
	__u64 ports[ARRAY_SIZE(state->mptcp_ports)] = {0};

	for (size_t i = 0; i < listeners.count; i++)
		if (listeners.items[i].is_mptcp)
			set_bit(ports, listeners.items[i].local.port);
	free(listeners.items);
	if (memcmp(state->mptcp_ports, ports, sizeof(ports)) != 0)
		memcpy(state->mptcp_ports, ports, sizeof(ports));
}

void listeners_note_addresses(struct challenge_state *state)
{
	__u64 bits[ARRAY_SIZE(state->own_addresses)] = {0};
	struct ifaddrs *all;

	if (getifaddrs(&all))
		return;
	for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
		const void *any = entry->ifa_addr;
		int family = any ? entry->ifa_addr->sa_family : AF_UNSPEC;
		struct prefix own;

		if (family == AF_INET)
			own = prefix_from_bytes(
				FAMILY_IPV4,
				(const uint8_t *)&((const struct sockaddr_in *)any)->sin_addr, 32);
		else if (family == AF_INET6)
			own = prefix_from_bytes(
				FAMILY_IPV6, ((const struct sockaddr_in6 *)any)->sin6_addr.s6_addr,
				128);
		else
			continue;
		set_bit(bits, own_address_bit(&own.address));
	}
	freeifaddrs(all);
	memcpy(state->own_addresses, bits, sizeof(bits));
}
