#include "datapath/challenge/listeners.h"

#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

#include "datapath/attach/netlink.h"
#include "policy/prefix.h"

static void set_bit(__u64 *bitmap, uint32_t bit)
{
	bitmap[bit / 64] |= 1ull << bit % 64;
}

static int note_listener(const struct nlmsghdr *message, void *ports)
{
	const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
	const struct nlattr *name =
		netlink_nested(netlink_attribute(message, sizeof(*socket), INET_DIAG_ULP_INFO),
			       INET_ULP_INFO_NAME);

	if (name && !strcmp(mnl_attr_get_str(name), "mptcp"))
		set_bit(ports, ntohs(socket->id.idiag_sport));
	return MNL_CB_OK;
}

void listeners_note_mptcp(struct challenge_state *state)
{
	static const uint8_t families[] = {AF_INET, AF_INET6};
	__u64 ports[ARRAY_SIZE(state->mptcp_ports)] = {0};

	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		const struct inet_diag_req_v2 request = {.sdiag_family = families[i],
							 .sdiag_protocol = IPPROTO_TCP,
							 .idiag_ext = 1 << (INET_DIAG_INFO - 1),
							 .idiag_states = 1 << TCP_LISTEN};

		netlink_dump(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, &request, sizeof(request),
			     note_listener, ports);
	}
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
