/*
 * `include`: drop-in files that add rules and lists to a policy.
 *
 * They are merged while the policy is read, and the result has no `include`. So what is stored,
 * compared and shown never depends on a drop-in, and a changed drop-in is a changed policy.
 */
#pragma once

#include "policy/policy.h"

#define INCLUDE_MAX_FILES 1024

/*
 * Merges the files of policy->includes. `path` is the main file, and `line` that of its `include`.
 * An error names the file that it is in. The policy is then fit only for policy_free().
 */
int policy_merge_includes(struct policy *policy, const char *path, unsigned int line,
			  struct error *err);
