/*
 * What `undo RULE` goes back to: each rule as it was before this host last changed it. Needs no
 * kernel, file or clock.
 *
 * A record stays when its change is taken back, in whatever way. There is nothing to undo while the
 * rule equals its record.
 */
#pragma once

#include "state/change.h"

/* Removed rules have records too. Beyond this many, the oldest goes. */
#define RULE_UNDO_MAX (2 * (size_t)POLICY_MAX_RULES)

/* Each snapshot has only this rule, or no rule if there was none of that name. */
struct rule_undo {
	char rule[RULE_NAME_MAX + 1];
	char next[RULE_NAME_MAX + 1]; /* the rule that came after it, or "" */
	uint64_t position;	      /* for when that one is gone too */
	struct snapshot *before;
	struct snapshot *fallback; /* without the changes that wait for `confirm`; or NULL */
};

/* Oldest first. */
typedef VECTOR(struct rule_undo) rule_undo_list;

rule_undo_list rule_undos_copy(const rule_undo_list *list);
void rule_undos_free(rule_undo_list *list);
bool rule_undos_same(const rule_undo_list *a, const rule_undo_list *b);

/*
 * Records each rule that differs between `before` and `after`. `fallback` is what `before` would
 * have gone back to without a `confirm`, or NULL.
 */
void rule_undos_note(rule_undo_list *list, const struct snapshot *before,
		     const struct snapshot *fallback, const struct snapshot *after);

/* Call when no change waits any more, so that `undo RULE` brings back none that was not kept. */
void rule_undos_settle(rule_undo_list *list, bool confirmed);

/* Makes a change from the fleet in its rule's record too, so that `undo RULE` keeps it. */
void rule_undos_follow(rule_undo_list *list, const struct change *change, uint64_t until_ns,
		       uint64_t now_ns);

/* Takes back the rule's last change in `now`, and in `fallback` unless that is NULL. */
int rule_undo(const rule_undo_list *list, const char *rule, struct state *now,
	      struct state *fallback, uint64_t now_ns, struct error *err);
