/* What has come in during the last few seconds, by samples, for `top`. Needs no kernel or clock. */
#pragma once

#include <jansson.h>

#include "daemon/telemetry/top_k.h"
#include "policy/values/values.h"
#include "weir/state.h"

/* The key of a source has its family for a kind, and that of the others a protocol. */
enum ranking {
	RANK_SOURCES,
	RANK_PROTOCOLS, /* the value is whether it is a SYN */
	RANK_PORTS,
	RANK_SOURCE_PORTS,
	RANK_LENGTHS,
	RANK_COUNT,
};

struct traffic {
	struct top_k top[RANK_COUNT];
	struct {
		uint64_t start_ns;
		double seconds; /* for which samples were not lost */
		struct amount all;
	} slots[TOP_K_SLOTS];
	unsigned int slot;
	uint64_t now_ns;
};

/* Why a sample was refused, or NULL. The arguments are those of struct sample_record. */
typedef const char *cause_namer(const void *context, uint32_t rule, uint8_t other);

struct traffic_query {
	uint64_t since_ns;
	const char *sort; /* "pps", "passed_pps", "limited_pps", "bps" or "syn_pps" */
	cause_namer *name_cause;
	const void *context;
};

struct traffic *traffic_open(uint64_t now_ns, uint64_t seed);

/* Takes NULL too. */
void traffic_close(struct traffic *traffic);

void traffic_add(struct traffic *traffic, const struct sample_record *sample);

/* Call after the samples up to `now_ns`; `kept` is the part of them that was not lost. */
void traffic_advance(struct traffic *traffic, uint64_t now_ns, double kept);

/* Starts a slot, so that a query since now has nothing older in it. */
void traffic_turn(struct traffic *traffic);

/* {sampled_seconds, total, sources, protocols, ports, source_ports, lengths}; docs/json.md */
json_t *traffic_report(const struct traffic *traffic, const struct traffic_query *query);

/* A source as it is ranked: an IPv4 address, or mostly an IPv6 /64. */
struct top_k_key traffic_source_key(const struct tuple *tuple);
struct prefix traffic_source_prefix(struct top_k_key key);

/* {hex, length, raw_ip}, for dump_add(). */
json_t *sample_frame_json(const struct sample_record *sample);

/* Whether its addresses, ports and protocol mean anything. */
static inline bool sample_is_ip(const struct sample_record *sample)
{
	return sample->other != 1 + OTHER_MALFORMED && sample->other != 1 + OTHER_NOT_IP;
}
