/* Looks an address up in a tree of weir/range_tree.h. */
#pragma once

#include "lib/bpf.h"

/* Kept apart from the loop over pages, so that the verifier walks it once and not for each. */
GLOBAL __u32 tree_search_page(const union range_page *page, __u32 family,
			      const struct address *address, __u32 step)
{
	if (!page || !address)
		return 0;
	if (family == FAMILY_IPV4)
		return page_search(page, FAMILY_IPV4, address, step);
	return page_search(page, FAMILY_IPV6, address, step);
}

GLOBAL __u32 tree_search_map(const struct range_tree *tree, __u32 family,
			     const struct address *address)
{
	__u32 value, step;

	if (!tree || !address)
		return 0;
	if (tree->filter) {
		__u32 bit = (__u32)(address->high >> FILTER_SHIFT(family)) % FILTER_BITS;
		const union range_page *page = inner_at(
			&weir_ranges, tree->range_map, tree->filter + bit / 64 / FILTER_PAGE_WORDS);

		if (!page || !(page->filter[bounded(bit / 64, FILTER_PAGE_WORDS)] >> bit % 64 & 1))
			return 0;
	}
	value = tree->root;
	step = tree->first_step;
	for (int level = 0; level < TREE_MAX_DEPTH && level < tree->depth; level++) {
		const union range_page *page = inner_at(&weir_ranges, tree->range_map, value);

		if (!page)
			return 0;
		value = tree_search_page(page, family, address, step);
		step = page_entries(family) / 2;
	}
	return value;
}

INLINE __u32 tree_search(const struct config *config, const struct range_tree *tree, __u32 family,
			 const struct address *address)
{
	if (tree->range_map != RANGE_MAP_INLINE)
		return tree_search_map(tree, family, address);
	return tree_search_page(&config->pages[tree->root % INLINE_PAGES], family, address,
				tree->first_step);
}

INLINE __u32 tree_lookup(const struct config *config, const struct range_tree trees[FAMILY_COUNT],
			 __u32 family, const struct address *address)
{
	const struct range_tree *tree = &trees[bounded(family, FAMILY_COUNT)];

	if (address->high - tree->widest_first < tree->widest_span)
		return tree->widest_value;
	return unlikely(tree_may_hold(tree, address)) ? tree_search(config, tree, family, address)
						      : 0;
}
