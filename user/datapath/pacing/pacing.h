/*
 * The queues in which paced packets wait for their departure times: an fq as an interface's root
 * qdisc, and one on its ifb device. They are known by handle and name; nothing is stored.
 */
#pragma once

#include "datapath/attach/hooks.h"
#include "datapath/pacing/qdisc.h"

/* Makes or enlarges what the interfaces need for a policy that is not yet in force. */
int pacing_add(struct hooks *hooks, const interface_list *interfaces,
	       const struct attach_spec *spec, struct error *err);

/*
 * Makes, repairs, resizes and removes queues to fit the policy in force. A failure is logged, and
 * kept in the attachment.
 */
void pacing_follow(struct hooks *hooks, const struct attach_spec *spec);

/* Removes what weir made for the interface of one of its hooks. */
void pacing_remove(struct hook hook);

/* The queue of one direction, weir's or not. False if nothing there can pace. */
bool pacing_queue(const qdisc_list *qdiscs, uint32_t ifindex, enum direction direction,
		  struct qdisc *queue);
