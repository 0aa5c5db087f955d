#include "datapath/maps/connections.h"

#include <arpa/inet.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nf_conntrack_tcp.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "datapath/attach/netlink.h"
#include "weir/flow.h"

struct search {
	const struct global_state *global;
	const struct config *config;
	flow_list *flows;
	size_t left;
	uint64_t now_ns;
};

struct end {
	struct prefix address;
	uint16_t port;
};

static void add_entry(struct search *search, uint64_t hash, enum flow_life life)
{
	*vector_add(search->flows) =
		(struct job_flow){hash, flow_make(search->now_ns, life, FLOW_PROVEN)};
}

static void add_connection(struct search *search, struct end local, struct end remote, bool known)
{
	struct tuple tuple = {
		.source = local.address.address,
		.destination = remote.address.address,
		.source_port = local.port,
		.port = remote.port,
		.proto = IPPROTO_TCP,
		.family = (uint8_t)local.address.family,
	};
	bool loopback = tuple.family == FAMILY_IPV4 ? tuple.destination.high >> 56 == IN_LOOPBACKNET
						    : !tuple.destination.high;

	if (!search->left || loopback || !address_compare(&tuple.source, &tuple.destination))
		return;
	search->left--;
	add_entry(search,
		  hash_finish(key_of_flow(search->config, KEY_KIND_CONNECTION, &tuple, OUTBOUND)),
		  LIFE_3_DAYS);
	if (known && search->config->features & FEATURE_KNOWN)
		add_entry(search,
			  key_of_known(search->global->known_secret, tuple.family,
				       &tuple.destination),
			  LIFE_104_DAYS);
}

/* The kernel prints an address as 32-bit words in the host's order. */
static struct end parse_end(const char *address, const char *port)
{
	size_t count = strlen(address) / 8;
	uint32_t words[4] = {0};

	for (size_t i = 0; i < count; i++) {
		char digits[9] = "";

		memcpy(digits, address + 8 * i, 8);
		words[i] = (uint32_t)strtoul(digits, NULL, 16);
	}
	return (struct end){prefix_from_bytes(count == 1 ? FAMILY_IPV4 : FAMILY_IPV6, words,
					      32 * (unsigned int)count),
			    (uint16_t)strtoul(port, NULL, 16)};
}

static void add_sockets(struct search *search, const char *path)
{
	const unsigned int open = 1 << TCP_ESTABLISHED | 1 << TCP_FIN_WAIT2 | 1 << TCP_CLOSE_WAIT;
	char line[512], addresses[2][33], ports[2][5], state[3];
	AUTO_FCLOSE FILE *file = fopen(path, "re");

	while (file && search->left && fgets(line, sizeof(line), file))
		if (sscanf(line, " %*[0-9]: %32[0-9A-F]:%4s %32[0-9A-F]:%4s %2s", addresses[0],
			   ports[0], addresses[1], ports[1], state) == 5 &&
		    open >> strtoul(state, NULL, 16) % 32 & 1)
			add_connection(search, parse_end(addresses[0], ports[0]),
				       parse_end(addresses[1], ports[1]), true);
}

/* `side` is 0 for the tuple's source and 1 for its destination. */
static bool read_end(const struct nlattr *tuple, uint16_t side, struct end *end)
{
	const struct nlattr *addresses = netlink_nested(tuple, CTA_TUPLE_IP);
	const struct nlattr *ipv4 = netlink_nested(addresses, (uint16_t)(CTA_IP_V4_SRC + side));
	const struct nlattr *address =
		ipv4 ? ipv4 : netlink_nested(addresses, (uint16_t)(CTA_IP_V6_SRC + side));
	const struct nlattr *port = netlink_nested(netlink_nested(tuple, CTA_TUPLE_PROTO),
						   (uint16_t)(CTA_PROTO_SRC_PORT + side));

	if (address && port)
		*end = (struct end){prefix_from_bytes(ipv4 ? FAMILY_IPV4 : FAMILY_IPV6,
						      mnl_attr_get_payload(address),
						      ipv4 ? 32 : 128),
				    ntohs(mnl_attr_get_u16(port))};
	return address && port;
}

/* Each of the two tuples is a packet as it comes in on one side, before any NAT. */
static int add_tracked(const struct nlmsghdr *message, void *data)
{
	const struct nlattr *info =
		netlink_attribute(message, sizeof(struct nfgenmsg), CTA_PROTOINFO);
	const struct nlattr *status =
		netlink_attribute(message, sizeof(struct nfgenmsg), CTA_STATUS);
	const struct nlattr *state =
		netlink_nested(netlink_nested(info, CTA_PROTOINFO_TCP), CTA_PROTOINFO_TCP_STATE);
	struct search *search = data;
	struct end source, destination;

	if (!state || mnl_attr_get_u8(state) != TCP_CONNTRACK_ESTABLISHED || !status ||
	    !(ntohl(mnl_attr_get_u32(status)) & IPS_ASSURED))
		return MNL_CB_OK;
	for (int type = CTA_TUPLE_ORIG; type <= CTA_TUPLE_REPLY; type++) {
		const struct nlattr *tuple =
			netlink_attribute(message, sizeof(struct nfgenmsg), (uint16_t)type);

		if (read_end(tuple, 0, &source) && read_end(tuple, 1, &destination))
			add_connection(search, destination, source, false);
	}
	return search->left ? MNL_CB_OK : MNL_CB_STOP;
}

void connections_find(const struct global_state *global, const struct config *config, size_t most,
		      flow_list *flows)
{
	struct search search = {global, config, flows, most, boot_ns()};

	add_sockets(&search, "/proc/self/net/tcp");
	add_sockets(&search, "/proc/self/net/tcp6");
	/* Asking would load conntrack where it is not in use. */
	if (!access("/proc/sys/net/netfilter/nf_conntrack_count", F_OK))
		netlink_dump(NETLINK_NETFILTER, NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET,
			     &(struct nfgenmsg){0}, sizeof(struct nfgenmsg), add_tracked, &search);
}
