/* The overrides of a rule: reading and writing them, and working out the limit of each. */
#pragma once

#include "policy/keys/keys.h"

/* The keys of an override, as bits of override.given. */
enum override_key {
	OVERRIDE_RATE,
	OVERRIDE_LIMIT,
	OVERRIDE_BURST,
	OVERRIDE_GROUP,
};

#define OVERRIDE_BIT(key) (1ULL << (key))

/* Both of these keys set override.rate. */
#define OVERRIDE_AMOUNT (OVERRIDE_BIT(OVERRIDE_RATE) | OVERRIDE_BIT(OVERRIDE_LIMIT))

/* rule.overrides */
extern const struct value_type value_overrides;

/* Sets what `value` gives: "unlimited", a rate, a limit, or keys. rule_read() must follow. */
int override_read(struct override *override, const struct node *value, struct fault *fault);

/* Fills in what each has from its group or the rule, whose keys are settled, and checks all. */
int overrides_settle(struct rule *rule, struct fault *fault);

/* What was given, as a policy file has it. The caller owns the reference. */
json_t *override_to_json(const struct override *override);

/* For qsort(): by prefix. */
int override_compare(const void *a, const void *b);

/* NULL if the rule has none for exactly this prefix. */
struct override *override_find(const struct rule *rule, const struct prefix *prefix);

/* Whether two settled overrides limit alike, however they were written. */
bool override_same_limit(const struct override *a, const struct override *b);

/* A group keeps its limit when the member that gave it leaves: another gives it from then on. */
void overrides_hand_over_group(struct override_list *overrides, const struct override *leaver);

/* Another reference to the same overrides. overrides_release() ends either. */
struct override_list overrides_share(const struct override_list *overrides);
void overrides_release(struct override_list *overrides);

/* Makes them the caller's alone, until the next overrides_settle(). */
void overrides_own(struct override_list *overrides);
