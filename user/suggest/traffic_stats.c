#include "suggest/traffic_stats.h"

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

static struct source_set *set_of(const struct traffic_stats *stats, uint64_t key)
{
	return &stats->sets[hash_set(key, stats->set_count)];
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

/* The first set does not count against the budget, so that every class has one. */
static size_t charge_for(uint32_t set_count)
{
	return set_count > 1 ? (set_count - 1) * sizeof(struct source_set) : 0;
}

/* Splits each set in two. */
static bool grow(struct traffic_stats *stats, size_t *spare_bytes)
{
	uint32_t count = 2 * stats->set_count;
	size_t more_bytes = charge_for(count) - charge_for(stats->set_count);
	struct source_set *sets;

	if (count > MOST_SETS || more_bytes > *spare_bytes)
		return false;
	sets = memory_zeroed(count, sizeof(*sets));
	for (uint32_t i = 0; i < count; i++) {
		sets[i] = stats->sets[i / 2];
		for (int way = 0; way < WAYS; way++)
			if (hash_set(sets[i].keys[way], count) != i)
				sets[i].matters_until_ns[way] = 0;
	}
	free(stats->sets);
	stats->sets = sets;
	stats->set_count = count;
	*spare_bytes -= more_bytes;
	return true;
}

void traffic_stats_add_source(struct traffic_stats *stats, const struct packet *pkt,
			      uint64_t now_ns, size_t *spare_bytes)
{
	uint64_t key = source_key(&pkt->tuple);
	struct source_set *set;
	bool displaces;
	int way;

	if (!stats->sets) {
		stats->sets = memory_zeroed(1, sizeof(*stats->sets));
		stats->set_count = 1;
	}
	do {
		set = set_of(stats, key);
		way = way_of(set, key);
		displaces = set->keys[way] != key && set->matters_until_ns[way] > now_ns;
	} while (displaces && grow(stats, spare_bytes));
	stats->crowded |= displaces;

	if (set->keys[way] != key || !set->matters_until_ns[way]) {
		if (set->matters_until_ns[way])
			levels_cover(&set->departed, &set->streams[way].levels, now_ns);
		set->keys[way] = key;
		set->streams[way] = (struct stream){.levels = set->departed};
	}
	envelope_add(&stats->each_source, &set->streams[way], now_ns, pkt->segments);
	set->matters_until_ns[way] =
		envelope_matters_until(&stats->each_source, &set->streams[way]);
	stats->packets += pkt->segments;
}

void traffic_stats_add_total(struct traffic_stats *stats, const struct packet *pkt, uint64_t now_ns)
{
	envelope_add(&stats->total, &stats->all_sources, now_ns, pkt->segments);
	if (pkt->tuple.tcp_flags & TH_SYN)
		envelope_add(&stats->syns, &stats->all_syns, now_ns, pkt->segments);
}

void traffic_stats_clear(struct traffic_stats *stats, size_t *spare_bytes)
{
	*spare_bytes += charge_for(stats->set_count);
	free(stats->sets);
	*stats = (struct traffic_stats){0};
}
