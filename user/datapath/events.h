/* What the packet path tells the controller. Events wait in the kernel while there is none. */
#pragma once

#include "datapath/datapath.h"

struct packet_event {
	enum event_kind kind;
	const char *rule;
	struct prefix remote; /* the source, or for EVENT_BANNED what was banned */
	enum rule_direction direction;
	uint8_t proto;
	bool has_ports;
	uint16_t port;
	uint64_t until_ns; /* of a ban, on the boot clock */
};

typedef void event_handler(void *context, const struct packet_event *event);

/* Readable when events wait. The datapath owns it. */
int events_fd(const struct datapath *datapath);

/* Hands over a bounded number. Returns how many bans were not reported since the last call. */
uint64_t events_read(struct datapath *datapath, event_handler *handler, void *context);
