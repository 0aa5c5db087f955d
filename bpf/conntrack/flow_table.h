/*
 * Finds and writes the entries of weir/flow.h. A full set gives up an entry that has run out, else
 * the oldest that a stranger could have caused, else the oldest.
 */
#pragma once

#include "lib/table.h"
#include "weir/flow.h"

/* All ones if the entry holds, else 0. */
INLINE __u64 flow_live_mask(__u64 entry, __u64 now_ns)
{
	return sign_mask((__u64)(flow_age_ticks(entry, now_ns) - (1ll << flow_life(entry))));
}

/* The slot of an entry that holds, or NULL. */
INLINE __u64 *flow_find(const struct table_ref *table, __u64 hash, __u64 now_ns)
{
	__u64 *slot = lookup_value(table_find(table, CLASS_FLOWS, hash));

	return slot && *slot & flow_live_mask(*slot, now_ns) ? slot : NULL;
}

/* An entry that holds, or 0. */
INLINE __u64 flow_read(const struct table_ref *table, __u64 hash, __u64 now_ns)
{
	const __u64 *slot = flow_find(table, hash, now_ns);

	return slot ? *slot : 0;
}

/* An entry is renewed at most once a second. */
INLINE bool flow_is_fresh(__u64 entry, __u64 now_ns)
{
	return flow_age_ticks(entry, now_ns) <= 256;
}

/* Never writes over what another CPU has just written. */
INLINE void flow_renew(__u64 *slot, __u64 entry, __u64 now_ns)
{

	if (!flow_is_fresh(entry, now_ns))
		compare_and_swap(slot, entry, (entry & ~FLOW_TIME) | flow_make(now_ns, 0, 0));
}

/* By age, since an entry that was carried across a reboot may be older than the clock. */
INLINE __u64 rank_flow(const void *context, __u64 entry)
{
	__u64 now_ns = *(const __u64 *)context;
	__u64 youth = (1ull << 40) - (__u64)flow_age_ticks(entry, now_ns) * 8;

	return ((entry & FLOW_PROVEN) | youth) & flow_live_mask(entry, now_ns) & sign_mask(-entry);
}

GLOBAL int flow_try_put(const struct table_ref *table, __u64 hash, __u64 entry, __u64 now_ns)
{
	return !table || table_put(table_find(table, CLASS_FLOWS, hash), entry, rank_flow, &now_ns);
}

GLOBAL int flow_put(const struct table_ref *table, __u64 hash, __u64 entry, __u64 now_ns)
{
	for (int tries = 0; tries < MAX_TRIES; tries++)
		if (flow_try_put(table, hash, entry, now_ns))
			return true;
	return false;
}
