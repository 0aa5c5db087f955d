/* Reads a recorded frame's headers as bpf/lib/parser.h would in a replay. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "policy/prefix.h"
#include "weir/packet.h"

enum frame_kind {
	FRAME_IP,
	FRAME_NOT_IP,
	FRAME_MALFORMED, /* dropped under any policy */
};

struct headers {
	enum frame_kind kind;
	bool has_addresses; /* a malformed frame may have them too */
	struct prefix source;
	struct prefix destination;
	struct packet packet; /* whole only for FRAME_IP */
};

/* Of an Ethernet frame of `length` bytes, of which `captured` were kept. The rest reads as 0. */
struct headers headers_parse(const uint8_t *frame, size_t captured, size_t length);

/* Counts an aggregate as the segments that it stands for on a link with this MTU. */
void headers_count_segments(struct headers *headers, uint32_t mtu);

bool tuple_is_icmp(const struct tuple *tuple);
