/* Turns the matches and inline lists of a policy into look-up tables. Needs no kernel. */
#pragma once

#include "datapath/compile/range_tree.h"
#include "policy/policy.h"

/*
 * Fills the matching part of `config`. The policy's rules
 * must have their labels there already. Trees go into `range_map`.
 */
int classify(const struct policy *policy, struct config *config, struct range_map *range_map,
	     struct error *err);

/* Only says whether classify() would succeed. */
int classify_check(const struct policy *policy, struct error *err);
