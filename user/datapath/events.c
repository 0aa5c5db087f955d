#include "datapath/events.h"

#include <errno.h>
#include <stdlib.h>

#include <bpf/libbpf.h>

#include "datapath/private.h"

#define EVENTS_A_READ 1024

struct event_reading {
	const struct datapath *datapath;
	event_handler *handler;
	void *context;
	int left;
};

static int take_record(void *context, void *data, size_t size)
{
	struct event_reading *reading = context;
	const struct event_record *record = data;
	const struct endpoints *ends = &record->ends;
	int position = datapath_rule_position(reading->datapath, record->rule);
	bool inbound = position < 0 ||
		       datapath_rule_at(reading->datapath, (size_t)position)->direction == INBOUND;
	struct packet_event event = {
		.kind = record->kind,
		.remote = {inbound ? ends->source : ends->destination, ends->family,
			   ends->family == FAMILY_IPV4 ? 32 : 128},
		.direction = inbound ? RULE_IN : RULE_OUT,
		.proto = ends->proto,
		.has_ports = record->packet_flags & PACKET_HAS_PORTS,
		.port = ends->port,
		.until_ns = record->until_ns,
	};

	(void)size;
	if (record->kind == EVENT_BANNED) {
		struct address mask = prefix_mask(record->ban_length);

		event.remote = (struct prefix){
			{ends->source.high & mask.high, ends->source.low & mask.low},
			ends->family,
			record->ban_length};
	}
	if (position >= 0) {
		event.rule = datapath_rule_name(reading->datapath, (size_t)position);
		reading->handler(reading->context, &event);
	}
	return --reading->left ? 0 : -EAGAIN;
}

int events_fd(const struct datapath *datapath)
{
	return datapath->maps.events_fd;
}

uint64_t events_read(struct datapath *datapath, event_handler *handler, void *context)
{
	if (!datapath->event_reading)
		datapath->event_reading = memory_zeroed(1, sizeof(*datapath->event_reading));
	*datapath->event_reading =
		(struct event_reading){datapath, handler, context, EVENTS_A_READ};
	if (!datapath->events)
		datapath->events = ring_buffer__new(events_fd(datapath), take_record,
						    datapath->event_reading, NULL);
	if (datapath->events)
		ring_buffer__consume(datapath->events);
	return __atomic_exchange_n(&datapath->maps.shared->bans_unreported, 0, __ATOMIC_RELAXED);
}
