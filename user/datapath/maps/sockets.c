#include "datapath/maps/sockets.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

#include <bpf/bpf.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>

#include "datapath/attach/netlink.h"
#include "udp_sockets.skel.h"
#include "weir/config.h"

static struct endpoint endpoint_of(uint8_t family, const __be32 *address, __be16 port)
{
	bool is_ipv4 = family == AF_INET;

	return (struct endpoint){
		prefix_from_bytes(is_ipv4 ? FAMILY_IPV4 : FAMILY_IPV6, address, is_ipv4 ? 32 : 128),
		ntohs(port)};
}

static int add_socket(const struct nlmsghdr *message, void *data)
{
	const struct inet_diag_msg *socket = mnl_nlmsg_get_payload(message);
	const struct nlattr *upper =
		netlink_nested(netlink_attribute(message, sizeof(*socket), INET_DIAG_ULP_INFO),
			       INET_ULP_INFO_NAME);
	socket_list *sockets = data;

	*vector_add(sockets) = (struct socket_row){
		endpoint_of(socket->idiag_family, socket->id.idiag_src, socket->id.idiag_sport),
		endpoint_of(socket->idiag_family, socket->id.idiag_dst, socket->id.idiag_dport),
		socket->idiag_state % 32,
		upper && !strcmp(mnl_attr_get_str(upper), "mptcp"),
	};
	return MNL_CB_OK;
}

socket_list sockets_list(uint8_t proto, uint32_t states)
{
	static const uint8_t families[] = {AF_INET, AF_INET6};
	socket_list sockets = {0};

	for (size_t i = 0; i < ARRAY_SIZE(families); i++) {
		const struct inet_diag_req_v2 request = {
			.sdiag_family = families[i],
			.sdiag_protocol = proto,
			.idiag_ext = states == 1u << TCP_LISTEN ? 1 << (INET_DIAG_INFO - 1) : 0,
			.idiag_states = states,
		};

		netlink_dump(NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, &request, sizeof(request),
			     add_socket, &sockets);
	}
	return sockets;
}

static void read_ports(int fd, __u64 *ports)
{
	AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
	uint16_t port;

	while (file && fread(&port, sizeof(port), 1, file))
		port_add(ports, port);
}

void sockets_find_unbound(__u64 *ports)
{
	struct udp_sockets_bpf *skeleton = udp_sockets_bpf__open_and_load();

	if (skeleton && !udp_sockets_bpf__attach(skeleton))
		read_ports(bpf_iter_create(bpf_link__fd(skeleton->links.weir_unbound)), ports);
	udp_sockets_bpf__destroy(skeleton);
}
