/* What `action: challenge` keeps, for the packet path in bpf/challenge/ and for the controller. */
#pragma once

#include "weir/packet.h"

/* What was done with a packet that a challenge rule refused. */
enum challenge {
	CHALLENGE_NONE, /* it is only dropped */
	CHALLENGE_COOKIE,
	CHALLENGE_RETRANSMISSION,
	CHALLENGE_TRUNCATION,
};

/* Why this host takes no cookies at all. The controller finds out. */
enum cookie_obstacle {
	OBSTACLE_UNCHECKED,
	OBSTACLE_NONE,
	OBSTACLE_KERNEL,
	OBSTACLE_SYNCOOKIES_OFF,
	OBSTACLE_STRICT_CONNTRACK,
	OBSTACLE_FIREWALL_FLAGS,
	OBSTACLE_LEGACY_FIREWALL,
	OBSTACLE_COUNT,
};

enum service_kind {
	SERVICE_NONE,
	SERVICE_LOCAL,	   /* a socket of this network namespace has it, under this name */
	SERVICE_ELSEWHERE, /* forwarded, translated, or bound to a device */
};

/* A client whose cookie was valid, and whose connection is yet to be looked for. */
struct cookie_trial {
	struct address peer;
	__u64 flow_hash;
	__u64 since_ns; /* 0 if there is none */
	__u16 peer_port;
};

/* An address and port from which this host has been seen to answer. weir answers only as it did. */
struct seen_service {
	struct address address;
	__u16 port;
	__u8 family;
	__u8 kind;
	__u8 is_tagged; /* its answers leave with a VLAN tag */
	__u8 hides_tag; /* and the driver takes the tag off before XDP sees it */
	__u16 mss;
	__u16 window;
	__u16 counters; /* of the rule that last challenged for it */
	__u64 until_ns;
	__u64 challenged_ns;
	__u64 remembered_ns; /* when a SYN for it last got no cookie */
	__u64 failed_ns;     /* when a valid cookie last made no connection */
	struct cookie_trial trial;
} __attribute__((aligned(64)));

#define SERVICE_SLOTS	2048
#define SERVICE_LIFE_NS (600 * 1000000000ull)

/* After a valid cookie has made no connection, its service gives none for so long. */
#define COOKIE_REST_NS (30 * 1000000000ull)

/* A cookie holds in its own epoch and the next. Each epoch's secret is drawn two epochs before. */
#define COOKIE_EPOCH_SHIFT 35 /* 34 s */
#define COOKIE_SECRETS	   4

/* The memory of SYNs is as large as a table for this many keys: 12.6 MB. */
#define SYN_MEMORY_KEYS 524288
#define SYN_MEMORY_NS	(1ull << 35) /* 34 s */

/* The number of the helper that the loader turns into the kernel's bpf_sk_assign_tcp_reqsk(). */
#define ASSIGN_REQUEST_MARKER 0x7eeeeeee

#define OWN_ADDRESS_BITS 65536

INLINE __u32 own_address_bit(const struct address *address)
{
	return (__u32)((address->high * 0x9e3779b97f4a7c15 + address->low) * 0x9e3779b97f4a7c15 >>
		       48);
}

struct challenge_state {
	__u32 obstacle;
	__u8 offers_sack;
	__u8 offers_scaling;
	__u16 most_mss; /* the least that a firewall rule clamps it to */
	__u64 secrets[COOKIE_SECRETS][2];
	__u64 cookie_sent_ns; /* these two are up to a second behind */
	__u64 syn_remembered_ns;

	__u64 mptcp_ports[PORT_COUNT / 64];
	__u64 own_addresses[OWN_ADDRESS_BITS / 64];

	__u64 answers __attribute__((aligned(64)));	/* the word of challenge-rate */
	struct seen_service services[2][SERVICE_SLOTS]; /* TCP's, then UDP's */
};

INLINE bool service_is_live(const struct seen_service *service, __u64 now_ns)
{
	return service->kind && service->until_ns > now_ns;
}

INLINE bool service_is_resting(const struct seen_service *service, __u64 now_ns)
{
	return service->failed_ns && service->failed_ns + COOKIE_REST_NS > now_ns;
}

/* An answer is built here. An IPv4 header fills the second half of `ip`. */
#define ANSWER_BYTES 512

struct answer_buffer {
	__u32 ip[10];
	union {
		__u8 bytes[ANSWER_BYTES + 8];
		__u32 words[ANSWER_BYTES / 4];
	};
};

/* The options of a SYN or a SYN-ACK, as they are being read. */
struct syn_options {
	__u16 mss;  /* 0 for none */
	__u8 scale; /* NO_SCALE for none */
	__u8 sack;
	__u8 is_signed; /* by MD5 or TCP-AO */
	__u8 at;
};

#define NO_SCALE 15
