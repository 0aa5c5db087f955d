/* What the packet path knows of each interface: the entries of global_state.interfaces. */
#pragma once

#include "datapath/attach/netlink.h"
#include "policy/policy.h"
#include "weir/state.h"

/* NULL if the interface has none. */
struct interface_info *interface_info_find(struct global_state *global, uint32_t ifindex);

/* By its own name or its bond's. */
bool interface_has_name(const struct interface_info *info, const char *name);
bool interface_is_among(const struct interface_info *info, const string_list *names);

/* Makes or updates the interface's entry. */
int interface_info_update(struct global_state *global, const struct interface *interface,
			  struct interface_info **info, struct error *err);

/*
 * A forwarded packet has its bond's index, and a synthetic device's XDP runs on its VF too. So
 * those get a copy of the entry of the device that weir is on. Call when interfaces or entries have
 * changed.
 */
void interface_info_follow_groups(struct global_state *global);

/* Call when an entry's MTU or hook has changed. */
void interface_info_note_least_mtu(struct global_state *global);
