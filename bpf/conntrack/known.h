/* Known clients: those that have connected to this host. No other entry shares their table. */
#pragma once

#include "conntrack/flow_table.h"

/* The entry of an address that is known, or 0. */
INLINE __u64 known_read(const struct cpu_state *cpu, const struct config *config, __u64 hash)
{
	if (!tracker_may_have(TRACKER_KNOWN, hash_tag(hash)))
		return 0;
	return known_unless_expired(config,
				    lookup_read(table_find(&config->known, CLASS_KNOWN, hash)),
				    cpu->clock.now_ns);
}

INLINE bool is_known(const struct cpu_state *cpu, const struct config *config,
		     const struct address *remote)
{
	__u64 hash = key_of_known(global.known_secret, cpu->packet.tuple.family, remote);

	return flow_fits_side(known_read(cpu, config, hash), &cpu->packet);
}

GLOBAL int known_try_put(const struct table_ref *table, __u64 hash, __u64 entry, __u64 now_ns,
			 __u64 known_ticks)
{
	return !table || flow_put(TRACKER_KNOWN, table_find(table, CLASS_KNOWN, hash), entry,
				  (struct flow_clock){now_ns, known_ticks});
}

/* Starts known-for again for the peer of a connection that has these facts. */
GLOBAL int known_renew(const struct cpu_state *cpu, const struct config *config,
		       const struct address *remote, __u64 facts)
{
	__u64 hash, entry;

	if (!cpu || !config || !remote || cpu->packet.is_for_tc)
		return 0;
	hash = key_of_known(global.known_secret, cpu->packet.tuple.family, remote);
	entry = flow_make(cpu->clock.now_ns, FLOW_KNOWN, facts & FLOW_SIDE, 0);
	for (int tries = 0; tries < MAX_TRIES; tries++)
		if (known_try_put(&config->known, hash, entry, cpu->clock.now_ns,
				  config->known_ticks))
			break;
	return 0;
}
