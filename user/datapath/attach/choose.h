/* Which interfaces a policy's names and globs mean, so that each packet is judged once. */
#pragma once

#include "datapath/attach/netlink.h"
#include "policy/policy.h"

/* An interface that the policy names, and that weir is not on. */
struct skipped {
	char name[64];
	char reason[256];
};

typedef VECTOR(struct skipped) skipped_list;

struct choice {
	interface_list chosen;
	skipped_list skipped;
	string_list doubts; /* reasons to be degraded: missing ones, and any judged twice */
};

/* Picks the interfaces to attach to from those present. The caller calls choice_free(). */
struct choice interfaces_choose(const string_list *patterns, const interface_list *present);
void choice_free(struct choice *choice);

/*
 * Whether packets for `upper` may come through `name`: they are one, or `upper` is stacked on it.
 */
bool interface_comes_through(const interface_list *present, const char *upper, const char *name);

/* Whether it is a VF that speeds up a synthetic device, as in Azure's accelerated networking. */
bool interface_is_accelerator(const interface_list *present, const struct interface *interface);

void skipped_add(skipped_list *skipped, const char *name, const char *reason);
