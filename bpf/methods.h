/* The methods of weir/method.h other than the plain bucket: one row of each switch for each. */
#pragma once

#include "method_connections.h"
#include "method_leaky.h"
#include "method_log.h"
#include "method_warming.h"
#include "method_window.h"

static __always_inline bool rule_has_method(const struct rule_config *rule)
{
	return HAS(FEATURES_OF_METHODS) && rule->method != METHOD_BUCKET;
}

/* For the slot in core->turn. With no `charge`, only asks. */
static __always_inline int method_take(struct cpu_state *cpu, const struct rule_config *rule,
				       const struct limit *limit, __u64 *tat, struct charge *charge)
{
	if (level_is_locked(rule, cpu->turn.seen))
		return OUTCOME_RACED;
	if (HAS(FEATURE_WINDOWS) && rule->method == METHOD_WINDOW)
		return window_take(cpu, rule, limit, tat, charge);
	if (HAS(FEATURE_LOGS) && rule->method == METHOD_LOG)
		return log_take(cpu, rule, limit, tat, charge);
	if (HAS(FEATURE_WARM_UP) && rule->method == METHOD_WARMING)
		return warming_take(cpu, rule, limit, tat, charge);
	if (HAS(FEATURE_PACING) && rule->method == METHOD_LEAKY)
		return leaky_take(cpu, rule, limit, tat, charge);
	if (HAS(FEATURE_CONNECTIONS) && rule->method == METHOD_CONNECTIONS)
		return connections_take(cpu, rule, limit, tat, charge);
	return OUTCOME_REFUSED;
}

/* The level of a key whose first packets have cost `cost`. */
GLOBAL __u64 method_first_level(const struct rule_config *rule, const struct limit *limit,
				__u64 now_tokens, __u64 cost)
{
	struct request req = {.limit = limit, .cost = cost};

	if (!rule || !limit)
		return 0;
	if (HAS(FEATURE_WINDOWS) && rule->method == METHOD_WINDOW)
		return window_level(rule, now_tokens, cost) | WINDOW_FRESH;
	if (HAS(FEATURE_LOGS) && rule->method == METHOD_LOG)
		return log_level(now_tokens, cost >> COUNT_SHIFT);
	if (HAS(FEATURE_WARM_UP) && rule->method == METHOD_WARMING)
		return warming_level(&req, now_tokens + warmth_floor(limit, cost, 0), 0,
				     warmth_step(rule, limit));
	if (HAS(FEATURE_CONNECTIONS) && rule->method == METHOD_CONNECTIONS)
		return connections_level(rule, now_tokens, 0);
	return now_tokens + cost;
}

/* The debt of a key that has had all that it may. A queue's last packet comes after its burst. */
static __always_inline __u64 method_most_debt(const struct rule_config *rule,
					      const struct limit *limit)
{
	if (!HAS(FEATURE_PACING) || rule->method != METHOD_LEAKY)
		return limit->burst;
	return limit->burst + usual_cost(rule);
}

/* As bucket_rank(). A key that is still warm has something to lose, though it owes nothing. */
static __always_inline __u64 method_rank(const struct rule_config *rule, const struct limit *limit,
					 __u64 tat, __u64 now_tokens, __u64 turn)
{
	if (HAS(FEATURE_WARM_UP) && rule->method == METHOD_WARMING) {
		struct limit wider = {.max_debt =
					      limit->max_debt + WARM * warmth_step(rule, limit)};

		return bucket_rank(&wider,
				   tat + ((warmth_of(tat) * warmth_step(rule, limit)) & ~TAT_FLAGS),
				   now_tokens, turn);
	}
	return bucket_rank(limit, tat, now_tokens, turn);
}
