#include "datapath/attach/interfaces.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/attach/choose.h"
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
		memcpy(group, interface->listed_as, IF_NAMESIZE);
	(*info)->group = interface_name_hash(group);
	(*info)->name_hash = interface_name_hash(interface->name);
	(*info)->side =
		(uint8_t)((interface->bonded ? interface->master : interface->index) % 255 + 1);
	(*info)->is_copy = false;
	(*info)->is_veth = interface_is_veth(interface);
	(*info)->mtu = interface->mtu;
	(*info)->raw_ip = !interface->ethernet;
	global->has_raw_ip |= (*info)->raw_ip;
	memcpy((*info)->name, interface->name, IF_NAMESIZE);
	__atomic_store_n(&(*info)->ifindex, interface->index, __ATOMIC_RELEASE);
	return 0;
}

/* Gives `to` a copy of the entry of `from`, unless weir is on `to`, or not on `from`. */
static void share_entry(struct global_state *global, uint32_t from, uint32_t to, bool *is_kept)
{
	const struct interface_info *own = interface_info_find(global, from);
	struct interface_info *info = own && !own->is_copy ? info_of(global, to, true) : NULL, copy;

	if (!info || (info->ifindex && !info->is_copy))
		return;
	copy = *own;
	copy.ifindex = info->ifindex;
	copy.is_copy = true;
	*info = copy;
	__atomic_store_n(&info->ifindex, to, __ATOMIC_RELEASE);
	is_kept[info - global->interfaces] = true;
}

void interface_info_follow_groups(struct global_state *global)
{
	bool is_kept[INTERFACE_SLOTS] = {0};
	interface_list present = {0};
	struct error ignored;
	int code = netlink_interfaces(&present, &ignored);

	for (size_t i = 0; !code && i < present.count; i++) {
		const struct interface *interface = &present.items[i];

		if (interface->bonded)
			share_entry(global, interface->index, interface->master, is_kept);
		else if (interface_is_accelerator(&present, interface))
			share_entry(global, interface->master, interface->index, is_kept);
	}
	for (size_t i = 0; !code && i < INTERFACE_SLOTS; i++)
		if (global->interfaces[i].is_copy && !is_kept[i])
			global->interfaces[i].ifindex = 0;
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
