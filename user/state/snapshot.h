/* A policy, and which contents of its list files go with it. Needs no kernel, file or clock. */
#pragma once

#include "policy/lists/list.h"
#include "policy/timed_override.h"

/* States share one, by snapshot_hold() and snapshot_release(). */
struct snapshot {
	unsigned int references;
	struct policy policy; /* as it is enforced, with the timed overrides */
	list_set lists;	      /* never loaded; a digest of 0 is a list that has not been read */
	json_t *json;	      /* the policy, without the overrides of its rules */
	timed_override_list timed;
	struct policy lasting; /* empty unless there are timed overrides; see snapshot_lasting() */
};

/* The policy without its timed overrides. This is the one to edit, store and show. */
static inline const struct policy *snapshot_lasting(const struct snapshot *snapshot)
{
	return snapshot->timed.count ? &snapshot->lasting : &snapshot->policy;
}

/*
 * Takes the policy. `origin` is the snapshot that it is an edit of, or NULL. Lists with the same
 * paths as there have the same contents.
 */
int snapshot_make(struct policy *policy, const struct snapshot *origin, struct snapshot **result,
		  struct error *err);

/*
 * Copies timed overrides into a snapshot that has just been made. An error means that some were
 * left out, as timed_overrides_lay() says; the snapshot is good even so.
 */
int snapshot_lay_timed(struct snapshot *snapshot, const timed_override_list *timed,
		       struct error *err);

/* The same lasting policy, with those of `timed` that fit it. The caller releases the result. */
struct snapshot *snapshot_with_timed(struct snapshot *snapshot, const timed_override_list *timed);

/* Whether both have the same rule of this name, timed overrides included, or neither has one. */
bool snapshot_same_rule(const struct snapshot *a, const struct snapshot *b, const char *name);

/* Gives each of the snapshot's lists the digest of the one in `known` that has the same paths. */
void snapshot_identify_lists(struct snapshot *snapshot, const list_set *known);

/* These take NULL too. snapshot_same_policy() compares only the lasting policies. */
struct snapshot *snapshot_hold(struct snapshot *snapshot);
void snapshot_release(struct snapshot **held);
bool snapshot_same_policy(const struct snapshot *a, const struct snapshot *b);
bool snapshot_same(const struct snapshot *a, const struct snapshot *b);
