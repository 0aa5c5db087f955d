/*
 * Which inbound packets answer the host's own. These are left out of the limits, so this must
 * claim no exemption that bpf/conntrack/learn.h and bpf/conntrack/tcp.h would not grant: in doubt,
 * it counts. Times are those of the capture.
 */
#pragma once

#include "suggest/headers.h"

#define FIRST_CLIENT_PORT 32768

enum standing {
	STANDING_UNASKED,
	STANDING_REPLY,
	STANDING_ESTABLISHED, /* of a download whose start is not in the capture */
};

enum ports_known {
	PORTS_SURE,
	PORTS_LIKELY, /* the kernel may have forgotten the first fragment */
	PORTS_LOST,   /* it may remember one that is forgotten here */
};

struct flows;

struct flows *flows_new(void); /* free() ends it */

/* For an inbound packet, before all else: a later fragment gets the ports of its first. */
enum ports_known flows_follow_fragment(struct flows *flows, struct packet *pkt, uint64_t now_ns);

void flows_outbound(struct flows *flows, const struct packet *pkt, uint64_t now_ns);
enum standing flows_inbound(struct flows *flows, const struct packet *pkt, uint64_t now_ns);

/* Whether the host opened UDP flows from it. A rule that named it would take their exemption. */
bool flows_opened_from(const struct flows *flows, uint16_t port);

/* About how many the host has sent in, as client or server. */
uint64_t flows_count(const struct flows *flows);
