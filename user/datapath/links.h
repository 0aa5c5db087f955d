/* What the packet path knows of each interface: the entries of shared->links. */
#pragma once

#include "datapath/netlink.h"
#include "policy/policy.h"
#include "weir/state.h"

/* NULL if the interface has none. */
struct link *links_find(struct shared *shared, uint32_t ifindex);

/* By its own name or its bond's. */
bool link_has_name(const struct link *link, const char *name);
bool link_is_among(const struct link *link, const string_list *names);

/* Makes or updates the interface's entry. */
int links_describe(struct shared *shared, const struct interface *interface, struct link **link,
		   struct error *err);

/*
 * A bond's native XDP program runs on its members, and sees their indexes. So the members of a bond
 * that has an entry get a copy of it. Call when interfaces or entries have changed.
 */
void links_follow_bonds(struct shared *shared);

/* Call when an entry's MTU or hook has changed. */
void links_note_least_mtu(struct shared *shared);
