#include "daemon/incidents/evidence.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/json.h"
#include "daemon/telemetry/traffic.h"
#include "policy/values/values.h"

#define SOURCE_ENTRIES 512
#define OTHER_ENTRIES  32
#define ONLY_SLOT      0 /* an episode is one span of time, so its tables use one time slot */

enum table {
	SOURCES,
	ADDRESSES,
	SUBNETS,
	PROTOCOLS,
	PORTS,
	TABLE_COUNT
};

struct evidence {
	struct top_k tables[TABLE_COUNT];
	double packets; /* that the samples stand for */
	json_t *signatures;
	uint64_t frames_seen;
	struct sample_record frames[EVIDENCE_FRAMES]; /* oldest first */
};

struct evidence *evidence_open(void)
{
	struct evidence *evidence = memory_zeroed(1, sizeof(*evidence));

	for (enum table table = 0; table < TABLE_COUNT; table++)
		evidence->tables[table] =
			top_k_make(table == SOURCES ? SOURCE_ENTRIES : OTHER_ENTRIES, arc4random());
	evidence->signatures = json_array();
	return evidence;
}

void evidence_close(struct evidence *evidence)
{
	if (!evidence)
		return;
	for (enum table table = 0; table < TABLE_COUNT; table++)
		top_k_free(&evidence->tables[table]);
	json_decref(evidence->signatures);
	free(evidence);
}

/* Reservoir sampling: each frame of the episode is as likely to be kept as any other. */
static void keep_frame(struct evidence *evidence, const struct sample_record *sample)
{
	struct sample_record *frames = evidence->frames;
	uint64_t index = evidence->frames_seen++;

	if (index >= EVIDENCE_FRAMES) {
		index = arc4random_uniform((uint32_t)MIN(evidence->frames_seen, UINT32_MAX));
		if (index >= EVIDENCE_FRAMES)
			return;
		memmove(&frames[index], &frames[index + 1],
			(EVIDENCE_FRAMES - 1 - index) * sizeof(*frames));
		index = EVIDENCE_FRAMES - 1;
	}
	/* The record in the ring ends with its last captured byte. */
	memcpy(&frames[index], sample,
	       offsetof(struct sample_record, frame) + MIN(sample->captured, SAMPLE_FRAME_BYTES));
}

static uint8_t subnet_length(uint32_t family)
{
	return family == FAMILY_IPV4 ? 24 : 64;
}

void evidence_add(struct evidence *evidence, const struct sample_record *sample)
{
	const struct tuple *tuple = &sample->event.tuple;
	const struct address *to = &tuple->destination;
	struct amount amount = {.packets = (double)sample->weight * MAX(sample->segments, 1),
				.samples = 1};
	/*
	 * An address is too long for a key, so its key mixes both halves, and its note has the
	 * lower. Without the hash, 2001:db8:0:1::2 and 2001:db8:0:2::1 would be one target.
	 */
	const struct top_k_key keys[TABLE_COUNT] = {
		[SOURCES] = traffic_source_key(tuple),
		[ADDRESSES] = {to->high ^ hash_finish(to->low), tuple->family},
		[SUBNETS] = {to->high & prefix_mask(subnet_length(tuple->family)).high,
			     tuple->family},
		[PROTOCOLS] = {0, tuple->proto},
		[PORTS] = {tuple->port, tuple->proto},
	};

	evidence->packets += amount.packets;
	for (enum table table = 0; table < TABLE_COUNT; table++)
		if (table != PORTS || sample->event.packet_flags & PACKET_HAS_PORTS)
			top_k_add(&evidence->tables[table], ONLY_SLOT, keys[table], &amount,
				  table == ADDRESSES ? to->low : 0);
	if (sample->captured)
		keep_frame(evidence, sample);
}

static bool has_signature(const struct evidence *evidence, const char *words)
{
	const json_t *signature;
	size_t i;

	json_array_foreach(evidence->signatures, i, signature)
		if (!strcmp(text_at(signature, "words"), words))
			return true;
	return false;
}

void evidence_add_signatures(struct evidence *evidence, const json_t *signatures)
{
	json_t *signature;
	size_t i;

	json_array_foreach(signatures, i, signature)
		if (json_array_size(evidence->signatures) < EVIDENCE_SIGNATURES &&
		    !has_signature(evidence, text_at(signature, "words")))
			json_array_append(evidence->signatures, signature);
}

static int heaviest_first(const void *a, const void *b)
{
	const struct top_k_row *left = a, *right = b;

	return (left->amount.packets < right->amount.packets) -
	       (left->amount.packets > right->amount.packets);
}

static top_k_row_list ranked(const struct evidence *evidence, enum table table)
{
	top_k_row_list rows = top_k_rows(&evidence->tables[table], 1u << ONLY_SLOT);

	if (rows.count)
		qsort(rows.items, rows.count, sizeof(*rows.items), heaviest_first);
	return rows;
}

/* Finds the key that most of the packets have, if there is one. */
static bool find_majority(const struct evidence *evidence, enum table table, struct top_k_row *row)
{
	top_k_row_list rows = ranked(evidence, table);
	bool found = rows.count && 2 * rows.items[0].amount.packets > evidence->packets;

	if (found)
		*row = rows.items[0];
	free(rows.items);
	return found;
}

static json_t *target_address(const struct evidence *evidence)
{
	struct top_k_row row;
	struct prefix prefix;

	if (find_majority(evidence, ADDRESSES, &row))
		prefix = (struct prefix){{row.key.value ^ hash_finish(row.note), row.note},
					 row.key.kind,
					 family_bits(row.key.kind)};
	else if (find_majority(evidence, SUBNETS, &row))
		prefix = (struct prefix){
			{row.key.value, 0}, row.key.kind, subnet_length(row.key.kind)};
	else
		return json_null();
	return json_string(prefix_format(&prefix).text);
}

static json_t *target_json(const struct evidence *evidence)
{
	struct top_k_row row;
	AUTO_FREE char *proto =
		find_majority(evidence, PROTOCOLS, &row) ? proto_name(row.key.kind) : NULL;
	json_t *port = find_majority(evidence, PORTS, &row)
			       ? json_integer((json_int_t)row.key.value)
			       : json_null();

	return json_pack("{so ss? so}", "address", target_address(evidence), "proto", proto, "port",
			 port);
}

static json_t *sources_json(const struct evidence *evidence, uint64_t limited)
{
	top_k_row_list rows = ranked(evidence, SOURCES);
	json_t *sources = json_array();

	for (size_t i = 0; i < MIN(rows.count, EVIDENCE_SOURCES); i++) {
		struct prefix source = traffic_source_prefix(rows.items[i].key);
		double share = rows.items[i].amount.packets / evidence->packets;

		json_array_append_new(
			sources, json_pack("{ss sI sf}", "source", prefix_format(&source).text,
					   "packets", (json_int_t)llround(share * (double)limited),
					   "share", round(1e4 * share) / 1e4));
	}
	free(rows.items);
	return sources;
}

json_t *evidence_report(const struct evidence *evidence, uint64_t limited, uint64_t utc_offset_ns)
{
	json_t *frames = json_array();
	uint64_t time_us = 0;

	for (size_t i = 0; i < MIN(evidence->frames_seen, EVIDENCE_FRAMES); i++) {
		json_t *frame = sample_frame_json(&evidence->frames[i]);

		/* Samples of several CPUs come slightly out of order, and a capture's must not. */
		time_us = MAX(time_us, (evidence->frames[i].now_ns + utc_offset_ns) / 1000);
		json_object_set_new(frame, "time", json_real((double)time_us / 1e6));
		json_array_append_new(frames, frame);
	}
	return json_pack("{so so so sI so}", "target", target_json(evidence), "sources",
			 sources_json(evidence, limited), "signatures",
			 json_deep_copy(evidence->signatures), "samples",
			 (json_int_t)json_array_size(frames), "frames", frames);
}
