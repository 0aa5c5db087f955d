/* Builds the trees of weir/tree.h. Needs no kernel. */
#pragma once

#include <stdbool.h>

#include "base/memory.h"
#include "weir/config.h"

/* `value` holds from `start` up to the next step's. */
struct step {
	struct address start;
	__u32 value;
};

typedef VECTOR(struct step) step_list;

/* Pages that will become one array map, `id` in the rack of books. */
struct book {
	VECTOR(union page) pages;
	__u16 id;
	union page *inline_pages; /* if not NULL, trees of one page go here while there is room */
	__u32 inline_count;
};

/* Steps come in rising order. One at the last step's start replaces it. Before any, the value is 0.
 */
void steps_add(step_list *steps, struct address start, __u32 value);

/* The address after `last`; false if there is none. */
bool address_after(struct address last, struct address *next);

/* Frees the steps. */
struct tree tree_build(struct book *book, enum family family, step_list *steps);
