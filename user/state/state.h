/*
 * A state: all that operators have asked for at one moment. Needs no kernel, file or clock.
 *
 * It has two halves, a policy snapshot and the runtime entries. The controller keeps several
 * states, for `undo` and `confirm`. They share equal halves by reference, so a change copies and
 * stores only the half that it touches.
 */
#pragma once

#include "state/snapshot.h"
#include "state/timed.h"

#define TIMED_KINDS 2

/* Bans, allows and pauses. Prefixes are in the order of prefix_compare(), none twice. */
struct runtime {
	unsigned int references;
	struct runtime_entries entries;	      /* without lists */
	uint64_t stored_digests[TIMED_KINDS]; /* of its lists, once they have been stored */
};

/* The lists of prefixes in struct runtime_entries, for all that stores or compares them. */
struct timed_kind {
	const char *stored_name;
	const char *word; /* in the lines of state_diff() */
	size_t offset;
};

extern const struct timed_kind timed_kinds[TIMED_KINDS];

static inline timed_prefix_list *timed_list(const struct runtime_entries *entries, size_t kind)
{
	return (timed_prefix_list *)((char *)entries + timed_kinds[kind].offset);
}

/* All zeroes is no state. */
struct state {
	struct snapshot *snapshot;
	struct runtime *runtime;
};

/* Each takes ownership of its second argument, and frees it if it equals the half in place. */
void state_set_snapshot(struct state *state, struct snapshot *snapshot);
void state_set_entries(struct state *state, struct runtime_entries *entries);

/* No rules, and no runtime entries. */
struct state state_empty(void);

void state_assign(struct state *to, const struct state *from);
void state_release(struct state *state);
bool state_same(const struct state *a, const struct state *b);
bool state_same_but_for_bans(const struct state *a, const struct state *b);

/* Where a half of `state` equals that of `other`, shares the other's to save memory. */
void state_share(struct state *state, const struct state *other);

/* Drops the runtime entries that have ended, and pauses of rules that are gone. */
void state_prune(struct state *state, uint64_t now_ns);

/* Takes the lasting policy and the lists of `snapshot`. The state's timed overrides stay. */
void state_set_policy(struct state *state, struct snapshot *snapshot);

/* Drops the timed overrides that have ended. */
void state_end_overrides(struct state *state, uint64_t now_ns);

/* Of the prefixes in one change, so many get a line each. The rest are counted. */
#define MOST_PREFIX_LINES 100

/* "none", "for 10min" or "for ever". The caller frees it. */
char *describe_expiry(uint64_t until_ns, uint64_t now_ns);

/* Adds a line that counts those of `count` prefixes that got none, if there are any. */
void lines_add_rest(string_list *lines, size_t count);

/* A line for each difference, with the old value and the new. */
string_list state_diff(const struct state *before, const struct state *after, uint64_t now_ns);

/* "" is the pause of everything. NULL if there is none. */
struct pause *pause_find(const struct runtime_entries *entries, const char *rule);
void pause_set(struct runtime_entries *entries, const char *rule, uint64_t until_ns);
