/*
 * What follows from the rules' verdict: counters, strikes, refunds, and the effects on the packet.
 */
#pragma once

#include "action/effects.h"
#include "filter/drop_cache.h"
#include "filter/rules.h"

/* What a charge needs once no other rule can undo it. */
INLINE void account_charge(struct cpu_state *cpu, const struct config *config,
			   const struct check *check)
{
	const struct rule_config *rule = check_rule(config, check);

	if (HAS(FEATURE_HEAVY_KEYS) && rule->flags & RULE_REPORTS_HEAVY_KEYS)
		usage_add(cpu, config, rule, check->override);
	if (uses_second_allowance(cpu, rule))
		counters_at(cpu, rule->counters)->proven++;
	if (ALGORITHM_IS(CONNECTIONS, rule))
		connlimit_open(cpu, config, rule, check);
	if (ALGORITHM_IS(LEAKY_BUCKET, rule) && rule->action != ACTION_COUNT &&
	    !rule_is_paused(cpu, rule))
		effects_add_delay(&cpu->effects, check->delay_ns);
}

INLINE void account_limited(struct cpu_state *cpu, const struct rule_config *rule)
{
	count_packet(&counters_at(cpu, rule->counters)->limited, &cpu->packet);
	signatures_count_refusal(cpu, rule);
	event_limited(cpu, rule);
	cpu->sample.event.rule = rule->identity;
}

GLOBAL int account_excess(struct cpu_state *cpu, const struct rule_config *rule)
{
	if (!cpu || !rule)
		return 0;
	account_limited(cpu, rule);
	if (HAS(FEATURE_MARK) && rule->action == ACTION_MARK && !rule_is_paused(cpu, rule))
		effects_add_mark(&cpu->effects, rule);
	if (HAS(FEATURE_CHALLENGE) && rule->action == ACTION_CHALLENGE &&
	    !rule_is_paused(cpu, rule)) {
		cpu->effects.is_challenged = true;
		cpu->effects.challenger = rule->counters;
		time_touch(&global.challenging_ns[bounded(rule->counters, COUNTER_IDS)],
			   cpu->clock.now_ns);
	}
	cpu->packet.is_uncacheable = true;
	return 0;
}

/* Counts a packet in one rule. A dropped one is refunded, and counted only as excess. */
INLINE void account_check(struct cpu_state *cpu, const struct config *config,
			  const struct check *check, bool passes)
{
	struct rule_counters *counters = counters_at(cpu, check->counters);

	if (unlikely(check->state == CHECK_EXCESS))
		account_excess(cpu, check_rule(config, check));
	else if (passes)
		count_packet(&counters->passed, &cpu->packet);
	if (passes && check->state == CHECK_EXEMPT)
		count_packet(&counters->exempt, &cpu->packet);
	if (!passes && unlikely(check->state == CHECK_CHARGED))
		key_refund(check_rule(config, check), check);
	else if (HAS(FEATURE_HEAVY_KEYS | FEATURE_CONNECTIONS | FEATURE_PACING |
		     FEATURE_CHALLENGE) &&
		 check->state == CHECK_CHARGED)
		account_charge(cpu, config, check);
}

/* Accounts for one check past the first INLINE_RULES, and says whether more are left. */
GLOBAL int account_next_check(struct cpu_state *cpu, const struct config *config, bool passes)
{
	if (!cpu || !config)
		return false;
	account_check(cpu, config, check_at(cpu, cpu->evaluation.accounted++), passes);
	return cpu->evaluation.accounted < cpu->evaluation.count;
}

INLINE void account_checks(struct cpu_state *cpu, const struct config *config, bool passes)
{
	for (__u32 i = 0; i < INLINE_RULES; i++) {
		account_check(cpu, config, &cpu->checks[i], passes);
		if (!HAS(FEATURE_SEVERAL_RULES) || i + 1 >= READ_ONCE(cpu->evaluation.count))
			return;
	}
	cpu->evaluation.accounted = INLINE_RULES;
	REPEAT_FOR_RULES(account_next_check(cpu, config, passes));
}

GLOBAL int refund_next_check(struct cpu_state *cpu, const struct config *config)
{
	const struct check *check;

	if (!cpu || !config)
		return false;
	check = check_at(cpu, cpu->evaluation.accounted++);
	if (check->state == CHECK_CHARGED)
		key_refund(check_rule(config, check), check);
	return cpu->evaluation.accounted < cpu->evaluation.count;
}

/* For a packet that the rules have admitted, and that must come again all the same. */
GLOBAL int refund_checks(struct cpu_state *cpu, const struct config *config)
{
	if (!cpu)
		return 0;
	cpu->evaluation.accounted = 0;
	REPEAT_FOR_RULES(refund_next_check(cpu, config));
	return 0;
}

/* Whether the next packet would be refused too, while the cached clock stands. */
INLINE bool refusal_lasts(const struct cpu_state *cpu, const struct rule_config *rule,
			  const struct check *check)
{
	return clock_is_shared(&cpu->clock) ||
	       (clock_is_busy(&cpu->clock) &&
		check_limit(rule, check)->flags & LIMIT_REFUSES_ON_CACHED_CLOCK);
}

/*
 * Applies the rules of cpu->evaluation.unasked. With `asks_only` it only drops: VERDICT_UNDECIDED
 * then means that the packet would pass or be answered, and that nothing has been charged or
 * counted.
 */
INLINE enum verdict rules_apply(struct frame frame, struct cpu_state *cpu,
				const struct config *config, bool asks_only)
{
	const struct rule_config *rule;
	const struct check *check;

	if (rules_evaluate(cpu, config, asks_only) == VERDICT_PASS) {
		if (asks_only)
			return VERDICT_UNDECIDED;
		account_checks(cpu, config, true);
		return VERDICT_PASS;
	}
	check = check_at(cpu, READ_ONCE(cpu->evaluation.at));
	rule = check_rule(config, check);
	/* A banned client that believes itself connected would go on sending, and renew its ban. */
	if (HAS(FEATURE_REJECT) && rule->action == ACTION_REJECT &&
	    (check->state == CHECK_REFUSED || cpu->packet.handshake) && rejection_has_room(cpu)) {
		if (asks_only)
			return VERDICT_UNDECIDED;
		cpu->effects.rejected = cpu->packet.is_uncacheable = true;
	}
	if (HAS(FEATURE_SEVERAL_RULES) && cpu->evaluation.count > 1)
		account_checks(cpu, config, false);
	account_limited(cpu, rule);
	if (HAS(FEATURE_BANS) && rule->flags & RULE_BANS && check->state == CHECK_REFUSED)
		ban_strike(cpu, config, rule, check->override);
	else if (refusal_lasts(cpu, rule, check))
		drop_cache_keep(frame, cpu, rule->counters, signatures_of_rule(cpu, rule));
	return VERDICT_DROP;
}
