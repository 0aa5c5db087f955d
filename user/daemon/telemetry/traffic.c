#include "daemon/telemetry/traffic.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "policy/values/values.h"

#define SLOT_NS NS_PER_SECOND

static const struct {
	const char *name;
	const char *key;
	uint32_t places;
	size_t most_rows;
} rankings[RANK_COUNT] = {
	[RANK_SOURCES] = {"sources", "source", 4096, 200},
	[RANK_PROTOCOLS] = {"protocols", "syn", 256, 10},
	[RANK_PORTS] = {"ports", "port", 512, 10},
	[RANK_SOURCE_PORTS] = {"source_ports", "source_port", 512, 10},
	[RANK_LENGTHS] = {"lengths", "length", 512, 10},
};

struct traffic *traffic_open(uint64_t now_ns, uint64_t seed)
{
	struct traffic *traffic = memory_zeroed(1, sizeof(*traffic));

	for (enum ranking ranking = 0; ranking < RANK_COUNT; ranking++)
		traffic->top[ranking] = top_k_make(rankings[ranking].places, seed);
	traffic->now_ns = traffic->slots[0].start_ns = now_ns;
	return traffic;
}

void traffic_close(struct traffic *traffic)
{
	for (enum ranking ranking = 0; traffic && ranking < RANK_COUNT; ranking++)
		top_k_free(&traffic->top[ranking]);
	free(traffic);
}

/*
 * The kind of a source is its family. Behind NAT64 or on the link each address is a source, whose
 * kind is the first 32 bits; the next 32 are zero there.
 */
struct top_k_key traffic_source_key(const struct tuple *tuple)
{
	const struct address *source = &tuple->source;

	if (address_grouping(tuple->family, source) == GROUPING_SHARED_IPV6 && source->high &&
	    !(uint32_t)source->high)
		return (struct top_k_key){source->low, (uint32_t)(source->high >> 32)};
	return (struct top_k_key){source->high, tuple->family};
}

struct prefix traffic_source_prefix(struct top_k_key key)
{
	if (key.kind >= FAMILY_COUNT)
		return (struct prefix){{(uint64_t)key.kind << 32, key.value}, FAMILY_IPV6, 128};
	return (struct prefix){{key.value, 0}, key.kind, key.kind == FAMILY_IPV4 ? 32 : 64};
}

json_t *sample_frame_json(const struct sample_record *sample)
{
	size_t size = MIN(sample->captured, SAMPLE_FRAME_BYTES);
	char hex[2 * SAMPLE_FRAME_BYTES];

	for (size_t i = 0; i < 2 * size; i++)
		hex[i] = "0123456789abcdef"[sample->frame[i / 2] >> (i % 2 ? 0 : 4) & 0xf];
	return json_pack("{ss% sI sb}", "hex", hex, 2 * size, "length",
			 (json_int_t)sample->frame_length, "raw_ip", sample->raw_ip);
}

void traffic_add(struct traffic *traffic, const struct sample_record *sample)
{
	const struct tuple *tuple = &sample->event.tuple;
	uint32_t segments = MAX(sample->segments, 1);
	bool limited = sample->dropped || sample->event.rule;
	double packets = (double)sample->weight * segments;
	struct amount amount = {packets, limited ? packets : 0,
				(double)sample->weight * sample->bytes, 1,
				sample->event.packet_flags & PACKET_SYN ? packets : 0};
	uint64_t cause = limited ? (uint64_t)sample->other << 32 | sample->event.rule : 0;
	const struct top_k_key keys[RANK_COUNT] = {
		[RANK_SOURCES] = traffic_source_key(tuple),
		[RANK_PROTOCOLS] = {!!(sample->event.packet_flags & PACKET_SYN), tuple->proto},
		[RANK_PORTS] = {tuple->port, tuple->proto},
		[RANK_SOURCE_PORTS] = {tuple->source_port, tuple->proto},
		[RANK_LENGTHS] = {sample->bytes / segments, tuple->proto},
	};

	if (sample->direction != INBOUND)
		return;
	amount_add(&traffic->slots[traffic->slot].all, &amount);
	for (enum ranking ranking = 0; sample_is_ip(sample) && ranking < RANK_COUNT; ranking++)
		if (sample->event.packet_flags & PACKET_HAS_PORTS ||
		    (ranking != RANK_PORTS && ranking != RANK_SOURCE_PORTS))
			top_k_add(&traffic->top[ranking], traffic->slot, keys[ranking], &amount,
				  cause);
}

void traffic_turn(struct traffic *traffic)
{
	unsigned int slot = traffic->slot = (traffic->slot + 1) % TOP_K_SLOTS;

	memset(&traffic->slots[slot], 0, sizeof(traffic->slots[slot]));
	traffic->slots[slot].start_ns = traffic->now_ns;
	for (enum ranking ranking = 0; ranking < RANK_COUNT; ranking++)
		top_k_turn(&traffic->top[ranking], slot);
}

void traffic_advance(struct traffic *traffic, uint64_t now_ns, double kept)
{
	traffic->slots[traffic->slot].seconds +=
		kept * (double)(now_ns - traffic->now_ns) / NS_PER_SECOND;
	traffic->now_ns = now_ns;
	if (now_ns - traffic->slots[traffic->slot].start_ns >= SLOT_NS)
		traffic_turn(traffic);
}

/* The slots that a query covers. */
struct span {
	unsigned int slots;
	double seconds;
	struct amount all;
};

static double per_second(double count, const struct span *span)
{
	return span->seconds > 0 ? round(100 * count / span->seconds) / 100 : 0;
}

static json_t *rates_json(const struct amount *amount, const struct span *span)
{
	double share = span->all.packets ? amount->packets / span->all.packets : 0;

	return json_pack("{sf sf sf sf sf sf}", "pps", per_second(amount->packets, span),
			 "passed_pps", per_second(amount->packets - amount->limited, span),
			 "limited_pps", per_second(amount->limited, span), "bps",
			 per_second(8 * amount->bytes, span), "syn_pps",
			 per_second(amount->syns, span), "share", round(1e4 * share) / 1e4);
}

static double measure_of(const struct amount *amount, const char *sort)
{
	if (!strcmp(sort, "passed_pps"))
		return amount->packets - amount->limited;
	if (!strcmp(sort, "limited_pps"))
		return amount->limited;
	if (!strcmp(sort, "syn_pps"))
		return amount->syns;
	return strcmp(sort, "bps") ? amount->packets : amount->bytes;
}

static int heaviest_first(const void *a, const void *b, void *sort)
{
	const struct top_k_row *left = a, *right = b;
	double lead = measure_of(&left->amount, sort) - measure_of(&right->amount, sort);

	if (!lead)
		lead = left->amount.packets - right->amount.packets;
	if (lead)
		return lead > 0 ? -1 : 1;
	return (left->key.value > right->key.value) - (left->key.value < right->key.value);
}

static json_t *key_json(enum ranking ranking, const struct top_k_row *row,
			const struct traffic_query *query)
{
	const char *name = rankings[ranking].key;
	AUTO_FREE char *proto = NULL;

	if (ranking == RANK_SOURCES) {
		struct prefix source = traffic_source_prefix(row->key);

		return json_pack("{ss ss?}", name, prefix_format(&source).text, "cause",
				 row->amount.limited
					 ? query->name_cause(query->context, (uint32_t)row->note,
							     (uint8_t)(row->note >> 32))
					 : NULL);
	}
	proto = proto_name(row->key.kind);
	return json_pack("{ss so}", "proto", proto, name,
			 ranking == RANK_PROTOCOLS ? json_boolean(row->key.value)
						   : json_integer((json_int_t)row->key.value));
}

static json_t *ranking_json(const struct traffic *traffic, enum ranking ranking,
			    const struct traffic_query *query, const struct span *span)
{
	top_k_row_list rows = top_k_rows(&traffic->top[ranking], span->slots);
	const char *sort = ranking == RANK_SOURCES ? query->sort : "pps";
	json_t *array = json_array();

	if (rows.count)
		qsort_r(rows.items, rows.count, sizeof(*rows.items), heaviest_first, (void *)sort);
	for (size_t i = 0; i < MIN(rows.count, rankings[ranking].most_rows); i++) {
		json_t *row = key_json(ranking, &rows.items[i], query);

		json_object_update_new(row, rates_json(&rows.items[i].amount, span));
		json_array_append_new(array, row);
	}
	free(rows.items);
	return array;
}

json_t *traffic_report(const struct traffic *traffic, const struct traffic_query *query)
{
	struct span span = {0};
	json_t *report;

	for (unsigned int slot = 0; slot < TOP_K_SLOTS; slot++) {
		if (traffic->slots[slot].start_ns < query->since_ns)
			continue;
		span.slots |= 1u << slot;
		span.seconds += traffic->slots[slot].seconds;
		amount_add(&span.all, &traffic->slots[slot].all);
	}
	report = json_pack("{sf so}", "sampled_seconds", round(1e3 * span.seconds) / 1e3, "total",
			   rates_json(&span.all, &span));
	for (enum ranking ranking = 0; ranking < RANK_COUNT; ranking++)
		json_object_set_new(report, rankings[ranking].name,
				    ranking_json(traffic, ranking, query, &span));
	return report;
}
