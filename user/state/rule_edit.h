/*
 * What `add`, `set` and `unset` make of a lasting policy and the timed overrides that go with it.
 */
#pragma once

#include "policy/timed_override.h"

struct change;

/*
 * A `set` with --for ends at `until_ns`; 0 means that it has ended already. `overwrites` is as in
 * policy/overwrite.h. After an error the policy and the list are as they were.
 */
int rule_edit(struct policy *lasting, timed_override_list *timed, const struct change *change,
	      bool overwrites, uint64_t until_ns, struct error *err);
