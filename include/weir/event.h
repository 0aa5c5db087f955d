/* The records in the ring from the packet path to the controller. */
#pragma once

#include "weir/packet.h"

#define EVENT_RING_BYTES (1u << 20)

enum event_kind {
	EVENT_LIMITED, /* a sample: at most one a second for each rule */
	EVENT_BANNED,
	EVENT_SAMPLE,	   /* a struct sample_record, while somebody watches */
	EVENT_RULE_SAMPLE, /* a struct rule_sample */
};

struct event_record {
	struct tuple tuple;
	__u64 until_ns;
	__u32 rule; /* rule_config.identity */
	__u8 kind;
	__u8 packet_flags;
	__u8 ban_length;
	__u8 reserved;
};

#define SAMPLE_FRAME_BYTES 256

/* A packet picked at random. It is sent only as far as `captured` bytes of its frame. */
struct sample_record {
	struct event_record event; /* `rule` is one that refused it, or 0 */
	__u64 now_ns;
	__u32 weight; /* how many like it it stands for */
	__u32 bytes;
	__u32 segments;
	__u32 frame_length;
	__u16 captured;
	__u8 direction;
	__u8 dropped;
	__u8 other; /* 1 + the enum other_traffic that it counted as, or 0 */
	__u8 raw_ip;
	__u16 reserved;
	__u8 frame[SAMPLE_FRAME_BYTES];
};
