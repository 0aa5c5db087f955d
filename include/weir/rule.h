/* The values of rule keys that a policy and the packet path have in common. */
#pragma once

enum direction {
	INBOUND,
	OUTBOUND,
	DIRECTION_COUNT,
};

/* The parts of a packet that make a rule's key, as bits. With none, the rule counts the total. */
enum key_part {
	PER_SOURCE = 1 << 0,
	PER_DESTINATION = 1 << 1,
	PER_PORT = 1 << 2,
	PER_SOURCE_PORT = 1 << 3,
	PER_INTERFACE = 1 << 4,
};

#define PER_ADDRESSES (PER_SOURCE | PER_DESTINATION)

enum exemption {
	EXEMPT_REPLIES = 1 << 0,
	EXEMPT_ESTABLISHED = 1 << 1,
	EXEMPT_KNOWN = 1 << 2,
	EXEMPT_ONGOING = 1 << 3,
};

/* What a rule does with its excess. From ACTION_COUNT on, the packet goes on to the other rules. */
enum action {
	ACTION_DROP,
	ACTION_REJECT,
	ACTION_COUNT,
	ACTION_MARK,
	ACTION_CHALLENGE,
};

/* What a fleet rule does once its lease from Redis has expired. */
enum on_outage {
	OUTAGE_SHARE,
	OUTAGE_OPEN,
	OUTAGE_CLOSED,
};
