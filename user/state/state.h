/*
 * All that operators have asked for at one moment. Needs no kernel, file or clock.
 *
 * The controller keeps several states, to go back to. They share the halves that they have in
 * common, so a change copies and writes out only the half that it touches.
 */
#pragma once

#include "datapath/runtime.h"
#include "state/snapshot.h"

/* Bans, allows and pauses. Prefixes are in the order of prefix_compare(), none twice. */
struct runtime {
	unsigned int references;
	struct runtime_entries entries; /* without lists */
	char *text;			/* as it is stored; NULL until then */
};

/* All zeroes is no state. */
struct state {
	struct snapshot *snapshot;
	struct runtime *runtime;
};

/* Each takes its second argument. A half that equals the one in place is dropped. */
void state_set_snapshot(struct state *state, struct snapshot *snapshot);
void state_set_entries(struct state *state, struct runtime_entries *entries);

/* No rules, and no runtime entries. */
struct state state_empty(void);

void state_assign(struct state *to, const struct state *from);
void state_release(struct state *state);
bool state_same(const struct state *a, const struct state *b);

/* Gives up each half that equals the other state's, and shares that. */
void state_share(struct state *state, const struct state *other);

/* Drops the runtime entries that have ended, and pauses of rules that are gone. */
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
struct pause *pause_find(const struct runtime_entries *entries, const char *rule);
void pause_set(struct runtime_entries *entries, const char *rule, uint64_t until_ns);

#define lines_add(lines, ...) (*vector_add(lines) = memory_format(__VA_ARGS__))
