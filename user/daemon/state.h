/*
 * All that operators have asked for at one moment. Needs no kernel, file or clock.
 *
 * The controller keeps several states, to go back to. They share the halves that they have in
 * common, so a change copies and writes out only the half that it touches.
 */
#pragma once

#include "datapath/orders.h"

/* A policy, and which contents of its list files go with it. */
struct plan {
	unsigned int references;
	struct policy policy;
	list_set lists; /* never loaded; a digest of 0 is a list that has not been read */
	char *text;	/* the policy as JSON */
};

/* Bans, allows and pauses. Prefixes are in the order of prefix_compare(), none twice. */
struct measures {
	unsigned int references;
	struct orders orders; /* without lists */
	char *text;	      /* as it is stored; NULL until then */
};

/* All zeroes is no state. */
struct state {
	struct plan *plan;
	struct measures *measures;
};

/* Takes the policy. Its lists are those in `known` that have the same paths. */
int plan_make(struct policy *policy, const list_set *known, struct plan **result,
	      struct error *err);

/* Gives each of the plan's lists the digest of the one in `known` that has the same paths. */
void plan_identify_lists(struct plan *plan, const list_set *known);

struct plan *plan_hold(struct plan *plan);
void plan_release(struct plan **held);
bool plan_same_policy(const struct plan *a, const struct plan *b);

/* Each takes its second argument. A half that equals the one in place is dropped. */
void state_set_plan(struct state *state, struct plan *plan);
void state_set_orders(struct state *state, struct orders *orders);

/* No rules, and no measures. */
struct state state_empty(void);

void state_assign(struct state *to, const struct state *from);
void state_release(struct state *state);
bool state_same(const struct state *a, const struct state *b);

/* Gives up each half that equals the other state's, and shares that. */
void state_share(struct state *state, const struct state *other);

/* Drops the measures that have ended, and pauses of rules that are gone. */
void state_prune(struct state *state, uint64_t now_ns);

/* A line for each difference, with the old value and the new. */
string_list state_diff(const struct state *before, const struct state *after, uint64_t now_ns);

/* The entry for exactly this prefix, or NULL. */
struct timed_prefix *timed_find(const timed_prefix_list *list, const struct prefix *prefix);

/* Of the entries in force that hold all of `prefix`, the one that lasts longest; or NULL. */
const struct timed_prefix *timed_covering(const timed_prefix_list *list,
					  const struct prefix *prefix, uint64_t now_ns);

void timed_sort(timed_prefix_list *list);

/* "" is the pause of everything. NULL if there is none. */
struct pause *pause_find(const struct orders *orders, const char *rule);
void pause_set(struct orders *orders, const char *rule, uint64_t until_ns);

#define lines_add(lines, ...) (*vector_add(lines) = memory_format(__VA_ARGS__))
