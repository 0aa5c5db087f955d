/* One rule: reading it, and checking that its keys make sense together. */
#pragma once

#include "policy/policy.h"
#include "policy/yaml/document.h"

/* Stands in rule.per for the word "total" while a rule is being read, and never afterwards. */
#define PER_TOTAL_WRITTEN (1U << 31)

/*
 * Sets the keys of `mapping` in a rule that is all zeroes or was read before. Defaults then follow,
 * and the whole is checked. After an error the rule is fit only for rule_free().
 */
int rule_read(struct rule *rule, const struct node *mapping, struct fault *fault);

/* Takes overrides that were stored apart from their rule, and checks the whole again. */
int rule_attach_overrides(struct rule *rule, struct override_list *overrides, struct fault *fault);

/* Appends a rule. After an error the last one is fit only for rule_free(). */
int policy_read_rule(struct policy *policy, const struct node *mapping, struct fault *fault);

/* "1000/s, burst 100". The caller frees it. */
char *rule_describe_rate(const struct rule *rule, const struct rate *rate, uint64_t burst);

/* The same for one of the rule's overrides, with its group; or "unlimited". */
char *override_describe(const struct rule *rule, const struct override *override);

struct rule rule_copy(const struct rule *rule);
void rule_free(struct rule *rule);

/* Refuses a fleet rule if the policy names no Redis. */
int policy_check_scope(const struct policy *policy, const struct rule *rule, struct error *err);
