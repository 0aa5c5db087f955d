/*
 * Overrides that end: those of `set --source --for`.
 *
 * They are kept apart from the lasting policy, and laid over a copy of it. So when one ends, the
 * prefix has again whatever lies below: an earlier timed override, a lasting one, or none.
 */
#pragma once

#include "policy/edit.h"

#define TIMED_OVERRIDES_MAX 10000 /* of all rules together */

struct timed_override {
	struct override override;
	char rule[RULE_NAME_MAX + 1];
	uint64_t until_ns;
};

/*
 * Sorted by rule, prefix and end. A new override drops those of its prefix that it outlasts, so the
 * first of each prefix is the newest, and is the one in force.
 */
typedef VECTOR(struct timed_override) timed_override_list;

/* A view into `list`: those of a rule or, unless `prefix` is NULL, of one of its prefixes. */
timed_override_list timed_overrides_of(const timed_override_list *list, const char *rule,
				       const struct prefix *prefix);

/* Whether the item at `index` is in force, and not covered by a newer one. */
bool timed_override_is_top(const timed_override_list *list, size_t index);

/* When the prefix's timed override in force ends, or 0 if it has none. */
uint64_t timed_override_end(const timed_override_list *list, const char *rule,
			    const struct prefix *prefix);

/* The earliest end, or FOREVER_NS. */
uint64_t timed_overrides_next_end(const timed_override_list *list);

/* A copy without those that have ended by `now_ns`. */
timed_override_list timed_overrides_copy(const timed_override_list *list, uint64_t now_ns);
void timed_overrides_free(timed_override_list *list);
bool timed_overrides_same(const timed_override_list *a, const timed_override_list *b);

/* Puts `others`, which may be NULL, in the place of what timed_overrides_of() finds. */
void timed_overrides_replace(timed_override_list *list, const char *rule,
			     const struct prefix *prefix, const timed_override_list *others);

/*
 * Adds the override that `edit` describes. With `inherits`, it starts from the keys of the prefix's
 * override in `lasting`. After an error the list is as it was.
 */
int timed_overrides_add(timed_override_list *list, const struct policy *lasting,
			const struct edit *edit, bool inherits, uint64_t until_ns,
			struct error *err);

/*
 * Lays them over the overrides of `policy`. Those whose rule is gone leave the list. So do those
 * that no longer fit their rule, and then the result is an error that says why; the policy and the
 * list are good to use even so.
 */
int timed_overrides_lay(timed_override_list *list, struct policy *policy, struct error *err);
