/* What each algorithm asks of a rule's other keys. */
#pragma once

#include "policy/policy.h"

/* How a limit of connections is held. */
struct rate rate_of_connections(uint64_t limit);

/* These take the rule's own rate or an override's. The first is NULL if a burst has an effect. */
const char *algorithm_burst_pointless(const struct rule *rule, const struct rate *rate);
int algorithm_check_rate(const struct rule *rule, const struct rate *rate, struct error *err);

int algorithm_check_quota(const struct rule *rule, struct error *err);
int algorithm_check_proto(const struct rule *rule, struct error *err);
int algorithm_check_exempt(const struct rule *rule, struct error *err);
int algorithm_check_scope(const struct rule *rule, struct error *err);

/* The rule's overrides must be settled. */
int algorithm_check_memory(const struct rule *rule, struct error *err);

/* Whether a burst is in the unit of a rate, which is the rule's own or an override's. */
int rate_check_burst(const struct rate *rate, enum rate_unit burst_unit, struct error *err);
