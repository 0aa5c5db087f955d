/* The packets that programs are timed on, between this host and a remote one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "policy/policy.h"

#define HOST_IPV4   "198.18.0.1"
#define SERVER_PORT 9999
#define CLIENT_PORT 40000

enum packet_kind {
	KIND_UDP,
	KIND_SYN,
	KIND_TCP_DATA,
	KIND_PING,
};

/* All zeroes is UDP over IPv4, in to this host's server. */
struct shape {
	enum packet_kind kind;
	bool ipv6;
	bool outbound;
	bool host_is_client;
	bool has_options; /* a SYN has those that Linux sends */
	bool is_restored; /* the driver writes it anew each time, since weir makes an answer of it
			   */
	uint16_t port;	  /* these two stand in for the usual ones, unless 0 */
	uint16_t source_port;
	uint8_t payload[16];
};

struct test_frame {
	uint8_t bytes[128];
	uint32_t size;
	uint32_t remote_offset; /* of the last four bytes of its IPv4 address, or IPv6 /64 */
};

struct test_frame frame_make(struct shape shape);

/* The packets of a flood that this rule is there for. */
struct shape shape_for(const struct rule *rule);
bool shapes_equal(const struct shape *a, const struct shape *b);
