#include "datapath/maps/neighbours.h"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>

#include "datapath/attach/netlink.h"

#define RESOLVED (NUD_REACHABLE | NUD_STALE | NUD_DELAY | NUD_PERMANENT)

struct search {
	const struct config *config;
	flow_list found;
};

static int add_neighbour(const struct nlmsghdr *message, void *data)
{
	const struct ndmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *address = netlink_attribute(message, sizeof(*header), NDA_DST);
	struct search *search = data;

	if (address && header->ndm_family == AF_INET6 && header->ndm_state & RESOLVED)
		vector_add(&search->found)->hash = key_of_sender(
			search->config, CONTROL_ND, INBOUND, FAMILY_IPV6,
			prefix_from_bytes(FAMILY_IPV6, mnl_attr_get_payload(address), 128).address);
	return MNL_CB_OK;
}

flow_list neighbours_find(const struct config *config)
{
	struct search search = {config, {0}};

	netlink_dump(NETLINK_ROUTE, RTM_GETNEIGH, &(struct ndmsg){.ndm_family = AF_INET6},
		     sizeof(struct ndmsg), add_neighbour, &search);
	return search.found;
}
