/* Which rules can have `action: challenge`, and the value of `challenge-rate`. */
#pragma once

#include "policy/keys/keys.h"

int challenge_check(const struct rule *rule, struct error *err);

extern const struct value_type value_challenge_rate; /* struct rate */

/* Whole answers a second. */
uint32_t challenge_rate_of(const struct policy *policy);
