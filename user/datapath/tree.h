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

/* Frees the steps. */
struct tree tree_build(struct book *book, enum family family, step_list *steps);
