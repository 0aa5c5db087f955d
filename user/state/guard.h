/* Refuses a change that would newly shut out the operator, the host's own network, or everyone. */
#pragma once

#include "state/ban_list.h"
#include "state/ssh_session.h"
#include "state/state.h"

/* The loaded list that `list` stands for, or NULL if its contents are lost. May be slow. */
typedef const struct list *list_source(void *context, const struct list *list);

/* An interface that has deny files of its own, with the devices that are stacked on it. */
struct guard_link {
	const char *name; /* the policy's */
	prefix_list subnets;
	bool has_peer; /* the route to the peer goes through it, or is not known */
};

typedef VECTOR(struct guard_link) guard_link_list;

struct guard {
	const struct state *before;
	const struct state *after;
	const struct ban_list *bans; /* before the change; the states have only some */
	uint64_t now_ns;
	const struct prefix *peer;	   /* the caller's SSH client, or NULL */
	const struct ssh_session *session; /* that of the peer */
	/* Those named in rules that the peer's packets come through. */
	string_list peer_interfaces;
	prefix_list subnets_before; /* of the interfaces that each state limits */
	prefix_list subnets_after;
	guard_link_list links; /* of the state after */
	list_source *contents;
	void *context;
};

/* -EPERM, with advice in `err`, if the change would shut someone out. Needs no kernel. */
int guard_check(const struct guard *guard, struct error *err);
