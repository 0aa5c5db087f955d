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
static __always_inline int method_take(struct core *core, const struct rule_config *rule,
				       const struct limit *limit, __u64 *level,
				       struct charge *charge)
{
	if (level_is_locked(rule, core->turn.seen))
		return OUTCOME_RACED;
	if (HAS(FEATURE_WINDOWS) && rule->method == METHOD_WINDOW)
		return window_take(core, rule, limit, level, charge);
	if (HAS(FEATURE_LOGS) && rule->method == METHOD_LOG)
		return log_take(core, rule, limit, level, charge);
	if (HAS(FEATURE_WARM_UP) && rule->method == METHOD_WARMING)
		return warming_take(core, rule, limit, level, charge);
	if (HAS(FEATURE_PACING) && rule->method == METHOD_LEAKY)
		return leaky_take(core, rule, limit, level, charge);
	if (HAS(FEATURE_CONNECTIONS) && rule->method == METHOD_CONNECTIONS)
		return connections_take(core, rule, limit, level, charge);
	return OUTCOME_REFUSED;
}

/* The level of a key whose first packets have cost `cost`. */
GLOBAL __u64 method_first_level(const struct rule_config *rule, const struct limit *limit,
				__u64 meter, __u64 cost)
{
	struct request req = {.limit = limit, .cost = cost};

	if (!rule || !limit)
		return 0;
	if (HAS(FEATURE_WINDOWS) && rule->method == METHOD_WINDOW)
		return window_level(rule, meter, cost) | WINDOW_FRESH;
	if (HAS(FEATURE_LOGS) && rule->method == METHOD_LOG)
		return log_level(meter, cost >> LEDGER_SHIFT);
	if (HAS(FEATURE_WARM_UP) && rule->method == METHOD_WARMING)
		return warming_level(&req, meter + warmth_floor(limit, cost, 0), 0,
				     warmth_step(rule, limit));
	if (HAS(FEATURE_CONNECTIONS) && rule->method == METHOD_CONNECTIONS)
		return connections_level(rule, meter, 0);
	return meter + cost;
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
					 __u64 level, __u64 meter, __u64 turn)
{
	if (HAS(FEATURE_WARM_UP) && rule->method == METHOD_WARMING) {
		struct limit wider = {.horizon = limit->horizon + WARM * warmth_step(rule, limit)};

		return bucket_rank(
			&wider,
			level + ((warmth_of(level) * warmth_step(rule, limit)) & ~LEVEL_FLAGS),
			meter, turn);
	}
	return bucket_rank(limit, level, meter, turn);
}
