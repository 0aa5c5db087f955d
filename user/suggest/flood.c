#include "suggest/flood.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/clock.h"
#include "suggest/traffic_stats.h"

#define LEAST_FLOOD_PPS	 500
#define MOST_PERCENT	 70
#define UNANSWERED_RATIO 50
#define SURGE_RATIO	 20

void flood_add(struct flood_signs *signs, const struct packet *pkt, uint64_t now_ns, bool stray)
{
	signs->packets++;
	signs->syns += (pkt->flags & PACKET_SYN) != 0;
	signs->strays += stray && !pkt->tuple.tcp_flags;
	distinct_add(&signs->sources, source_key(&pkt->tuple));

	if (now_ns / NS_PER_SECOND != signs->second && signs->in_second) {
		signs->seconds[63 - __builtin_clzll(signs->in_second)]++;
		signs->in_second = 0;
	}
	signs->second = now_ns / NS_PER_SECOND;
	signs->in_second++;
	signs->busiest_second = MAX(signs->busiest_second, signs->in_second);
}

/*
 * An upper bound on the packets of the median second, among those with any. 0 if under 3 had any.
 */
static uint64_t usual_second(const struct flood_signs *signs)
{
	uint64_t all = 0, below = 0;

	for (int i = 0; i < FLOOD_MAGNITUDES; i++)
		all += signs->seconds[i];
	for (int i = 0; all >= 3 && i < FLOOD_MAGNITUDES; i++) {
		below += signs->seconds[i];
		if (2 * below >= all)
			return 2ull << i;
	}
	return 0;
}

static uint64_t percent_of(const struct flood_signs *signs, uint64_t count)
{
	return MIN(100 * count / signs->packets, 100);
}

char *flood_sign(const struct flood_signs *signs, uint64_t outbound_packets)
{
	uint64_t sources = distinct_count(&signs->sources), usual = usual_second(signs);

	if (signs->busiest_second < LEAST_FLOOD_PPS)
		return NULL;
	if (percent_of(signs, signs->syns) >= MOST_PERCENT)
		return memory_format("%" PRIu64 "%% of the inbound packets are TCP SYNs",
				     percent_of(signs, signs->syns));
	if (percent_of(signs, sources) >= MOST_PERCENT)
		return memory_format("%" PRIu64 " packets come from about %" PRIu64
				     " sources, as when addresses are forged",
				     signs->packets, MIN(sources, signs->packets));
	if (percent_of(signs, signs->strays) >= MOST_PERCENT)
		return memory_format("%" PRIu64
				     "%% of the inbound packets are UDP answers that the "
				     "host was not seen to ask for",
				     percent_of(signs, signs->strays));
	if (usual && signs->busiest_second >= SURGE_RATIO * usual)
		return memory_format("one second has %" PRIu64
				     " packets, where the usual one has under %" PRIu64,
				     signs->busiest_second, usual);
	if (signs->busiest_second >= 2ull * LEAST_FLOOD_PPS &&
	    signs->packets >= UNANSWERED_RATIO * outbound_packets)
		return memory_format("up to %" PRIu64 " packets a second go unanswered: %" PRIu64
				     " came in and %" PRIu64 " left",
				     signs->busiest_second, signs->packets, outbound_packets);
	return NULL;
}
