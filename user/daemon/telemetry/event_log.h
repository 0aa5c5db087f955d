/* Logs what the packet path reports: every automatic ban, and a sample of limited packets. */
#pragma once

#include "datapath/inspect/events.h"

/* The longer a rule goes on limiting, the further apart its samples are. */
struct sample_pace {
	char rule[RULE_NAME_MAX + 1];
	uint64_t due_ns;
	uint64_t gap_ns;
};

/* All zeroes is a new one; free `paces.items`. */
struct event_log {
	VECTOR(struct sample_pace) paces;
};

void event_log_write(struct event_log *record, const struct packet_event *event);
void event_log_missed_bans(uint64_t missed);
