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

/* Copies the kernel's extended ACK text, if `message` is an error that has one. */
static void read_ack_text(const struct nlmsghdr *message, struct error *ack_text)
{
	const struct nlattr *text =
		message->nlmsg_type == NLMSG_ERROR && message->nlmsg_flags & NLM_F_ACK_TLVS
			? netlink_attribute(message, sizeof(struct nlmsgerr), NLMSGERR_ATTR_MSG)
			: NULL;

	if (text)
		error_set(ack_text, 0, "%s", mnl_attr_get_str(text));
}

int netlink_exchange(int bus, const struct nlmsghdr *request, mnl_cb_t each, void *data,
		     struct error *ack_text)
{
	CLEANUP(socket_cleanup)
	struct mnl_socket *socket = mnl_socket_open2(bus, SOCK_CLOEXEC);
	AUTO_FREE void *buffer = memory_zeroed(1, DUMP_BUFFER_BYTES);
	int state = MNL_CB_OK, yes = 1;

	if (!socket ||
	    (ack_text && (mnl_socket_setsockopt(socket, NETLINK_EXT_ACK, &yes, sizeof(yes)) ||
			  mnl_socket_setsockopt(socket, NETLINK_CAP_ACK, &yes, sizeof(yes)))) ||
	    mnl_socket_sendto(socket, request, request->nlmsg_len) < 0)
		return -errno;
	while (state == MNL_CB_OK) {
		ssize_t size = mnl_socket_recvfrom(socket, buffer, DUMP_BUFFER_BYTES);

		if (ack_text && size > 0)
			read_ack_text(buffer, ack_text);
		state = size < 0 ? MNL_CB_ERROR
				 : mnl_cb_run(buffer, (size_t)size, 0, 0, each, data);
	}
	return state == MNL_CB_ERROR ? -errno : 0;
}

int netlink_ask(struct nlmsghdr *request, mnl_cb_t each, void *data)
{
	request->nlmsg_flags |= NLM_F_ACK;
	return netlink_exchange(NETLINK_ROUTE, request, each, data, NULL);
}

int netlink_dump(int bus, uint16_t type, const void *header, size_t header_size, mnl_cb_t each,
		 void *data)
{
	struct netlink_buffer buffer;

	return netlink_exchange(bus, netlink_begin(&buffer, type, NLM_F_DUMP, header, header_size),
				each, data, NULL);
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

static const struct nlattr *link_attribute(const struct nlmsghdr *message, uint16_t type)
{
	return netlink_attribute(message, sizeof(struct ifinfomsg), type);
}

static uint32_t link_number(const struct nlmsghdr *message, uint16_t type)
{
	const struct nlattr *attribute = link_attribute(message, type);

	return attribute ? mnl_attr_get_u32(attribute) : 0;
}

static const char *text_of(const struct nlattr *attribute)
{
	return attribute ? mnl_attr_get_str(attribute) : "";
}

/* Records an altname, if it is short enough for a policy to name. */
static int add_other_name(const struct nlattr *name, void *data)
{
	struct interface *interface = data;
	size_t used = strlen(interface->other_names), length = strlen(text_of(name));

	if (length < IF_NAMESIZE && used + length + 1 < sizeof(interface->other_names))
		snprintf(interface->other_names + used, length + 2, "%s ", text_of(name));
	return MNL_CB_OK;
}

static int read_interface(const struct nlmsghdr *message, void *data)
{
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *info = link_attribute(message, IFLA_LINKINFO);
	const struct nlattr *names = link_attribute(message, IFLA_PROP_LIST);
	const char *master_kind = text_of(netlink_nested(info, IFLA_INFO_SLAVE_KIND));
	struct interface *interface = data;

	*interface = (struct interface){
		.index = (uint32_t)header->ifi_index,
		.mtu = link_number(message, IFLA_MTU),
		.max_mtu = link_number(message, IFLA_MAX_MTU),
		.master = link_number(message, IFLA_MASTER),
		.bonded = !strcmp(master_kind, "bond") || !strcmp(master_kind, "team"),
		.is_virtio = !strcmp(text_of(link_attribute(message, IFLA_PARENT_DEV_BUS_NAME)),
				     "virtio"),
		.up = header->ifi_flags & IFF_UP,
		.loopback = header->ifi_type == ARPHRD_LOOPBACK,
		.ethernet = header->ifi_type == ARPHRD_ETHER || header->ifi_type == ARPHRD_LOOPBACK,
	};
	snprintf(interface->name, sizeof(interface->name), "%s",
		 text_of(link_attribute(message, IFLA_IFNAME)));
	snprintf(interface->kind, sizeof(interface->kind), "%s",
		 text_of(netlink_nested(info, IFLA_INFO_KIND)));
	if (names)
		mnl_attr_parse_nested(names, add_other_name, interface);
	interface->own = !strcmp(interface->kind, "ifb") &&
			 !strncmp(interface->name, IFB_PREFIX, strlen(IFB_PREFIX));
	/* A veth names its peer here, and a device may name one in another namespace. */
	if (!interface_is_veth(interface) && !link_attribute(message, IFLA_LINK_NETNSID))
		interface->lower = link_number(message, IFLA_LINK);
	return MNL_CB_OK;
}

bool interface_is_veth(const struct interface *interface)
{
	return !strcmp(interface->kind, "veth");
}

const struct interface *interfaces_find(const interface_list *interfaces, uint32_t index)
{
	for (size_t i = 0; index && i < interfaces->count; i++)
		if (interfaces->items[i].index == index)
			return &interfaces->items[i];
	return NULL;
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
