/* Predicts what the packet path would do with the next packet of an address. It changes nothing. */
#pragma once

#include "datapath/inspect/usage.h"

/*
 * The packet to explain. `remote` is an inbound packet's source, or an outbound one's destination.
 */
struct question {
	struct prefix remote;
	unsigned int given; /* bits of enum question_part */
	struct prefix local;
	uint16_t port; /* these two as the packet has them, in either direction */
	uint16_t source_port;
	const struct interface_info *interface;
	uint8_t proto;
	uint16_t ttl;
	uint8_t tcp_flags;
	uint16_t tcp_window;
};

enum question_part {
	QUESTION_LOCAL = 1 << 0,
	QUESTION_PORT = 1 << 1,
	QUESTION_SOURCE_PORT = 1 << 2,
	QUESTION_INTERFACE = 1 << 3,
	QUESTION_PROTO = 1 << 4,
	QUESTION_TTL = 1 << 5,
	QUESTION_TCP_FLAGS = 1 << 6,
	QUESTION_TCP_WINDOW = 1 << 7,
};

enum outlook_state {
	OUTLOOK_OK,
	OUTLOOK_LIMITED,
	OUTLOOK_BANNED,
	OUTLOOK_CLOSED, /* a fleet rule that is cut off, by `on-outage` */
	OUTLOOK_OPEN,	/* likewise. This state and those below have no `reading` */
	OUTLOOK_UNLIMITED,
	OUTLOOK_KNOWN,
	OUTLOOK_UNTOLD, /* the question lacks parts of the key */
};

/* What one rule would do with the packet. */
struct rule_outlook {
	const char *excluded_by; /* the key that keeps the rule from matching; then all else is 0 */
	const char *file;	 /* of from-files or except-files, that has the address; or NULL */
	enum outlook_state state;
	unsigned int lacks; /* bits of enum question_part */
	const struct override *override;
	uint64_t paused_ns; /* what is left of its pause */
	struct key_usage reading;
};

struct file_hit {
	bool denies;
	const char *path;
	const string_list *interfaces; /* that the file is limited to, or NULL */
};

typedef VECTOR(struct file_hit) file_hit_list;

/* The strings and pointers in these results are good until the next change. */
int explain_rule(const struct datapath *datapath, const struct question *question, size_t position,
		 struct rule_outlook *outlook, struct error *err);

/* One file of each list that has the address, allow files first. The caller frees `items`. */
file_hit_list explain_files(const struct datapath *datapath, const struct question *question);

/* For how long the address stays known; 0 if it is not. */
uint64_t explain_known_ns(const struct datapath *datapath, const struct question *question);

/* An interface that weir is attached to, or a member of the bond of that name; or NULL. */
const struct interface_info *explain_interface(const struct datapath *datapath, const char *name);
