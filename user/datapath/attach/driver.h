/* Native XDP and NIC drivers: what a driver supports, why it refuses, and how to detach from it. */
#pragma once

#include "datapath/attach/netlink.h"

/* Bits of what a driver declares, as in linux/netdev.h. */
#define DRIVER_HAS_XDP	    (1 << 0)
#define DRIVER_MULTI_BUFFER (1 << 5)

/* The kernel is older than 6.3, and does not tell. */
#define DRIVER_UNDECLARED (-1)

int driver_xdp_features(uint32_t ifindex);

/* Why `mode: auto` keeps native XDP off an interface, or NULL. Needs no kernel. */
const char *driver_xdp_drawback(const struct interface *interface, int features);

/* Sets `err` to the driver's own words for why it refuses the program. False if it has none. */
bool driver_explain_refusal(uint32_t ifindex, int program_fd, struct error *err);

/* Detaches a link of native XDP, even from a driver that would keep its program. */
void driver_detach(int link_fd, uint32_t ifindex, uint32_t program_id);
