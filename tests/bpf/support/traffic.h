/* Seeded generators of real traffic and of floods, as frames. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MADE_FRAME_BYTES 128

struct made_frame {
	uint8_t bytes[MADE_FRAME_BYTES]; /* its start; the rest is zeroes */
	size_t length;
};

/* One host's clients. Its seed decides which services they use most, and from where. */
struct clients {
	uint64_t seed;
	uint64_t random;
	unsigned int ipv6_percent;
};

struct made_frame real_packet(struct clients *clients);

enum flood_kind {
	FLOOD_BARE_SYN,
	FLOOD_RANDOM_SYN, /* with any window and TTL */
	FLOOD_LINUX_SYN,  /* with a real system's options */
	FLOOD_ACK,
	FLOOD_REFLECTED_TCP,
	FLOOD_REFLECTED_UDP, /* from up to three ports, with ICMP errors */
	FLOOD_FRAGMENTS,
	FLOOD_JUNK_AT_SERVICE,
	FLOOD_DNS_QUERIES,
	FLOOD_PING,
	FLOOD_ANY_PROTOCOL,
	FLOOD_BOTNET, /* copies real packets, from a few networks */
	FLOOD_SWEEP,  /* counts through its source addresses and ports */
	FLOOD_KINDS,
	FLOOD_COPY = FLOOD_KINDS, /* copies real packets in every field */
};

extern const char *const flood_names[FLOOD_KINDS + 1];

/* Its seed decides what stays the same in all its packets. */
struct flood {
	enum flood_kind kind;
	uint64_t seed;
	uint64_t random;
	bool is_ipv6;
	uint32_t sent;
};

struct made_frame flood_packet(struct flood *flood, const struct clients *clients);
