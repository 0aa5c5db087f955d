#include "datapath/maps/open_flows.h"

#include <arpa/inet.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "datapath/attach/netlink.h"
#include "datapath/maps/sockets.h"

struct search {
	struct global_state *global;
	const struct config *config;
	struct open_flows found;
	size_t most;
	uint64_t now_ns;
	__u64 served[2][PORT_COUNT / 64]; /* the ports of local servers: TCP's, then UDP's */
};

/* Returns whether it has added it. */
static bool add_flow(struct search *search, uint8_t proto, struct endpoint local,
		     struct endpoint remote, uint64_t facts)
{
	struct tuple tuple = {
		.source = local.address.address,
		.destination = remote.address.address,
		.source_port = local.port,
		.port = remote.port,
		.proto = proto,
		.family = (uint8_t)local.address.family,
	};
	bool loopback = tuple.family == FAMILY_IPV4 ? tuple.destination.high >> 56 == IN_LOOPBACKNET
						    : !tuple.destination.high;

	if (search->found.flows.count >= search->most || loopback ||
	    address_equal(&tuple.source, &tuple.destination))
		return false;
	/* Without `exempt: established` the tracker would not see an inbound connection end. */
	if (!(facts & FLOW_OURS) && !(search->config->features & FEATURE_ESTABLISHED))
		return false;
	if (facts & FLOW_OURS)
		reply_port_add(search->global, search->config, proto, local.port);
	*vector_add(&search->found.flows) = (struct job_flow){
		key_of_flow(search->config, KEY_KIND_FLOW, &tuple, OUTBOUND),
		flow_make(search->now_ns, proto == IPPROTO_TCP ? FLOW_OPEN : FLOW_EXCHANGE, facts,
			  0),
	};
	return true;
}

static void add_tcp_socket(struct search *search, const struct socket_row *socket)
{
	const unsigned int open = 1 << TCP_ESTABLISHED | 1 << TCP_FIN_WAIT2 | 1 << TCP_CLOSE_WAIT;
	const struct prefix *peer = &socket->remote.address;
	uint64_t facts = 0;

	if (port_is_in(search->served[0], socket->local.port))
		facts = FLOW_ACCEPTED;
	else if (port_is_in(search->config->client_ports, socket->local.port))
		facts = FLOW_OURS;
	if (open >> socket->state & 1 &&
	    add_flow(search, IPPROTO_TCP, socket->local, socket->remote, facts) &&
	    facts == FLOW_ACCEPTED)
		*vector_add(&search->found.clients) = (struct job_flow){
			key_of_known(search->global->known_secret, peer->family, &peer->address),
			flow_make(search->now_ns, FLOW_KNOWN, 0, 0),
		};
}

static void add_udp_flow(struct search *search, struct endpoint local, struct endpoint remote)
{
	if (flow_may_ask(search->config, local.port, remote.port))
		add_flow(search, IPPROTO_UDP, local, remote, FLOW_OURS | FLOW_LOCAL);
}

static void add_sockets(struct search *search, uint8_t proto)
{
	socket_list sockets = sockets_list(proto, ANY_STATE);
	bool is_udp = proto == IPPROTO_UDP;

	for (size_t i = 0; i < sockets.count; i++)
		if (sockets.items[i].state == (is_udp ? TCP_CLOSE : TCP_LISTEN))
			port_add(search->served[is_udp], sockets.items[i].local.port);
	for (size_t i = 0; i < sockets.count; i++) {
		const struct socket_row *socket = &sockets.items[i];

		if (!is_udp)
			add_tcp_socket(search, socket);
		else if (!port_is_in(search->served[is_udp], socket->local.port))
			add_udp_flow(search, socket->local, socket->remote);
	}
	free(sockets.items);
}

/* `side` is 0 for the tuple's source and 1 for its destination. */
static bool read_endpoint(const struct nlattr *tuple, uint16_t side, struct endpoint *end)
{
	const struct nlattr *addresses = netlink_nested(tuple, CTA_TUPLE_IP);
	const struct nlattr *ipv4 = netlink_nested(addresses, (uint16_t)(CTA_IP_V4_SRC + side));
	const struct nlattr *address =
		ipv4 ? ipv4 : netlink_nested(addresses, (uint16_t)(CTA_IP_V6_SRC + side));
	const struct nlattr *port = netlink_nested(netlink_nested(tuple, CTA_TUPLE_PROTO),
						   (uint16_t)(CTA_PROTO_SRC_PORT + side));

	if (address && port)
		*end = (struct endpoint){prefix_from_bytes(ipv4 ? FAMILY_IPV4 : FAMILY_IPV6,
							   mnl_attr_get_payload(address),
							   ipv4 ? 32 : 128),
					 ntohs(mnl_attr_get_u16(port))};
	return address && port;
}

static const struct nlattr *attribute(const struct nlmsghdr *message, uint16_t type)
{
	return netlink_attribute(message, sizeof(struct nfgenmsg), type);
}

/* Each of the two tuples is a packet as it comes in on one side, before any NAT. */
static int add_tracked(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *reply = attribute(message, CTA_TUPLE_REPLY);
	const struct nlattr *first = attribute(message, CTA_TUPLE_ORIG);
	const struct nlattr *status = attribute(message, CTA_STATUS);
	const struct nlattr *proto =
		netlink_nested(netlink_nested(reply, CTA_TUPLE_PROTO), CTA_PROTO_NUM);
	const struct nlattr *state =
		netlink_nested(netlink_nested(attribute(message, CTA_PROTOINFO), CTA_PROTOINFO_TCP),
			       CTA_PROTOINFO_TCP_STATE);
	struct search *search = data;
	struct endpoint source, destination;

	if (!status || !proto || !read_endpoint(reply, 0, &source) ||
	    !read_endpoint(reply, 1, &destination))
		return MNL_CB_OK;
	if (mnl_attr_get_u8(proto) == IPPROTO_UDP &&
	    ntohl(mnl_attr_get_u32(status)) & IPS_SEEN_REPLY)
		add_udp_flow(search, destination, source);
	if (state && mnl_attr_get_u8(state) == TCP_CONNTRACK_ESTABLISHED &&
	    ntohl(mnl_attr_get_u32(status)) & IPS_ASSURED) {
		add_flow(search, IPPROTO_TCP, destination, source,
			 port_is_in(search->config->client_ports, destination.port) ? FLOW_OURS
										    : 0);
		if (read_endpoint(first, 0, &source) && read_endpoint(first, 1, &destination))
			add_flow(search, IPPROTO_TCP, destination, source, 0);
	}
	return search->found.flows.count < search->most ? MNL_CB_OK : MNL_CB_STOP;
}

struct open_flows open_flows_find(struct global_state *global, const struct config *config)
{
	struct search search = {.global = global, .config = config, .now_ns = boot_ns()};

	/* Conntrack gives each connection again, and once more as the other end sees it. */
	search.most = (size_t)FLOW_KEYS_EACH * config->max_flows;
	add_sockets(&search, IPPROTO_TCP);
	add_sockets(&search, IPPROTO_UDP);
	/* A dump would load the conntrack module on a host that does not use it. */
	if (!access("/proc/sys/net/netfilter/nf_conntrack_count", F_OK))
		netlink_dump(NETLINK_NETFILTER, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET,
			     &(struct nfgenmsg){0}, sizeof(struct nfgenmsg), add_tracked, &search);
	return search.found;
}
