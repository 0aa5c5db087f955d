#include "daemon/telemetry/top_k.h"

#include <stdlib.h>

#include "weir/key.h"

/* One sample stands for many packets, although its key may have had only that one. */
#define LEAST_SAMPLES 4

struct top_k_entry {
	uint64_t note;
	struct amount slots[TOP_K_SLOTS];
};

struct top_k_set {
	uint64_t values[TOP_K_WAYS];
	uint32_t kinds[TOP_K_WAYS];
	double scores[TOP_K_WAYS];
	struct top_k_entry entries[TOP_K_WAYS];
};

void amount_add(struct amount *sum, const struct amount *part)
{
	sum->packets += part->packets;
	sum->limited += part->limited;
	sum->bytes += part->bytes;
	sum->samples += part->samples;
	sum->syns += part->syns;
}

static struct amount sum_of(const struct amount amounts[TOP_K_SLOTS], unsigned int slots)
{
	struct amount sum = {0};

	for (unsigned int slot = 0; slot < TOP_K_SLOTS; slot++)
		if (slots & 1u << slot)
			amount_add(&sum, &amounts[slot]);
	return sum;
}

struct top_k top_k_make(uint32_t places, uint64_t seed)
{
	return (struct top_k){.sets = memory_zeroed(places / TOP_K_WAYS, sizeof(struct top_k_set)),
			      .set_count = places / TOP_K_WAYS,
			      .seed = seed};
}

void top_k_free(struct top_k *top_k)
{
	free(TAKE(top_k->sets));
}

static size_t way_for(struct top_k_set *set, struct top_k_key key)
{
	size_t lowest = 0;

	for (size_t way = 0; way < TOP_K_WAYS; way++) {
		if (set->values[way] == key.value && set->kinds[way] == key.kind)
			return way;
		lowest = set->scores[way] < set->scores[lowest] ? way : lowest;
	}
	set->values[lowest] = key.value;
	set->kinds[lowest] = key.kind;
	set->entries[lowest] = (struct top_k_entry){0};
	return lowest;
}

void top_k_add(struct top_k *top_k, unsigned int slot, struct top_k_key key,
	       const struct amount *amount, uint64_t note)
{
	uint64_t hash = hash_finish(hash_finish(key.value ^ top_k->seed) + key.kind);
	struct top_k_set *set = &top_k->sets[hash_set(hash, top_k->set_count)];
	size_t way = way_for(set, key);

	set->scores[way] += amount->packets;
	amount_add(&set->entries[way].slots[slot], amount);
	amount_add(&top_k->totals[slot], amount);
	if (note)
		set->entries[way].note = note;
}

void top_k_turn(struct top_k *top_k, unsigned int slot)
{
	top_k->totals[slot] = (struct amount){0};
	for (struct top_k_set *set = top_k->sets; set < top_k->sets + top_k->set_count; set++) {
		for (size_t way = 0; way < TOP_K_WAYS; way++) {
			struct amount *slots = set->entries[way].slots;

			slots[slot] = (struct amount){0};
			set->scores[way] = sum_of(slots, ~0u).samples ? set->scores[way] / 2 : 0;
		}
	}
}

top_k_row_list top_k_rows(const struct top_k *top_k, unsigned int slots)
{
	double least = sum_of(top_k->totals, slots).packets / (top_k->set_count * TOP_K_WAYS);
	top_k_row_list rows = {0};

	for (struct top_k_set *set = top_k->sets; set < top_k->sets + top_k->set_count; set++) {
		for (size_t way = 0; way < TOP_K_WAYS; way++) {
			struct amount sum = sum_of(set->entries[way].slots, slots);

			if (sum.packets > least &&
			    (sum.samples >= LEAST_SAMPLES || sum.samples == sum.packets))
				*vector_add(&rows) =
					(struct top_k_row){{set->values[way], set->kinds[way]},
							   sum,
							   set->entries[way].note};
		}
	}
	return rows;
}
