#include "datapath/compile/range_tree.h"

#include <stdlib.h>
#include <sys/param.h>

/* A smaller tree stays in the cache, which its filter would not. */
#define FILTER_MIN_STEPS 16384

static void fill_page(union range_page *page, enum family family, const struct step *steps,
		      size_t count)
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

/* The top half of the last address of a step. */
static __u64 step_last_high(const step_list *steps, size_t index)
{
	if (index + 1 == steps->count)
		return ~0ull;
	return steps->items[index + 1].start.high - !steps->items[index + 1].start.low;
}

static void mark_first_bytes(struct range_tree *tree, const step_list *steps)
{
	for (size_t i = 0; i < steps->count; i++)
		for (__u64 byte = steps->items[i].start.high >> 56;
		     steps->items[i].value && byte <= step_last_high(steps, i) >> 56; byte++)
			tree->first_bytes[byte / 64] |= 1ull << byte % 64;
}

static void note_widest(struct range_tree *tree, const step_list *steps)
{
	for (size_t i = 0; i < steps->count; i++) {
		const struct step *step = &steps->items[i];
		__u64 first = step->start.high + (step->start.low != 0);
		__u64 end = i + 1 < steps->count ? steps->items[i + 1].start.high : ~0ull;

		if (step->value && first >= step->start.high && end > first &&
		    end - first > tree->widest_span) {
			tree->widest_first = first;
			tree->widest_span = end - first;
			tree->widest_value = step->value;
		}
	}
}

static void add_filter(struct range_map *range_map, struct range_tree *tree, enum family family,
		       const step_list *steps)
{
	/* Page 0 would mean no filter. */
	tree->filter = (__u32)MAX(range_map->pages.count, 1);
	while (range_map->pages.count < tree->filter + FILTER_PAGES)
		(void)vector_add(&range_map->pages);
	for (size_t i = 0; i < steps->count; i++) {
		__u64 bit = steps->items[i].start.high >> FILTER_SHIFT(family);
		__u64 last =
			MIN(step_last_high(steps, i) >> FILTER_SHIFT(family), bit + FILTER_BITS);

		while (steps->items[i].value && bit <= last) {
			__u64 word = bit % FILTER_BITS / 64,
			      bits = MIN(64 - bit % 64, last - bit + 1);

			range_map->pages.items[tree->filter + word / FILTER_PAGE_WORDS]
				.filter[word % FILTER_PAGE_WORDS] |= ~0ull >> (64 - bits)
										      << bit % 64;
			bit += bits;
		}
	}
}

/* Writes the steps out as pages, and returns one step for each page. */
static step_list add_level(struct range_map *range_map, enum family family, const step_list *steps)
{
	size_t per_page = page_entries(family);
	step_list above = {0};

	for (size_t first = 0; first < steps->count; first += per_page) {
		*vector_add(&above) =
			(struct step){steps->items[first].start, (__u32)range_map->pages.count};
		fill_page(vector_add(&range_map->pages), family, &steps->items[first],
			  MIN(per_page, steps->count - first));
	}
	return above;
}

struct range_tree tree_build(struct range_map *range_map, enum family family,
			     const step_list *steps)
{
	struct range_tree tree = {.range_map = range_map->id, .depth = 1};
	step_list level = *steps;

	if (!steps->count || (steps->count == 1 && !steps->items[0].value))
		return tree;
	mark_first_bytes(&tree, steps);
	note_widest(&tree, steps);
	if (steps->count >= FILTER_MIN_STEPS)
		add_filter(range_map, &tree, family, steps);
	for (; level.count > page_entries(family); tree.depth++) {
		AUTO_FREE struct step *below = tree.depth > 1 ? level.items : NULL;

		level = add_level(range_map, family, &level);
	}
	for (__u32 step = 1; step < level.count; step *= 2)
		tree.first_step = step;

	if (tree.depth == 1 && range_map->inline_pages && range_map->inline_count < INLINE_PAGES) {
		tree.range_map = RANGE_MAP_INLINE;
		tree.root = range_map->inline_count++;
		fill_page(&range_map->inline_pages[tree.root], family, level.items, level.count);
	} else {
		tree.root = (__u32)range_map->pages.count;
		fill_page(vector_add(&range_map->pages), family, level.items, level.count);
	}
	if (tree.depth > 1)
		free(level.items);
	return tree;
}

static int valued_compare(const void *a, const void *b)
{
	return prefix_compare(&((const struct valued_prefix *)a)->prefix,
			      &((const struct valued_prefix *)b)->prefix);
}

/* The prefixes that hold the address that has been reached, widest first. */
struct nest {
	struct valued_prefix open[129];
	size_t depth;
	step_list steps;
};

/* Ends the open prefixes that do not hold `next`, or with NULL all. */
static void nest_close(struct nest *nest, const struct prefix *next)
{
	struct address after;

	while (nest->depth &&
	       !(next && prefix_contains(&nest->open[nest->depth - 1].prefix, next))) {
		nest->depth--;
		if (address_after(prefix_last(&nest->open[nest->depth].prefix), &after))
			steps_add(&nest->steps, after,
				  nest->depth ? nest->open[nest->depth - 1].value : 0);
	}
}

void trees_of_prefixes(struct range_map *range_map, valued_prefix_list *prefixes,
		       enum overlap overlap, struct range_tree trees[FAMILY_COUNT])
{
	size_t sorted = 1;

	while (sorted < prefixes->count &&
	       valued_compare(&prefixes->items[sorted - 1], &prefixes->items[sorted]) <= 0)
		sorted++;
	if (sorted < prefixes->count)
		qsort(prefixes->items, prefixes->count, sizeof(*prefixes->items), valued_compare);
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		struct nest nest = {0};

		for (size_t i = 0; i < prefixes->count; i++) {
			struct valued_prefix item = prefixes->items[i];

			if (item.prefix.family != family)
				continue;
			nest_close(&nest, &item.prefix);
			if (nest.depth && overlap == GREATEST_WINS)
				item.value = MAX(item.value, nest.open[nest.depth - 1].value);
			if (nest.depth &&
			    nest.open[nest.depth - 1].prefix.length == item.prefix.length)
				nest.depth--;
			nest.open[nest.depth++] = item;
			steps_add(&nest.steps, item.prefix.address, item.value);
		}
		nest_close(&nest, NULL);
		trees[family] = tree_build(range_map, family, &nest.steps);
		free(nest.steps.items);
	}
	free(prefixes->items);
	*prefixes = (valued_prefix_list){0};
}
