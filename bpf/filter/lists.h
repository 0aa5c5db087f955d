/* What the lists, and an operator's bans and allows, say of an address. An allow beats all. */
#pragma once

#include "filter/classifier.h"
#include "filter/manual_bans.h"

/* Every program has this, so that the first allow of an incident waits for no verifier. */
INLINE bool live_allow_holds(const struct cpu_state *cpu, const struct config *config,
			     const struct address *address)
{
	__u64 ticks;

	if (likely(!config->has_allows))
		return false;
	ticks = tree_lookup(config, config->allows, cpu->packet.tuple.family, address);
	return ticks == RUNTIME_FOREVER ||
	       (ticks && config->runtime_since_ns + ticks * RUNTIME_TICK_NS > cpu->clock.now_ns);
}

enum listing {
	LISTING_NONE,
	LISTING_ALLOWED,
	LISTING_DENIED,
	LISTING_BANNED,
	LISTING_IN_DENY_FILE, /* which exempts replies */
};

/* Whether one of the deny files that are tied to the packet's interface has its source. */
GLOBAL int interface_lists_have(const struct config *config, const struct tuple *tuple)
{
	__u32 interface_lists;

	if (!config || !tuple)
		return false;
	interface_lists = (__u32)(named_interface_of(config, tuple) >> NAMED_LISTS_SHIFT);
	for (__u32 i = 0; i < MAX_INTERFACE_LISTS && interface_lists >> i; i++)
		if (interface_lists >> i & 1 &&
		    tree_lookup(config, config->files[FILES_OF_INTERFACES + i].trees, tuple->family,
				&tuple->source))
			return true;
	return false;
}

INLINE bool has_lists(const struct config *config)
{
	return HAS(FEATURE_LISTS | FEATURE_FILES | FEATURE_INTERFACE_FILES | FEATURE_WIDE_BANS) ||
	       unlikely(config->has_allows | global.has_manual_bans);
}

/* Outbound, this is about the packet's destination, and only an allow counts. */
INLINE enum listing lists_lookup(const struct cpu_state *cpu, const struct config *config,
				 enum direction direction)
{
	const struct address *remote =
		direction == INBOUND ? &cpu->packet.tuple.source : &cpu->packet.tuple.destination;
	__u32 family = cpu->packet.tuple.family;
	__u32 listed = HAS(FEATURE_LISTS) ? tree_lookup(config, config->lists, family, remote) : 0;

	if (listed & LISTED_ALLOW || live_allow_holds(cpu, config, remote) ||
	    (HAS(FEATURE_FILES) &&
	     tree_lookup(config, config->files[FILES_ALLOW].trees, family, remote)))
		return LISTING_ALLOWED;
	if (direction == OUTBOUND)
		return LISTING_NONE;
	if (listed & LISTED_DENY)
		return LISTING_DENIED;
	if (manual_ban_holds(cpu))
		return LISTING_BANNED;
	if (HAS(FEATURE_FILES) &&
	    tree_lookup(config, config->files[FILES_DENY].trees, family, remote))
		return LISTING_IN_DENY_FILE;
	if (HAS(FEATURE_INTERFACE_FILES) && interface_lists_have(config, &cpu->packet.tuple))
		return LISTING_IN_DENY_FILE;
	return LISTING_NONE;
}
