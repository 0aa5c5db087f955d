/*
 * Edits that make a rule or an override what they say, whatever it was before. An `add` replaces a
 * rule of the same name, and an `unset` of what is not there is no error. The fleet's changes are
 * like this, since hosts may get them twice, or miss the ones before.
 */
#pragma once

#include "policy/edit.h"
#include "policy/keys/keys.h"

/* After an error the policy is as it was. */
int policy_overwrite(struct policy *policy, enum edit_kind kind, const struct edit *edit,
		     struct error *err);

/* The rule key that KEY=VALUE sets, or NULL. */
const struct key *argument_key(const char *argument);
bool arguments_have(const string_list *arguments, const struct key *key);
