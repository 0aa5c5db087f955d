/*
 * Changes a policy as `add`, `set` and `unset` do, and says how two policies differ.
 *
 * `arguments` are KEY=VALUE; an empty VALUE puts the key back to its default. Relative paths in
 * them start at `folder`. After an error the policy is as it was.
 */
#pragma once

#include "policy/policy.h"

enum edit_kind {
	EDIT_ADD,
	EDIT_SET,
	EDIT_UNSET,
};

struct edit {
	const char *rule;
	const string_list *arguments;
	const char *folder;
	const struct prefix *source; /* of an override; or NULL */
	bool if_there;		     /* an `unset` of what is missing does nothing */
};

/* As policy_find_rule(), with an error that suggests a name. */
struct rule *policy_need_rule(const struct policy *policy, const char *name, struct error *err);

/* Does nothing if the policy has this very rule already. */
int policy_add(struct policy *policy, const struct edit *edit, struct error *err);

/* With a source, makes or changes that override; its one argument may be the word "unlimited". */
int policy_set(struct policy *policy, const struct edit *edit, struct error *err);

/* Removes the rule or, with a source, that override. */
int policy_unset(struct policy *policy, const struct edit *edit, struct error *err);

/*
 * A line for each difference, with the old value and the new, such as
 * `rule ssh: rate 10/min -> 5/min`. Long lists of differences are summed up. None if they are
 * equal.
 */
string_list policy_diff(const struct policy *before, const struct policy *after);
