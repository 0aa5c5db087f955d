/* The packets that programs are timed on, between this host and a remote one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SERVER_PORT 9999
#define CLIENT_PORT 40000

enum packet_kind {
	KIND_UDP,
	KIND_SYN,
	KIND_TCP_DATA,
};

/* All zeroes is UDP over IPv4, in to this host's server. */
struct shape {
	enum packet_kind kind;
	bool ipv6;
	bool outbound;
	bool host_is_client;
};

struct test_frame {
	uint8_t bytes[128];
	uint32_t size;
	uint32_t remote_offset; /* of the last four bytes of its IPv4 address, or IPv6 /64 */
};

struct test_frame frame_make(struct shape shape);
