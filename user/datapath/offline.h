/*
 * The packet path's own parser and connection tracker, compiled for user space. They give the same
 * answers as in a replay, and need no privilege. A process has one tracker.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "policy/prefix.h"
#include "weir/packet.h"

struct parsed_frame {
	enum parsed kind;
	bool has_addresses; /* a malformed frame may have them too */
	struct prefix source;
	struct prefix destination;
	struct packet packet; /* whole only for PARSED_IP */
};

/*
 * Of an Ethernet frame of `length` bytes, of which `captured` were kept. The rest reads as 0. An
 * aggregate counts as the segments that it stands for on a link with this MTU.
 */
struct parsed_frame offline_parse(const uint8_t *frame, size_t captured, size_t length,
				  uint32_t mtu);

/* Learns from a packet that leaves. Returns whether it is of a flow that this end has opened. */
bool offline_send(const struct packet *pkt, uint64_t now_ns);

/*
 * Gives a packet that comes in its exemptions and, if it is a later fragment, its ports. Returns
 * whether it is of a connection that this end has accepted.
 */
bool offline_receive(struct packet *pkt, uint64_t now_ns);
