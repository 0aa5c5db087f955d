/* Which interfaces a policy's names and globs mean. Needs no kernel. */
#pragma once

#include "datapath/attach/netlink.h"
#include "policy/policy.h"

/* An interface that the policy names, and that weir is not on. */
struct skipped {
	char name[64];
	char reason[256];
	bool harmless; /* its packets are judged on another interface */
};

typedef VECTOR(struct skipped) skipped_list;

/* Adds to both lists. A device stacked on a chosen one is skipped, so that a packet counts once. */
void interfaces_choose(const string_list *patterns, const interface_list *present,
		       interface_list *chosen, skipped_list *skipped);

void skipped_add(skipped_list *skipped, const char *name, const char *reason, bool harmless);
