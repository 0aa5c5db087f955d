/* Refuses a change that would newly shut out the operator, the host's own network, or everyone. */
#pragma once

#include "daemon/state.h"

/* The loaded list that `list` stands for, or NULL if its contents are lost. May be slow. */
typedef const struct list *list_source(void *context, const struct list *list);

struct guard {
	const struct state *before;
	const struct state *after;
	uint64_t now_ns;
	const struct prefix *peer;  /* the caller's SSH client, or NULL */
	prefix_list subnets_before; /* of the interfaces that each state limits */
	prefix_list subnets_after;
	list_source *contents;
	void *context;
};

/* Needs no kernel. */
int guard_check(const struct guard *guard, struct error *err);

/* The subnets of the policy's interfaces, but for link-local IPv6. The caller frees `items`. */
prefix_list guard_subnets(const struct policy *policy);
