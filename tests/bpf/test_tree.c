#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "datapath/compile/range_tree.h"
#include "support/random.h"

static uint32_t look_up(const struct range_map *range_map, const struct range_tree *tree,
			enum family family, const struct address *address)
{
	uint32_t value = tree->root, step = tree->first_step;
	uint32_t bit = (address->high >> FILTER_SHIFT(family)) % FILTER_BITS;

	if (address->high - tree->widest_first < tree->widest_span)
		return tree->widest_value;
	if (!tree_may_hold(tree, address) ||
	    (tree->filter && !(range_map->pages.items[tree->filter + bit / 64 / FILTER_PAGE_WORDS]
					       .filter[bit / 64 % FILTER_PAGE_WORDS] >>
				       bit % 64 &
			       1)))
		return 0;
	for (int tat = 0; tat < tree->depth; tat++, step = page_entries(family) / 2)
		value = page_search(&range_map->pages.items[value], family, address, step);
	return value;
}

static uint32_t model(const valued_prefix_list *prefixes, enum overlap overlap,
		      const struct prefix *address)
{
	const struct valued_prefix *best = NULL;

	for (size_t i = 0; i < prefixes->count; i++) {
		const struct valued_prefix *item = &prefixes->items[i];

		if (prefix_contains(&item->prefix, address) &&
		    (!best || (overlap == LONGEST_WINS ? item->prefix.length > best->prefix.length
						       : item->value > best->value)))
			best = item;
	}
	return best ? best->value : 0;
}

/* Near one of `others`, if there are any, so that prefixes nest and touch. */
static struct prefix random_prefix(uint64_t *seed, const valued_prefix_list *others,
				   unsigned int shortest)
{
	struct prefix made = {{random_next(seed), random_next(seed)}, random_below(seed, 2)};
	struct address mask;
	unsigned int bits;

	if (others->count && random_below(seed, 2)) {
		made = others->items[random_below(seed, others->count)].prefix;
		if (random_below(seed, 2))
			made.address = prefix_last(&made);
		if (!random_below(seed, 3))
			address_after(made.address, &made.address);
	}
	bits = made.family == FAMILY_IPV4 ? 32 : 128;
	made.length = shortest >= bits ? bits : shortest + random_below(seed, bits - shortest + 1);
	mask = prefix_mask(made.length);
	made.address = (struct address){made.address.high & mask.high, made.address.low & mask.low};
	return made;
}

static void trees_agree_with_a_plain_search(void **state)
{
	static const struct {
		size_t count;
		unsigned int shortest;
	} sizes[] = {{1, 0}, {40, 0}, {1500, 6}, {50000, 20}};

	for (uint64_t round = 0; round < 2 * ARRAY_SIZE(sizes); round++) {
		enum overlap overlap = round % 2;
		valued_prefix_list prefixes = {0}, copy;
		struct range_tree trees[FAMILY_COUNT];
		uint64_t seed = round << 32;
		struct range_map range_map = {0};

		while (prefixes.count < sizes[round / 2].count) {
			struct prefix prefix =
				random_prefix(&seed, &prefixes, sizes[round / 2].shortest);
			uint32_t value = hash_finish(prefix.address.high + prefix.address.low +
						     prefix.length) >>
						 40 |
					 1;

			*vector_add(&prefixes) = (struct valued_prefix){prefix, value};
		}
		copy = prefixes;
		copy.items = memory_copy(prefixes.items, prefixes.count, sizeof(*prefixes.items));
		trees_of_prefixes(&range_map, &copy, overlap, trees);
		assert_int_equal(trees[FAMILY_IPV4].filter != 0, prefixes.count == 50000);
		for (int i = 0; i < 1000; i++) {
			struct prefix address = random_prefix(&seed, &prefixes, 128);

			assert_int_equal(look_up(&range_map, &trees[address.family], address.family,
						 &address.address),
					 model(&prefixes, overlap, &address));
		}
		free(prefixes.items);
		free(range_map.pages.items);
	}
}

static void line_and_tag_give_back_the_hash(void **state)
{
	const uint64_t known_bits = ~0ull << TAG_SHIFT;
	uint64_t seed = 0;

	for (int i = 0; i < 200000; i++) {
		uint32_t sets = TABLE_MIN_SETS + 2 * random_below(&seed, i % 2 ? 600 : 2500000);
		uint64_t hash = random_next(&seed);
		uint32_t home = hash_set(hash, sets);

		assert_int_equal(hash_of_slot(home, hash_tag(hash), sets), hash & known_bits);
		assert_int_equal(hash_of_slot(overflow_line(home, sets), hash_tag(hash), sets),
				 hash & known_bits);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(trees_agree_with_a_plain_search),
		cmocka_unit_test(line_and_tag_give_back_the_hash),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
