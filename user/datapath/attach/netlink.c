#include "datapath/attach/netlink.h"

#include <errno.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <net/if_arp.h>
#include <string.h>
#include <sys/socket.h>

#define DUMP_BUFFER_BYTES 32768
#define DUMP_TRIES	  8

static void socket_cleanup(struct mnl_socket **socket)
{
	if (*socket)
		mnl_socket_close(*socket);
}

struct nlmsghdr *netlink_begin(struct netlink_buffer *buffer, uint16_t type, uint16_t flags,
			       const void *header, size_t header_size)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(memset(buffer, 0, sizeof(*buffer)));

	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | flags;
	memcpy(mnl_nlmsg_put_extra_header(request, header_size), header, header_size);
	return request;
}

static int exchange(int bus, const struct nlmsghdr *request, mnl_cb_t each, void *data)
{
	CLEANUP(socket_cleanup)
	struct mnl_socket *socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
	AUTO_FREE char *buffer = memory_zeroed(1, DUMP_BUFFER_BYTES);
	int state = MNL_CB_OK;

	if (!socket || mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
		return -errno;
	while (state == MNL_CB_OK) {
		ssize_t size = mnl_socket_recvfrom(socket, buffer, DUMP_BUFFER_BYTES);

		state = size < 0 ? MNL_CB_ERROR
				 : mnl_cb_run(buffer, (size_t)size, 0, 0, each, data);
	}
	return state == MNL_CB_ERROR ? -errno : 0;
}

int netlink_ask(struct nlmsghdr *request, mnl_cb_t each, void *data)
{
	request->nlmsg_flags |= NLM_F_ACK;
	return exchange(NETLINK_ROUTE, request, each, data);
}

int netlink_dump(int bus, uint16_t type, const void *header, size_t header_size, mnl_cb_t each,
		 void *data)
{
	struct netlink_buffer buffer;

	return exchange(bus, netlink_begin(&buffer, type, NLM_F_DUMP, header, header_size), each,
			data);
}

static const struct nlattr *find(const void *start, size_t size, uint16_t type)
{
	const char *end = (const char *)start + size;

	for (const struct nlattr *attribute = start;
	     mnl_attr_ok(attribute, (int)(end - (const char *)attribute));
	     attribute = mnl_attr_next(attribute))
		if (mnl_attr_get_type(attribute) == type)
			return attribute;
	return NULL;
}

const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t header_size,
				       uint16_t type)
{
	return find(mnl_nlmsg_get_payload_offset(message, header_size),
		    mnl_nlmsg_get_payload_len(message) - header_size, type);
}

const struct nlattr *netlink_nested(const struct nlattr *outer, uint16_t type)
{
	return outer ? find(mnl_attr_get_payload(outer), mnl_attr_get_payload_len(outer), type)
		     : NULL;
}

static uint32_t link_number(const struct nlmsghdr *message, uint16_t type)
{
	const struct nlattr *attribute = netlink_attribute(message, sizeof(struct ifinfomsg), type);

	return attribute ? mnl_attr_get_u32(attribute) : 0;
}

static bool link_info_is(const struct nlmsghdr *message, uint16_t type, const char *text)
{
	const struct nlattr *info =
		netlink_attribute(message, sizeof(struct ifinfomsg), IFLA_LINKINFO);
	const struct nlattr *found = netlink_nested(info, type);

	return found && !strcmp(mnl_attr_get_str(found), text);
}

static int read_interface(const struct nlmsghdr *message, void *data)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *name = netlink_attribute(message, sizeof(*header), IFLA_IFNAME);
	struct interface *interface = data;

	*interface = (struct interface){
		.index = (uint32_t)header->ifi_index,
		.mtu = link_number(message, IFLA_MTU),
		.master = link_number(message, IFLA_MASTER),
		.bonded = link_info_is(message, IFLA_INFO_SLAVE_KIND, "bond") ||
			  link_info_is(message, IFLA_INFO_SLAVE_KIND, "team"),
		.veth = link_info_is(message, IFLA_INFO_KIND, "veth"),
		.up = header->ifi_flags & IFF_UP,
		.loopback = header->ifi_type == ARPHRD_LOOPBACK,
		.ethernet = header->ifi_type == ARPHRD_ETHER || header->ifi_type == ARPHRD_LOOPBACK,
	};
	snprintf(interface->name, sizeof(interface->name), "%s",
		 name ? mnl_attr_get_str(name) : "");
	interface->own = link_info_is(message, IFLA_INFO_KIND, "ifb") &&
			 !strncmp(interface->name, IFB_PREFIX, strlen(IFB_PREFIX));
	/* A veth names its peer here, and a device may name one in another namespace. */
	if (!interface->veth && !netlink_attribute(message, sizeof(*header), IFLA_LINK_NETNSID))
		interface->lower = link_number(message, IFLA_LINK);
	return MNL_CB_OK;
}

struct interface netlink_interface(const char *name)
{
	struct ifinfomsg header = {0};
	struct netlink_buffer buffer;
	struct nlmsghdr *request = netlink_begin(&buffer, RTM_GETLINK, 0, &header, sizeof(header));
	struct interface interface = {0};

	mnl_attr_put_strz(request, IFLA_IFNAME, name);
	netlink_ask(request, read_interface, &interface);
	return interface;
}

static int add_interface(const struct nlmsghdr *message, void *interfaces)
{
	return read_interface(message, vector_add((interface_list *)interfaces));
}

int netlink_interfaces(interface_list *interfaces, struct error *err)
{
	struct ifinfomsg header = {0};
	int code = -EINTR;

	for (int tries = 0; tries < DUMP_TRIES && code == -EINTR; tries++) {
		interfaces->count = 0;
		code = netlink_dump(NETLINK_ROUTE, RTM_GETLINK, &header, sizeof(header),
				    add_interface, interfaces);
	}
	return code ? error_system(err, code, "cannot list the interfaces") : 0;
}

static int note_filter(const struct nlmsghdr *message, void *found)
{
	(void)message;
	*(bool *)found = true;
	return MNL_CB_OK;
}

bool netlink_has_filters(uint32_t ifindex)
{
	bool found = false;

	for (uint32_t side = TC_H_MIN_INGRESS; side <= TC_H_MIN_EGRESS; side++) {
		struct tcmsg header = {.tcm_ifindex = (int)ifindex,
				       .tcm_parent = TC_H_MAKE(TC_H_CLSACT, side)};

		found |= netlink_dump(NETLINK_ROUTE, RTM_GETTFILTER, &header, sizeof(header),
				      note_filter, &found) != 0;
	}
	return found;
}

int netlink_watch(void)
{
	AUTO_CLOSE int fd =
		socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
	struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = RTMGRP_LINK};

	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)))
		return -errno;
	return take_descriptor(&fd);
}
