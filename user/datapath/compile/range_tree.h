/* Builds the trees of weir/range_tree.h. Needs no kernel. */
#pragma once

#include <stdbool.h>

#include "policy/lists/steps.h"
#include "weir/config.h"

/* Pages that will become one array map, `id` in the outer map of range maps. */
struct range_map {
	VECTOR(union range_page) pages;
	__u16 id;
	union range_page
		*inline_pages; /* if not NULL, trees of one page go here while there is room */
	__u32 inline_count;
};

struct range_tree tree_build(struct range_map *range_map, enum family family,
			     const step_list *steps);

struct valued_prefix {
	struct prefix prefix;
	__u32 value;
};

typedef VECTOR(struct valued_prefix) valued_prefix_list;

enum overlap {
	LONGEST_WINS,
	GREATEST_WINS,
};

/* Frees the prefixes. */
void trees_of_prefixes(struct range_map *range_map, valued_prefix_list *prefixes,
		       enum overlap overlap, struct range_tree trees[FAMILY_COUNT]);
