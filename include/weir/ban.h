/* The hash map of earned bans. When it is full, the ban that has been tried least lately goes. */
#pragma once

#include "weir/address.h"

#define MAX_EARNED_BANS 65536

struct ban_key {
	struct address address;
	__u32 rule; /* rule_config.identity */
	__u16 family;
	__u16 length;
};

struct ban {
	__u64 until_ns;
};
