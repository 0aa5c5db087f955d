/* What the controller has told the packet path about the interface that a packet is on. */
#pragma once

#include "lib/bpf.h"

/* NULL for an interface that weir is not attached to, as in a replay. */
INLINE const struct interface_info *interface_find(__u32 ifindex)
{
	for (__u32 i = 0; i < INTERFACE_PROBES; i++) {
		const struct interface_info *info =
			&global.interfaces[bounded(ifindex + i, INTERFACE_SLOTS)];

		if (likely(info->ifindex == ifindex))
			return info;
	}
	return NULL;
}

/* 0 for an interface that weir is not attached to. */
INLINE __u32 interface_side(__u32 ifindex)
{
	const struct interface_info *info = interface_find(ifindex);

	return info ? info->side : 0;
}

/* Fills in the interface's names, for rules that go by them. */
INLINE void interface_identify(struct packet *pkt)
{
	const struct interface_info *info = interface_find(pkt->ifindex);

	pkt->tuple.interface_group = info ? info->group : 0;
	pkt->tuple.interface_name = info ? info->name_hash : 0;
}
