/*
 * The ifb device that queues paced inbound packets, since ingress has no queue. An interface's last
 * tc filter redirects them to the device weir-IFINDEX, which hands them back to the stack past all
 * filters.
 */
#pragma once

#include "datapath/attach/hook.h"
#include "datapath/attach/netlink.h"

/* The index of the device that serves an interface, or 0. */
uint32_t ifb_find(uint32_t ifindex);

/* Makes the device if need be, and brings it up. Returns its index, or -errno. */
int ifb_open(uint32_t ifindex, struct error *err);

bool ifb_is_fed(uint32_t ifindex, uint32_t ifb_index);

/* Adds or replaces the filter on the hook's interface. `program_fd` is PROGRAM_PACER. */
int ifb_feed(struct hook hook, uint32_t ifb_index, int program_fd, struct error *err);

/* Removes the filter and the device, with the packets that wait in it. */
void ifb_remove(struct hook hook);
