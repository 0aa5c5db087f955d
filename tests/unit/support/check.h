/* cmocka, and what the unit tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "policy/policy.h"

#define AUTO_POLICY CLEANUP(policy_free) struct policy

#define SECOND_NS 1000000000ULL
#define DAY_NS	  (86400 * SECOND_NS)

/* Input that must be refused, and a part of the message. */
struct refusal {
	const char *input;
	const char *message;
};

/* Fails unless `result` is an error that has the message and no control character. */
void assert_refused(const struct refusal *refusal, int result, const struct error *err);

/* Fails with the error's text unless `result` is 0. */
void assert_accepted(const char *input, int result, const struct error *err);

/* Parses text that must be valid. The caller frees the policy. */
struct policy policy_of(const char *text);

/* The same for a policy of one rule, named "r", with these keys in flow style. */
struct policy policy_of_rule(const char *keys);

/* Compares field by field, so that it does not depend on the writer. */
void assert_same_policy(const struct policy *a, const struct policy *b);

/* The text is named p.yaml, and must leave the policy empty. */
void assert_policy_refused(const char *text, const char *message);

/* Each input holds the keys of a rule, in flow style. */
void assert_rules_refused(const struct refusal *cases, size_t count);

/* Its YAML and its JSON must both parse to the same policy. */
void assert_reads_back(const struct policy *policy);

/* Parses text that must be valid. */
struct prefix prefix_of(const char *text);

/* A number below `bound`, from a sequence that only `*seed` decides. */
uint64_t random_below(uint64_t *seed, uint64_t bound);

#define random_item(seed, array) ((array)[random_below(seed, ARRAY_SIZE(array))])
