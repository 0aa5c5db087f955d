/* Measures traffic for `weir suggest`, in one pass and in bounded memory. */
#pragma once

#include "base/ssh.h"
#include "datapath/offline.h"
#include "suggest/flood.h"
#include "suggest/sketch.h"
#include "suggest/traffic_stats.h"

#define SURVEY_SERVICES 32 /* services that are followed at once */

/* A TCP or UDP port, or ICMP of both families. */
struct service {
	uint8_t proto; /* 0 if the slot is unused */
	uint16_t port;
	uint64_t unseen; /* its packets from before it had this slot */
	struct traffic_stats stats;
};

struct survey {
	const prefix_list *hosts;
	uint64_t start_ns;
	uint64_t duration_ns;

	/* Frames. Each is also one of the next six. */
	uint64_t packets;
	uint64_t not_ip;
	uint64_t malformed;
	uint64_t outbound;
	uint64_t replies;
	uint64_t established; /* of downloads whose start is not in the capture */
	uint64_t counted;

	uint64_t to_host;
	uint64_t strays; /* counted, though they look like answers */

	struct traffic_stats everything; /* its total leaves out SSH */
	struct service services[SURVEY_SERVICES];
	struct flood_signs signs;
	struct distinct flows;		     /* that the host has sent in, as client or server */
	__u64 client_ports[PORT_COUNT / 64]; /* from which it opened UDP flows */

	uint64_t *service_packets; /* of every service that there could be */

	size_t spare_bytes;
};

/* `hosts` must outlive the survey. */
struct survey *survey_new(const prefix_list *hosts);

/* Time must not step back. */
void survey_add(struct survey *survey, const struct parsed_frame *headers, uint64_t time_ns);

/* Takes a pointer to NULL too. Fits CLEANUP(). */
void survey_free(struct survey **survey);
