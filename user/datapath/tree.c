#include "datapath/tree.h"

#include <stdlib.h>
#include <sys/param.h>

static void fill_page(union page *page, enum family family, const struct step *steps, size_t count)
{
	for (size_t i = 0; i < page_entries(family); i++) {
		const struct step *step = &steps[MIN(i, count - 1)];

		if (family == FAMILY_IPV4) {
			page->ipv4.starts[i] = (__u32)(step->start.high >> 32);
			page->ipv4.values[i] = step->value;
		} else {
			page->ipv6.starts[i] = step->start;
			page->ipv6.values[i] = step->value;
		}
	}
}

static void mark_first_bytes(struct tree *tree, const step_list *steps)
{
	for (size_t i = 0; i < steps->count; i++) {
		const struct address *next =
			i + 1 < steps->count ? &steps->items[i + 1].start : NULL;
		__u64 last = next ? (next->high - !next->low) >> 56 : 255;

		for (__u64 byte = steps->items[i].start.high >> 56;
		     steps->items[i].value && byte <= last; byte++)
			tree->first_bytes[byte / 64] |= 1ull << byte % 64;
	}
}

/* Writes the steps out as pages, and leaves one step for each page in their place. */
static void add_level(struct book *book, enum family family, step_list *steps)
{
	size_t per_page = page_entries(family), pages = 0;

	for (size_t first = 0; first < steps->count; first += per_page) {
		__u32 number = (__u32)book->pages.count;

		fill_page(vector_add(&book->pages), family, &steps->items[first],
			  MIN(per_page, steps->count - first));
		steps->items[pages++] = (struct step){steps->items[first].start, number};
	}
	steps->count = pages;
}

struct tree tree_build(struct book *book, enum family family, step_list *steps)
{
	struct tree tree = {.book = book->id, .depth = 1};

	if (steps->count > 1 || (steps->count && steps->items[0].value)) {
		mark_first_bytes(&tree, steps);
		for (; steps->count > page_entries(family); tree.depth++)
			add_level(book, family, steps);
		for (__u32 step = 1; step < steps->count; step *= 2)
			tree.first_step = step;

		if (tree.depth == 1 && book->inline_pages && book->inline_count < INLINE_PAGES) {
			tree.book = BOOK_INLINE;
			tree.root = book->inline_count++;
			fill_page(&book->inline_pages[tree.root], family, steps->items,
				  steps->count);
		} else {
			add_level(book, family, steps);
			tree.root = steps->items[0].value;
		}
	}
	free(steps->items);
	*steps = (step_list){0};
	return tree;
}
