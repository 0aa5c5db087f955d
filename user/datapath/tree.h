/* Builds the trees of weir/tree.h. Needs no kernel. */
#pragma once

#include <stdbool.h>

#include "policy/steps.h"
#include "weir/config.h"

/* Pages that will become one array map, `id` in the rack of books. */
struct book {
	VECTOR(union page) pages;
	__u16 id;
	union page *inline_pages; /* if not NULL, trees of one page go here while there is room */
	__u32 inline_count;
};

struct tree tree_build(struct book *book, enum family family, const step_list *steps);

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
void trees_of_prefixes(struct book *book, valued_prefix_list *prefixes, enum overlap overlap,
		       struct tree trees[FAMILY_COUNT]);
