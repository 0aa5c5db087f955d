#include "datapath/inspect/events.h"

#include <errno.h>

#include <bpf/libbpf.h>

#include "base/clock.h"
#include "datapath/private.h"

/* An event is logged, which takes as long as several samples. */
#define SAMPLES_A_READ 8192
#define EVENT_COST     8

struct event_reading {
	const struct datapath *datapath;
	event_handler *on_event;
	sample_handler *on_sample;
	void *context;
	int left;
};

static void take_event(const struct event_reading *reading, const struct event_record *record)
{
	const struct tuple *tuple = &record->tuple;
	int position = datapath_rule_position(reading->datapath, record->rule);
	bool inbound = position < 0 ||
		       datapath_rule_at(reading->datapath, (size_t)position)->direction == INBOUND;
	struct packet_event event = {
		.kind = record->kind,
		.remote = {inbound ? tuple->source : tuple->destination, tuple->family,
			   tuple->family == FAMILY_IPV4 ? 32 : 128},
		.direction = inbound ? INBOUND : OUTBOUND,
		.proto = tuple->proto,
		.has_ports = record->packet_flags & PACKET_HAS_PORTS,
		.port = tuple->port,
		.until_ns = record->until_ns,
	};

	if (record->kind == EVENT_BANNED) {
		struct address mask = prefix_mask(record->ban_length);

		event.remote = (struct prefix){
			{tuple->source.high & mask.high, tuple->source.low & mask.low},
			tuple->family,
			record->ban_length};
	}
	if (position >= 0) {
		event.rule = datapath_rule_name(reading->datapath, (size_t)position);
		reading->on_event(reading->context, &event);
	}
}

static int take_record(void *context, void *data, size_t size)
{
	struct event_reading *reading = context;
	const struct event_record *record = data;

	(void)size;
	if (record->kind == EVENT_RULE_SAMPLE) {
		if (reading->datapath->on_rule_sample)
			reading->datapath->on_rule_sample(reading->datapath->rule_sample_context,
							  data);
		reading->left--;
	} else if (record->kind == EVENT_SAMPLE) {
		reading->on_sample(reading->context, data);
		reading->left--;
	} else if (reading->on_event) {
		take_event(reading, record);
		reading->left -= EVENT_COST;
	}
	return reading->left > 0 ? 0 : -EAGAIN;
}

int events_fd(const struct datapath *datapath)
{
	return datapath->maps.events_fd;
}

uint64_t events_read(struct datapath *datapath, event_handler *on_event, sample_handler *on_sample,
		     void *context)
{
	if (!datapath->event_reading)
		datapath->event_reading = memory_zeroed(1, sizeof(*datapath->event_reading));
	*datapath->event_reading =
		(struct event_reading){datapath, on_event, on_sample, context, SAMPLES_A_READ};
	if (!datapath->events)
		datapath->events = ring_buffer__new(events_fd(datapath), take_record,
						    datapath->event_reading, NULL);
	if (datapath->events)
		ring_buffer__consume(datapath->events);
	return __atomic_exchange_n(&datapath->maps.global->bans_unreported, 0, __ATOMIC_RELAXED);
}

void events_route_rule_samples(struct datapath *datapath, rule_sample_handler *handler,
			       void *context)
{
	datapath->on_rule_sample = handler;
	datapath->rule_sample_context = context;
}

void events_sample(struct datapath *datapath, uint64_t until_ns, uint32_t a_jiffy, bool frames)
{
	struct global_state *global = datapath->maps.global;

	global->samples_a_jiffy = a_jiffy;
	global->sample_frames = frames;
	__atomic_store_n(&global->watched_until_ns, until_ns, __ATOMIC_RELEASE);
}

double events_jiffy_seconds(void)
{
	return (double)jiffy_ns() / NS_PER_SECOND;
}

uint64_t events_samples_lost(struct datapath *datapath)
{
	return __atomic_exchange_n(&datapath->maps.global->samples_lost, 0, __ATOMIC_RELAXED);
}

const char *events_cause(const struct datapath *datapath, uint32_t rule, uint8_t other)
{
	int position;

	if (other == 1 + OTHER_DENIED)
		return "denied";
	if (other == 1 + OTHER_BANNED)
		return "banned";
	if (other == 1 + OTHER_MALFORMED)
		return "malformed";
	position = datapath_rule_position(datapath, rule);
	return position < 0 ? NULL : datapath_rule_name(datapath, (size_t)position);
}
