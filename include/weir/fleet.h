/* What the packet path needs for fleet rules, and what it tells the controller of their keys. */
#pragma once

#include "weir/packet.h"

#define MAX_HEAVY_KEYS 8192
#define MAX_OWN_FLOWS  16

/* The key of the map of heavy keys. Its value is what the key has used, in packets or bytes. */
struct heavy_id {
	struct tuple tuple; /* only the parts that are the rule's key */
	__u32 rule;	    /* rule_config.identity */
	__u32 override;
};

/* One of the controller's own flows, to Redis, the webhook or a name server. */
struct own_flow {
	struct address remote;
	__u16 remote_port;
	__u16 local_port;
	__u32 proto;
	__u64 until_ns; /* all ones while it is open */
};
