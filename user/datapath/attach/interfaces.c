#include "datapath/attach/interfaces.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/names.h"

/* The interface's entry for the packet path or, with `or_free`, one that it may take. */
static struct interface_info *info_of(struct global_state *global, uint32_t ifindex, bool or_free)
{
	struct interface_info *unused = NULL;

	for (uint32_t i = INTERFACE_PROBES; i--;) {
		struct interface_info *info = &global->interfaces[(ifindex + i) % INTERFACE_SLOTS];

		if (info->ifindex == ifindex)
			return info;
		if (!info->ifindex && or_free)
			unused = info;
	}
	return unused;
}

struct interface_info *interface_info_find(struct global_state *global, uint32_t ifindex)
{
	return info_of(global, ifindex, false);
}

bool interface_has_name(const struct interface_info *info, const char *name)
{
	uint32_t hash = interface_name_hash(name);

	return hash == info->name_hash || hash == info->group;
}

bool interface_is_among(const struct interface_info *info, const string_list *names)
{
	for (size_t i = 0; i < names->count; i++)
		if (interface_has_name(info, names->items[i]))
			return true;
	return false;
}

int interface_info_update(struct global_state *global, const struct interface *interface,
			  struct interface_info **info, struct error *err)
{
	char group[IF_NAMESIZE];

	*info = info_of(global, interface->index, true);
	if (!*info)
		return error_set(err, -ENOSPC, "weir is attached to too many interfaces");
	if (!interface->bonded || !if_indextoname(interface->master, group))
		memcpy(group, interface->name, IF_NAMESIZE);
	(*info)->group = interface_name_hash(group);
	(*info)->name_hash = interface_name_hash(interface->name);
	(*info)->side =
		(uint8_t)((interface->bonded ? interface->master : interface->index) % 255 + 1);
	(*info)->is_bond_copy = false;
	(*info)->is_veth = interface->veth;
	(*info)->mtu = interface->mtu;
	(*info)->raw_ip = !interface->ethernet;
	global->has_raw_ip |= (*info)->raw_ip;
	memcpy((*info)->name, interface->name, IF_NAMESIZE);
	__atomic_store_n(&(*info)->ifindex, interface->index, __ATOMIC_RELEASE);
	return 0;
}

/* The entry that the interface is to have a copy of, or NULL. */
static const struct interface_info *bond_of(struct global_state *global,
					    const struct interface *interface)
{
	const struct interface_info *bond =
		interface->bonded ? interface_info_find(global, interface->master) : NULL;

	return bond && bond->ingress == INGRESS_NATIVE ? bond : NULL;
}

static bool is_member(struct global_state *global, const interface_list *present, uint32_t ifindex)
{
	for (size_t i = 0; i < present->count; i++)
		if (present->items[i].index == ifindex)
			return bond_of(global, &present->items[i]);
	return false;
}

static void copy_from_bond(struct global_state *global, const struct interface *interface)
{
	const struct interface_info *bond = bond_of(global, interface);
	struct interface_info *info = bond ? info_of(global, interface->index, true) : NULL, copy;

	if (!info || (info->ifindex && !info->is_bond_copy))
		return;
	copy = *bond;
	copy.ifindex = info->ifindex;
	copy.is_bond_copy = true;
	*info = copy;
	__atomic_store_n(&info->ifindex, interface->index, __ATOMIC_RELEASE);
}

void interface_info_follow_bonds(struct global_state *global)
{
	interface_list present = {0};
	struct error ignored;

	if (!netlink_interfaces(&present, &ignored)) {
		for (struct interface_info *info = global->interfaces;
		     info < global->interfaces + INTERFACE_SLOTS; info++)
			if (info->ifindex && info->is_bond_copy &&
			    !is_member(global, &present, info->ifindex))
				info->ifindex = 0;
		for (size_t i = 0; i < present.count; i++)
			copy_from_bond(global, &present.items[i]);
	}
	free(present.items);
}

void interface_info_note_least_mtu(struct global_state *global)
{
	uint32_t least = UINT32_MAX;

	for (size_t i = 0; i < INTERFACE_SLOTS; i++)
		if (global->interfaces[i].ifindex &&
		    global->interfaces[i].ingress == INGRESS_GENERIC)
			least = MIN(least, global->interfaces[i].mtu);
	global->least_generic_mtu = least;
}
