#include "datapath/links.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/names.h"

/* The interface's entry for the packet path or, with `or_free`, one that it may take. */
static struct link *link_of(struct shared *shared, uint32_t ifindex, bool or_free)
{
	struct link *free_link = NULL;

	for (uint32_t i = LINK_PROBES; i--;) {
		struct link *link = &shared->links[(ifindex + i) % LINK_SLOTS];

		if (link->ifindex == ifindex)
			return link;
		if (!link->ifindex && or_free)
			free_link = link;
	}
	return free_link;
}

struct link *links_find(struct shared *shared, uint32_t ifindex)
{
	return link_of(shared, ifindex, false);
}

bool link_has_name(const struct link *link, const char *name)
{
	uint32_t hash = link_name_hash(name);

	return hash == link->name_hash || hash == link->group;
}

bool link_is_among(const struct link *link, const string_list *names)
{
	for (size_t i = 0; i < names->count; i++)
		if (link_has_name(link, names->items[i]))
			return true;
	return false;
}

int links_describe(struct shared *shared, const struct interface *interface, struct link **link,
		   struct error *err)
{
	char group[IF_NAMESIZE];

	*link = link_of(shared, interface->index, true);
	if (!*link)
		return error_set(err, -ENOSPC, "weir is attached to too many interfaces");
	if (!interface->bonded || !if_indextoname(interface->master, group))
		memcpy(group, interface->name, IF_NAMESIZE);
	(*link)->group = link_name_hash(group);
	(*link)->name_hash = link_name_hash(interface->name);
	(*link)->stands_in = false;
	(*link)->mtu = interface->mtu;
	(*link)->raw_ip = !interface->ethernet;
	memcpy((*link)->name, interface->name, IF_NAMESIZE);
	__atomic_store_n(&(*link)->ifindex, interface->index, __ATOMIC_RELEASE);
	return 0;
}

/* The entry that the interface is to have a copy of, or NULL. */
static const struct link *bond_of(struct shared *shared, const struct interface *interface)
{
	const struct link *bond = interface->bonded ? links_find(shared, interface->master) : NULL;

	return bond && bond->ingress == INGRESS_NATIVE ? bond : NULL;
}

static bool is_member(struct shared *shared, const interface_list *present, uint32_t ifindex)
{
	for (size_t i = 0; i < present->count; i++)
		if (present->items[i].index == ifindex)
			return bond_of(shared, &present->items[i]);
	return false;
}

static void stand_in(struct shared *shared, const struct interface *interface)
{
	const struct link *bond = bond_of(shared, interface);
	struct link *link = bond ? link_of(shared, interface->index, true) : NULL, copy;

	if (!link || (link->ifindex && !link->stands_in))
		return;
	copy = *bond;
	copy.ifindex = link->ifindex;
	copy.stands_in = true;
	*link = copy;
	__atomic_store_n(&link->ifindex, interface->index, __ATOMIC_RELEASE);
}

void links_follow_bonds(struct shared *shared)
{
	interface_list present = {0};
	struct error ignored;

	if (!netlink_interfaces(&present, &ignored)) {
		for (struct link *link = shared->links; link < shared->links + LINK_SLOTS; link++)
			if (link->ifindex && link->stands_in &&
			    !is_member(shared, &present, link->ifindex))
				link->ifindex = 0;
		for (size_t i = 0; i < present.count; i++)
			stand_in(shared, &present.items[i]);
	}
	free(present.items);
}

void links_note_least_mtu(struct shared *shared)
{
	uint32_t least = UINT32_MAX;

	for (size_t i = 0; i < LINK_SLOTS; i++)
		if (shared->links[i].ifindex && shared->links[i].ingress == INGRESS_GENERIC)
			least = MIN(least, shared->links[i].mtu);
	shared->least_generic_mtu = least;
}
