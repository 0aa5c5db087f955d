/* What weir asks of rtnetlink, in the caller's network namespace. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <stdint.h>

#include <libmnl/libmnl.h>

#include "base/error.h"
#include "base/memory.h"

struct interface {
	uint32_t index;
	char name[IF_NAMESIZE];
	uint32_t mtu;
	uint32_t lower;	 /* the device that a VLAN, macvlan or tunnel sits on, or 0 */
	uint32_t master; /* its bond or bridge, or 0 */
	bool bonded;
	bool ethernet;
	bool loopback;
};

typedef VECTOR(struct interface) interface_list;

int netlink_interfaces(interface_list *interfaces, struct error *err);

/* What hangs at the interface's ingress: "clsact", "ingress", or "" for nothing. */
struct qdisc_kind {
	char text[16];
};

int netlink_ingress_qdisc(uint32_t ifindex, struct qdisc_kind *kind);

/* Whether a clsact qdisc has any filter, in either direction. */
bool netlink_has_filters(uint32_t ifindex);

/* A socket that becomes readable when an interface comes, goes or changes; or -errno. */
int netlink_watch(void);

/* For other buses. -EINTR if things changed during the dump. */
int netlink_dump(int bus, uint16_t type, const void *header, size_t header_size, mnl_cb_t each,
		 void *data);

/* NULL if there is none. netlink_nested() takes NULL too. */
const struct nlattr *netlink_attribute(const struct nlmsghdr *message, size_t header_size,
				       uint16_t type);
const struct nlattr *netlink_nested(const struct nlattr *outer, uint16_t type);
