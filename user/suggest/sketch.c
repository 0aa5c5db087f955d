#include "suggest/sketch.h"

#include <math.h>
#include <sys/param.h>

void distinct_add(struct distinct *distinct, uint64_t hash)
{
	uint8_t *rank = &distinct->ranks[hash >> (64 - DISTINCT_BITS)];

	*rank = (uint8_t)MAX(*rank, __builtin_clzll(hash << DISTINCT_BITS | 1) + 1);
}

uint64_t distinct_count(const struct distinct *distinct)
{
	const double size = 1 << DISTINCT_BITS;
	double sum = 0, empty = 0, estimate;

	for (size_t i = 0; i < ARRAY_SIZE(distinct->ranks); i++) {
		sum += ldexp(1, -distinct->ranks[i]);
		empty += !distinct->ranks[i];
	}
	estimate = size * size / (2 * M_LN2 * sum);
	if (estimate < 2.5 * size && empty > 0)
		estimate = size * log(size / empty);
	return (uint64_t)llround(estimate);
}

static bool is_unicast(const struct prefix *prefix)
{
	uint64_t first_byte = prefix->address.high >> 56;

	return (prefix->address.high || prefix->address.low) &&
	       first_byte < (prefix->family == FAMILY_IPV4 ? 224 : 255);
}

void busiest_add(struct busiest *busiest, const struct prefix *address)
{
	uint64_t hash = hash_with(address->address.high, address->address.low);
	struct candidate *set = busiest->sets[hash_set(hash, BUSIEST_SETS)], *unused = NULL;

	if (!is_unicast(address))
		return;
	for (struct candidate *each = set; each < set + BUSIEST_WAYS; each++) {
		if (!each->votes) {
			unused = each;
		} else if (!prefix_compare(&each->address, address)) {
			each->votes++;
			return;
		}
	}
	if (unused)
		*unused = (struct candidate){*address, 1, busiest->inserted++};
	else
		for (size_t way = 0; way < BUSIEST_WAYS; way++)
			set[way].votes--;
}

const struct prefix *busiest_find(const struct busiest *busiest)
{
	const struct candidate *best = &busiest->sets[0][0];

	for (size_t set = 0; set < BUSIEST_SETS; set++) {
		for (size_t way = 0; way < BUSIEST_WAYS; way++) {
			const struct candidate *each = &busiest->sets[set][way];

			if (each->votes > best->votes ||
			    (each->votes == best->votes && each->order < best->order))
				best = each;
		}
	}
	return best->votes ? &best->address : NULL;
}
