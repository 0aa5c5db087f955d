/* What a policy ties to interfaces by their names: rules and deny files. */
#pragma once

#include "policy/keys/keys.h"

/* policy.deny_files, and policy.interface_deny_files from the items that are mappings. */
extern const struct value_type value_deny_files;

void interface_lists_unshare(struct policy *policy);

/* `changed`, which may be NULL, stands in for the policy's rule of the same name. */
int check_named_interfaces(const struct policy *policy, const struct rule *changed,
			   struct error *err);

/* Adds the deny files that `from` ties to interfaces. */
int interface_lists_merge(struct policy *policy, const struct policy *from, struct error *err);
