/*
 * Finds and writes the notes of weir/flow.h. A full set gives up a note that has run out, else the
 * oldest that a stranger could have caused, else the oldest.
 */
#pragma once

#include "table.h"
#include "weir/flow.h"

/* All ones if the note holds, else 0. */
static __always_inline __u64 note_live_mask(__u64 note, __u64 now_ns)
{
	return sign_mask((__u64)(flow_age_ticks(note, now_ns) - (1ll << flow_life(note))));
}

/* The slot of a note that holds, or NULL. */
static __always_inline __u64 *note_find(const struct table_ref *table, __u64 hash, __u64 now_ns)
{
	__u64 *slot = place_value(table_find(table, hash));

	return slot && *slot & note_live_mask(*slot, now_ns) ? slot : NULL;
}

/* A note that holds, or 0. */
GLOBAL __u64 note_read(const struct table_ref *table, __u64 hash, __u64 now_ns)
{
	const __u64 *slot = table ? note_find(table, hash, now_ns) : NULL;

	return slot ? *slot : 0;
}

/* A note is renewed at most once a second. */
static __always_inline bool note_is_fresh(__u64 note, __u64 now_ns)
{
	return flow_age_ticks(note, now_ns) <= 256;
}

/* Never writes over what another core has just written. */
static __always_inline void note_renew(__u64 *slot, __u64 note, __u64 now_ns)
{
	const __u64 time = FLOW_TIME_MASK << FLOW_TIME_SHIFT;

	if (!note_is_fresh(note, now_ns))
		__sync_val_compare_and_swap(slot, note,
					    (note & ~time) | (flow_make(now_ns, 0, 0) & time));
}

/* By age, since a note that was carried across a reboot may be older than the clock. */
static __always_inline __u64 rank_note(const void *context, __u64 note,
				       __u32 line __attribute__((unused)),
				       __u64 way __attribute__((unused)))
{
	__u64 now_ns = *(const __u64 *)context;
	__u64 youth = (1ull << 40) - (__u64)flow_age_ticks(note, now_ns) * 8;

	return ((note & FLOW_PROVEN) | youth) & note_live_mask(note, now_ns) & sign_mask(-note);
}

GLOBAL int note_try_put(const struct table_ref *table, __u64 hash, __u64 note, __u64 now_ns)
{
	return !table || table_put(table, hash, note, rank_note, &now_ns);
}

GLOBAL int note_put(const struct table_ref *table, __u64 hash, __u64 note, __u64 now_ns)
{
	for (int tries = 0; tries < MAX_TRIES; tries++)
		if (note_try_put(table, hash, note, now_ns))
			return true;
	return false;
}
