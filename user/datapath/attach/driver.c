#include "datapath/attach/driver.h"

#include <linux/genetlink.h>
#include <linux/if_link.h>
#include <linux/rtnetlink.h>
#include <net/ethernet.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

/* From linux/netdev.h, which the headers that weir builds with may lack. */
#define NETDEV_GET	    1
#define NETDEV_IFINDEX	    1
#define NETDEV_XDP_FEATURES 3

/* Every driver of XDP takes a frame of this size in one buffer. */
#define ONE_BUFFER_MTU ETH_DATA_LEN

/* Above this, virtio-net before Linux 6.3 refuses even to let go of a program. */
#define VIRTIO_STUCK_MTU 3000

struct wanted_number {
	uint16_t type;
	int value;
};

static int read_number(const struct nlmsghdr *message, void *data)
{
	struct wanted_number *wanted = data;
	const struct nlattr *found = netlink_attribute(message, GENL_HDRLEN, wanted->type);

	if (found)
		wanted->value = mnl_attr_get_payload_len(found) == sizeof(uint16_t)
					? mnl_attr_get_u16(found)
					: (uint16_t)mnl_attr_get_u64(found);
	return MNL_CB_OK;
}

int driver_xdp_features(uint32_t ifindex)
{
	struct wanted_number family = {CTRL_ATTR_FAMILY_ID, 0};
	struct wanted_number features = {NETDEV_XDP_FEATURES, DRIVER_UNDECLARED};
	struct netlink_buffer buffer;
	struct nlmsghdr *request =
		netlink_begin(&buffer, GENL_ID_CTRL, NLM_F_ACK,
			      &(struct genlmsghdr){.cmd = CTRL_CMD_GETFAMILY}, GENL_HDRLEN);

	mnl_attr_put_strz(request, CTRL_ATTR_FAMILY_NAME, "netdev");
	if (netlink_exchange(NETLINK_GENERIC, request, read_number, &family, NULL))
		return DRIVER_UNDECLARED;
	request = netlink_begin(&buffer, (uint16_t)family.value, NLM_F_ACK,
				&(struct genlmsghdr){.cmd = NETDEV_GET, .version = 1}, GENL_HDRLEN);
	mnl_attr_put_u32(request, NETDEV_IFINDEX, ifindex);
	netlink_exchange(NETLINK_GENERIC, request, read_number, &features, NULL);
	return features.value;
}

const char *driver_xdp_drawback(const struct interface *interface, int features)
{
	bool is_declared = features != DRIVER_UNDECLARED;

	if (interface_is_veth(interface) || !strcmp(interface->kind, "tun"))
		return "XDP is slower on a virtual device";
	if (*interface->kind || interface->loopback ||
	    (is_declared && !(features & DRIVER_HAS_XDP)))
		return "its driver has no native XDP";
	if ((interface->max_mtu && interface->max_mtu <= ONE_BUFFER_MTU) ||
	    (is_declared && features & DRIVER_MULTI_BUFFER))
		return NULL;
	return is_declared ? "under XDP its driver would refuse a larger MTU, or lose large frames"
			   : "a kernel before 6.3 does not tell whether its driver takes large "
			     "frames under XDP";
}

static struct nlmsghdr *about_link(struct netlink_buffer *buffer, uint32_t ifindex)
{
	const struct ifinfomsg header = {.ifi_index = (int)ifindex};

	return netlink_begin(buffer, RTM_SETLINK, NLM_F_ACK, &header, sizeof(header));
}

/*
 * A failed BPF link gives only an errno. So this repeats the attach by netlink, whose extended ACK
 * carries the driver's message.
 */
bool driver_explain_refusal(uint32_t ifindex, int program_fd, struct error *err)
{
	LIBBPF_OPTS(bpf_xdp_attach_opts, own, .old_prog_fd = program_fd);
	struct netlink_buffer buffer;
	struct nlmsghdr *request = about_link(&buffer, ifindex);
	struct nlattr *xdp = mnl_attr_nest_start(request, IFLA_XDP);

	mnl_attr_put_u32(request, IFLA_XDP_FD, (uint32_t)program_fd);
	mnl_attr_put_u32(request, IFLA_XDP_FLAGS, XDP_FLAGS_DRV_MODE | XDP_FLAGS_UPDATE_IF_NOEXIST);
	mnl_attr_nest_end(request, xdp);
	*err->text = '\0';
	if (!netlink_exchange(NETLINK_ROUTE, request, NULL, NULL, err))
		bpf_xdp_detach((int)ifindex, XDP_FLAGS_DRV_MODE, &own);
	return *err->text;
}

static void set_mtu(uint32_t ifindex, uint32_t mtu)
{
	struct netlink_buffer buffer;
	struct nlmsghdr *request = about_link(&buffer, ifindex);

	mnl_attr_put_u32(request, IFLA_MTU, mtu);
	netlink_ask(request, NULL, NULL);
}

/* VLANs follow a device's MTU down, but not up again. */
static void restore_mtus(const interface_list *before, const struct interface *lowered)
{
	set_mtu(lowered->index, lowered->mtu);
	for (size_t i = 0; i < before->count; i++)
		if (before->items[i].lower &&
		    netlink_interface(before->items[i].name).mtu < before->items[i].mtu)
			set_mtu(before->items[i].index, before->items[i].mtu);
}

void driver_detach(int link_fd, uint32_t ifindex, uint32_t program_id)
{
	const struct interface *interface;
	interface_list present = {0};
	struct error ignored;
	uint32_t attached_id = 0;
	bool is_stuck;

	netlink_interfaces(&present, &ignored);
	interface = interfaces_find(&present, ifindex);
	/*
	 * The program's id is compared to make sure that the ifindex is of this network namespace.
	 */
	is_stuck = interface && interface->is_virtio && interface->mtu > VIRTIO_STUCK_MTU &&
		   driver_xdp_features(ifindex) == DRIVER_UNDECLARED &&
		   !bpf_xdp_query_id((int)ifindex, XDP_FLAGS_DRV_MODE, &attached_id) &&
		   attached_id == program_id;
	if (is_stuck)
		set_mtu(ifindex, ONE_BUFFER_MTU);
	bpf_link_detach(link_fd);
	if (is_stuck)
		restore_mtus(&present, interface);
	free(present.items);
}
