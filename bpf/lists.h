/* What the lists, and an operator's bans and allows, say of an address. An allow beats all. */
#pragma once

#include "match.h"

static __always_inline bool order_holds(const struct config *config, const struct range_tree *trees,
					__u32 family, const struct address *address, __u64 now_ns)
{
	__u64 ticks = tree_lookup(config, trees, family, address);

	return ticks == RUNTIME_FOREVER ||
	       (ticks && config->runtime_since_ns + ticks * RUNTIME_TICK_NS > now_ns);
}

enum listing {
	LISTING_NONE,
	LISTING_ALLOWED,
	LISTING_DENIED,
	LISTING_BANNED,
	LISTING_IN_DENY_FILE, /* which spares replies */
};

static __always_inline __u32 tied_lists_of(const struct config *config, const struct tuple *tuple)
{
	return HAS(FEATURE_TIED_FILES) ? (__u32)(named_link_of(config, tuple) >> NAMED_LISTS_SHIFT)
				       : 0;
}

static __always_inline bool tied_lists_have(const struct config *config, __u32 family,
					    const struct address *address, __u32 tied_lists)
{
	for (__u32 i = 0; i < MAX_TIED_LISTS && tied_lists >> i; i++)
		if (tied_lists >> i & 1 &&
		    tree_lookup(config, config->files[FILES_TIED + i].trees, family, address))
			return true;
	return false;
}

/* Returns an enum listing. */
GLOBAL int lists_lookup(const struct config *config, __u32 family, const struct address *address,
			__u64 now_ns, __u32 tied_lists)
{
	__u32 listed;

	if (!config || !address)
		return LISTING_NONE;
	listed = HAS(FEATURE_LISTS) ? tree_lookup(config, config->lists, family, address) : 0;
	if (listed & LISTED_ALLOW ||
	    (HAS(FEATURE_RUNTIME_LISTS) &&
	     order_holds(config, config->allows, family, address, now_ns)) ||
	    (HAS(FEATURE_FILES) &&
	     tree_lookup(config, config->files[FILES_ALLOW].trees, family, address)))
		return LISTING_ALLOWED;
	if (listed & LISTED_DENY)
		return LISTING_DENIED;
	if (HAS(FEATURE_RUNTIME_LISTS) &&
	    order_holds(config, config->bans, family, address, now_ns))
		return LISTING_BANNED;
	if (HAS(FEATURE_FILES) &&
	    tree_lookup(config, config->files[FILES_DENY].trees, family, address))
		return LISTING_IN_DENY_FILE;
	if (HAS(FEATURE_TIED_FILES) && tied_lists_have(config, family, address, tied_lists))
		return LISTING_IN_DENY_FILE;
	return LISTING_NONE;
}

static __always_inline int listing_of(const struct cpu_state *cpu, const struct config *config,
				      const struct address *remote)
{
	return HAS(FEATURES_OF_LISTS)
		       ? lists_lookup(config, cpu->packet.tuple.family, remote, cpu->clock.now_ns,
				      tied_lists_of(config, &cpu->packet.tuple))
		       : LISTING_NONE;
}
