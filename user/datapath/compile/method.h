/* Which method of weir/method.h serves a rule, and what that needs. Needs no kernel. */
#pragma once

#include "policy/policy.h"
#include "weir/config.h"

enum method method_of(const struct rule *rule);

/* A packet, byte or connection of the rule is 2^this tokens. */
unsigned int method_shift(const struct rule *rule);

uint32_t method_ledger_words(const struct rule *rule);

/* Fills in the fields of `target` that only methods read, and returns the features for them. */
uint64_t method_compile(const struct rule *rule, struct rule_config *target);
