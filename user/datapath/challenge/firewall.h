/*
 * A connection that a cookie opens reaches the firewall as an ACK, with no SYN before it. A rule
 * that goes by TCP flags could so refuse it, or miss it and let in whom it should refuse.
 */
#pragma once

#include "weir/challenge.h"

/* What was found when the firewall last changed. All zeroes is nothing yet. */
struct firewall_memory {
	__u32 generation;
	bool reads_flags;
	__u16 clamped_mss; /* the least that a rule sets, or 0 */
};

enum cookie_obstacle firewall_obstacle(struct firewall_memory *memory);
