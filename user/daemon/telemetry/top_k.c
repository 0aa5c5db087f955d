#include "daemon/telemetry/top_k.h"

#include <stdlib.h>

#include "weir/key.h"

/* One sample stands for many packets, although its key may have had only that one. */
#define LEAST_SAMPLES 4

struct census_entry {
	uint64_t note;
	struct amount slots[CENSUS_SLOTS];
};

struct census_set {
	uint64_t values[CENSUS_WAYS];
	uint32_t kinds[CENSUS_WAYS];
	double scores[CENSUS_WAYS];
	struct census_entry entries[CENSUS_WAYS];
};

void amount_add(struct amount *sum, const struct amount *part)
{
	sum->packets += part->packets;
	sum->limited += part->limited;
	sum->bytes += part->bytes;
	sum->samples += part->samples;
}

static struct amount sum_of(const struct amount amounts[CENSUS_SLOTS], unsigned int slots)
{
	struct amount sum = {0};

	for (unsigned int slot = 0; slot < CENSUS_SLOTS; slot++)
		if (slots & 1u << slot)
			amount_add(&sum, &amounts[slot]);
	return sum;
}

struct census census_make(uint32_t places, uint64_t seed)
{
	return (struct census){
		.sets = memory_zeroed(places / CENSUS_WAYS, sizeof(struct census_set)),
		.set_count = places / CENSUS_WAYS,
		.seed = seed};
}

void census_free(struct census *census)
{
	free(TAKE(census->sets));
}

static size_t way_for(struct census_set *set, struct census_key key)
{
	size_t lowest = 0;

	for (size_t way = 0; way < CENSUS_WAYS; way++) {
		if (set->values[way] == key.value && set->kinds[way] == key.kind)
			return way;
		lowest = set->scores[way] < set->scores[lowest] ? way : lowest;
	}
	set->values[lowest] = key.value;
	set->kinds[lowest] = key.kind;
	set->entries[lowest] = (struct census_entry){0};
	return lowest;
}

void census_add(struct census *census, unsigned int slot, struct census_key key,
		const struct amount *amount, uint64_t note)
{
	uint64_t hash = hash_finish(hash_finish(key.value ^ census->seed) + key.kind);
	struct census_set *set = &census->sets[hash_set(hash, census->set_count)];
	size_t way = way_for(set, key);

	set->scores[way] += amount->packets;
	amount_add(&set->entries[way].slots[slot], amount);
	amount_add(&census->totals[slot], amount);
	if (note)
		set->entries[way].note = note;
}

void census_turn(struct census *census, unsigned int slot)
{
	census->totals[slot] = (struct amount){0};
	for (struct census_set *set = census->sets; set < census->sets + census->set_count; set++) {
		for (size_t way = 0; way < CENSUS_WAYS; way++) {
			struct amount *slots = set->entries[way].slots;

			slots[slot] = (struct amount){0};
			set->scores[way] = sum_of(slots, ~0u).samples ? set->scores[way] / 2 : 0;
		}
	}
}

census_row_list census_rows(const struct census *census, unsigned int slots)
{
	double least = sum_of(census->totals, slots).packets / (census->set_count * CENSUS_WAYS);
	census_row_list rows = {0};

	for (struct census_set *set = census->sets; set < census->sets + census->set_count; set++) {
		for (size_t way = 0; way < CENSUS_WAYS; way++) {
			struct amount sum = sum_of(set->entries[way].slots, slots);

			if (sum.packets > least &&
			    (sum.samples >= LEAST_SAMPLES || sum.samples == sum.packets))
				*vector_add(&rows) =
					(struct census_row){{set->values[way], set->kinds[way]},
							    sum,
							    set->entries[way].note};
		}
	}
	return rows;
}
