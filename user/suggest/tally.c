#include "suggest/tally.h"

#include <netinet/tcp.h>
#include <stdlib.h>

#include "suggest/sketch.h"

#define WAYS	  8
#define MOST_SETS 4096

struct source_set {
	uint64_t keys[WAYS];
	uint64_t matters_until_ns[WAYS]; /* 0 is an unused way */
	struct stream streams[WAYS];
	struct levels departed;
};

uint64_t source_key(const struct tuple *tuple)
{
	uint64_t key = hash_with(tuple->family, tuple->source.high);

	return address_grouping(tuple->family, &tuple->source) == GROUPING_SHARED_IPV6
		       ? hash_with(key, tuple->source.low)
		       : key;
}

static struct source_set *set_of(const struct tally *tally, uint64_t key)
{
	return &tally->sets[hash_set(key, tally->set_count)];
}

/* The key's own way, or else the one that matters least. */
static int way_of(const struct source_set *set, uint64_t key)
{
	int least = 0;

	for (int way = 0; way < WAYS; way++) {
		if (set->matters_until_ns[way] && set->keys[way] == key)
			return way;
		if (set->matters_until_ns[way] < set->matters_until_ns[least])
			least = way;
	}
	return least;
}

/* The first set is free of charge, so that no tally is left without one. */
static size_t charge_for(uint32_t set_count)
{
	return set_count > 1 ? (set_count - 1) * sizeof(struct source_set) : 0;
}

/* Splits each set in two. */
static bool grow(struct tally *tally, size_t *spare_bytes)
{
	uint32_t count = 2 * tally->set_count;
	size_t more_bytes = charge_for(count) - charge_for(tally->set_count);
	struct source_set *sets;

	if (count > MOST_SETS || more_bytes > *spare_bytes)
		return false;
	sets = memory_zeroed(count, sizeof(*sets));
	for (uint32_t i = 0; i < count; i++) {
		sets[i] = tally->sets[i / 2];
		for (int way = 0; way < WAYS; way++)
			if (hash_set(sets[i].keys[way], count) != i)
				sets[i].matters_until_ns[way] = 0;
	}
	free(tally->sets);
	tally->sets = sets;
	tally->set_count = count;
	*spare_bytes -= more_bytes;
	return true;
}

void tally_add_source(struct tally *tally, const struct packet *pkt, uint64_t now_ns,
		      size_t *spare_bytes)
{
	uint64_t key = source_key(&pkt->tuple);
	struct source_set *set;
	bool displaces;
	int way;

	if (!tally->sets) {
		tally->sets = memory_zeroed(1, sizeof(*tally->sets));
		tally->set_count = 1;
	}
	do {
		set = set_of(tally, key);
		way = way_of(set, key);
		displaces = set->keys[way] != key && set->matters_until_ns[way] > now_ns;
	} while (displaces && grow(tally, spare_bytes));
	tally->crowded |= displaces;

	if (set->keys[way] != key || !set->matters_until_ns[way]) {
		if (set->matters_until_ns[way])
			levels_cover(&set->departed, &set->streams[way].levels, now_ns);
		set->keys[way] = key;
		set->streams[way] = (struct stream){.levels = set->departed};
	}
	envelope_add(&tally->each_source, &set->streams[way], now_ns, pkt->segments);
	set->matters_until_ns[way] =
		envelope_matters_until(&tally->each_source, &set->streams[way]);
	tally->packets += pkt->segments;
}

void tally_add_total(struct tally *tally, const struct packet *pkt, uint64_t now_ns)
{
	envelope_add(&tally->total, &tally->all_sources, now_ns, pkt->segments);
	if (pkt->tuple.tcp_flags & TH_SYN)
		envelope_add(&tally->syns, &tally->all_syns, now_ns, pkt->segments);
}

void tally_clear(struct tally *tally, size_t *spare_bytes)
{
	*spare_bytes += charge_for(tally->set_count);
	free(tally->sets);
	*tally = (struct tally){0};
}
