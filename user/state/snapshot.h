/* A policy, and which contents of its list files go with it. Needs no kernel, file or clock. */
#pragma once

#include "policy/lists/list.h"
#include "policy/policy.h"

struct plan_excerpt {
	size_t start;
	size_t size;
};

/* States share one, by plan_hold() and plan_release(). */
struct plan {
	unsigned int references;
	struct policy policy;
	list_set lists; /* never loaded; a digest of 0 is a list that has not been read */
	char *text;	/* the policy as JSON */
	struct plan_excerpt *overrides; /* where the text has those of each rule */
};

/*
 * Takes the policy. `origin` is the plan that it is an edit of, or NULL. Lists with the same paths
 * as there have the same contents.
 */
int plan_make(struct policy *policy, const struct plan *origin, struct plan **result,
	      struct error *err);

/* Gives each of the plan's lists the digest of the one in `known` that has the same paths. */
void plan_identify_lists(struct plan *plan, const list_set *known);

/* These take NULL too. */
struct plan *plan_hold(struct plan *plan);
void plan_release(struct plan **held);
bool plan_same_policy(const struct plan *a, const struct plan *b);
bool plan_same(const struct plan *a, const struct plan *b);
