/* A policy, and which contents of its list files go with it. Needs no kernel, file or clock. */
#pragma once

#include "policy/lists/list.h"
#include "policy/policy.h"

/* States share one, by snapshot_hold() and snapshot_release(). */
struct snapshot {
	unsigned int references;
	struct policy policy;
	list_set lists; /* never loaded; a digest of 0 is a list that has not been read */
	json_t *json;	/* the policy, without the overrides of its rules */
};

/*
 * Takes the policy. `origin` is the snapshot that it is an edit of, or NULL. Lists with the same
 * paths as there have the same contents.
 */
int snapshot_make(struct policy *policy, const struct snapshot *origin, struct snapshot **result,
		  struct error *err);

/* Gives each of the snapshot's lists the digest of the one in `known` that has the same paths. */
void snapshot_identify_lists(struct snapshot *snapshot, const list_set *known);

/* These take NULL too. */
struct snapshot *snapshot_hold(struct snapshot *snapshot);
void snapshot_release(struct snapshot **held);
bool snapshot_same_policy(const struct snapshot *a, const struct snapshot *b);
bool snapshot_same(const struct snapshot *a, const struct snapshot *b);
