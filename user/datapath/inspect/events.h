/* What the packet path tells the controller. Events wait in the kernel while there is none. */
#pragma once

#include "datapath/datapath.h"

struct packet_event {
	enum event_kind kind;
	const char *rule;
	struct prefix remote; /* the source, or for EVENT_BANNED what was banned */
	enum direction direction;
	uint8_t proto;
	bool has_ports;
	uint16_t port;
	uint64_t until_ns; /* of a ban, on the boot clock */
};

typedef void event_handler(void *context, const struct packet_event *event);

/* The record is good until the handler returns. */
typedef void sample_handler(void *context, const struct sample_record *sample);

/* Readable when events wait; samples must be polled for. The datapath owns it. */
int events_fd(const struct datapath *datapath);

/*
 * Passes a bounded number of waiting records to the handlers. Returns how many bans the kernel
 * could not report since the last call. In a replay, both handlers may be NULL.
 */
uint64_t events_read(struct datapath *datapath, event_handler *on_event, sample_handler *on_sample,
		     void *context);

typedef void rule_sample_handler(void *context, const struct rule_sample *sample);

/* From now on, events_read() hands the samples of adaptive rules to this. */
void events_route_rule_samples(struct datapath *datapath, rule_sample_handler *handler,
			       void *context);

/* Has each CPU sample about that many packets in a jiffy, until a time on the boot clock. */
void events_sample(struct datapath *datapath, uint64_t until_ns, uint32_t a_jiffy, bool frames);
double events_jiffy_seconds(void);

/* How many samples found the ring full since the last call. */
uint64_t events_samples_lost(struct datapath *datapath);

/* What refused a sample: "denied", "banned", "malformed", or a rule's name; else NULL. */
const char *events_cause(const struct datapath *datapath, uint32_t rule, uint8_t other);
