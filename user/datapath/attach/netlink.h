/* What weir asks of rtnetlink, in the caller's network namespace. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

#include <libmnl/libmnl.h>

#include "base/error.h"
#include "base/memory.h"

#define IFB_PREFIX "weir-"

struct interface {
	uint32_t index;
	char name[IF_NAMESIZE];
	char other_names[128];	     /* its altnames, each with a space after it */
	char listed_as[IF_NAMESIZE]; /* once it is chosen: the name that the policy has for it */
	char kind[16];		     /* as `ip link add` has it, or "" for a NIC */
	uint32_t mtu;
	uint32_t max_mtu; /* 0 for none */
	uint32_t lower;	  /* the device that a VLAN, macvlan or tunnel sits on, or 0 */
	uint32_t master;  /* its bond or bridge, or 0 */
	bool bonded;
	bool ethernet;
	bool loopback;
	bool is_virtio;
	bool up;
	bool own; /* an ifb device of any instance of weir */
};

typedef VECTOR(struct interface) interface_list;

bool interface_is_veth(const struct interface *interface);

/* NULL if there is none. */
const struct interface *interfaces_find(const interface_list *interfaces, uint32_t index);

int netlink_interfaces(interface_list *interfaces, struct error *err);

/* Its index is 0 if there is none. */
struct interface netlink_interface(const char *name);

/* Whether a clsact qdisc has any filter, in either direction. */
bool netlink_has_filters(uint32_t ifindex);

/* A socket that becomes readable when an interface comes, goes or changes; or -errno. */
int netlink_watch(void);

/* Room for any request that weir makes. */
struct netlink_buffer {
	_Alignas(struct nlmsghdr) char bytes[512];
};

struct nlmsghdr *netlink_begin(struct netlink_buffer *buffer, uint16_t type, uint16_t flags,
			       const void *header, size_t header_size);

/* Sends a request, and returns the kernel's verdict. `each`, which may be NULL, gets any answer. */
int netlink_ask(struct nlmsghdr *request, mnl_cb_t each, void *data);

/*
 * As netlink_ask(), on any bus and with the request's own flags. `ack_text`, which may be NULL,
 * gets the kernel's explanation of an error.
 */
int netlink_exchange(int bus, const struct nlmsghdr *request, mnl_cb_t each, void *data,
		     struct error *ack_text);

/* Dumps a table on any bus. -EINTR if the table changed during the dump. */
int netlink_dump(int bus, uint16_t type, const void *header, size_t header_size, mnl_cb_t each,
		 void *data);

/* NULL if there is none. netlink_nested() takes NULL too. */
const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t header_size,
				       uint16_t type);
const struct nlattr *netlink_nested(const struct nlattr *outer, uint16_t type);
