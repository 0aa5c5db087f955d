/* Which features of weir/features.h a policy needs. Needs no kernel. */
#pragma once

#include "policy/policy.h"
#include "weir/config.h"

/* `previous` is the config in force, or NULL. */
uint64_t features_of(const struct policy *policy, const struct config *previous, bool replay);

/* Whether all packets that the drop cache takes for equal match the rule alike. */
bool rule_is_cacheable(const struct rule *rule);
