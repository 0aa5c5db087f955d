/* The records in the ring from the packet path to the controller. */
#pragma once

#include "weir/packet.h"

#define EVENT_RING_BYTES (1u << 20)

enum event_kind {
	EVENT_LIMITED, /* a sample: at most one a second for each rule */
	EVENT_BANNED,
};

struct event_record {
	struct endpoints ends;
	__u64 until_ns;
	__u32 rule; /* rule_config.identity */
	__u8 kind;
	__u8 packet_flags;
	__u8 ban_length;
	__u8 reserved;
};
