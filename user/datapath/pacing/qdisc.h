/* The qdiscs of this network namespace, and the fq that weir makes the root of a device. */
#pragma once

#include "datapath/attach/netlink.h"

#define QDISC_OWN_HANDLE 0x77650000u /* "we"; tc shows 7765: */

struct fq_size {
	uint32_t packets;
	uint32_t flow_packets;
	uint32_t horizon_us; /* it drops a packet that is to wait longer */
};

struct qdisc {
	uint32_t ifindex;
	uint32_t handle; /* 0 if the kernel made it */
	uint32_t parent;
	char kind[16];
	struct fq_size size; /* of an fq */
	uint32_t waiting;
	uint32_t dropped;
};

typedef VECTOR(struct qdisc) qdisc_list;

int qdisc_list_all(qdisc_list *qdiscs, struct error *err);
void qdisc_list_free(qdisc_list *qdiscs);

/* If there is none, its kind is "". */
struct qdisc qdisc_at(const qdisc_list *qdiscs, uint32_t ifindex, uint32_t parent);

bool qdisc_is_own(const struct qdisc *qdisc);

/*
 * Adds or resizes weir's fq or, in place of an mq, its own mq with an fq for each transmit queue.
 * Without `force`, the kernel lets it replace only a default.
 */
int qdisc_put_own(const qdisc_list *qdiscs, const struct qdisc *root, struct fq_size size,
		  bool force, struct error *err);

/* The kernel puts its default back. Any other root stays. */
void qdisc_remove_own(uint32_t ifindex);
