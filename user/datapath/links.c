#include "datapath/links.h"

#include <errno.h>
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
	(*link)->mtu = interface->mtu;
	(*link)->raw_ip = !interface->ethernet;
	memcpy((*link)->name, interface->name, IF_NAMESIZE);
	__atomic_store_n(&(*link)->ifindex, interface->index, __ATOMIC_RELEASE);
	return 0;
}

void links_note_least_mtu(struct shared *shared)
{
	uint32_t least = UINT32_MAX;

	for (size_t i = 0; i < LINK_SLOTS; i++)
		if (shared->links[i].ifindex && shared->links[i].ingress == INGRESS_GENERIC)
			least = MIN(least, shared->links[i].mtu);
	shared->least_generic_mtu = least;
}
