/* The guards that need to know this host's interfaces, subnets and routes. */
#pragma once

#include "daemon/changes/list_cache.h"
#include "state/ban_list.h"
#include "state/ssh_session.h"
#include "state/state.h"

/* Finds what state/guard.h needs, and runs that. */
int host_guard_check(const struct state *before, const struct state *after,
		     const struct ban_list *bans, const struct ssh_session *session,
		     struct list_cache *lists, struct error *err);

/* Refuses new `interfaces` of which this host has none, since a typo would end all limits. */
int host_guard_interfaces(const string_list *before, const string_list *after, struct error *err);

/* The subnets of the policy's interfaces, but for link-local IPv6. The caller frees `items`. */
prefix_list guard_subnets(const struct policy *policy);
