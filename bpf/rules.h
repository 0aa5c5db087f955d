/*
 * Applies the rules that match. A packet passes if all admit it, and a refused packet is charged
 * to none: so all are asked first, then charged, and a charge is taken back if a later one fails.
 */
#pragma once

#include "bans.h"
#include "fleet.h"
#include "places.h"
#include "refusal.h"

static __always_inline const struct rule_config *rule_of(const struct config *config,
							 const struct charge *charge)
{
	return &config->rules[bounded(charge->rule, MAX_RULES)];
}

/* Starts a charge with all that comes before the bucket. OUTCOME_ADMITTED leaves it to that. */
static __always_inline enum outcome rule_screen(struct core *core, const struct config *config,
						struct charge *charge)
{
	const struct rule_config *rule = rule_of(config, charge);

	charge->override = 0;
	if (HAS(FEATURE_PACING))
		charge->delay_ns = 0;
	if (rule->exemptions & core->packet.exemptions)
		return OUTCOME_SPARED;
	if (HAS(FEATURE_OVERRIDES) && rule->extras & EXTRA_OVERRIDES)
		charge->override = override_find(config, rule, &core->packet.ends);
	if (charge->override & OVERRIDE_UNLIMITED)
		return OUTCOME_SPARED;
	if (HAS(FEATURE_CONNECTIONS) && rule->method == METHOD_CONNECTIONS) {
		if (!place_is_needed(core, config, rule))
			return OUTCOME_WAIVED;
		place_turn(core, 0, cell_now(rule, false, core->clock.now_ns));
	}
	if (HAS(FEATURE_BANS) && rule->extras & EXTRA_BANS &&
	    ban_holds(core, rule, charge->override))
		return OUTCOME_BARRED;
	if (!HAS(FEATURE_FLEET))
		return OUTCOME_ADMITTED;
	switch (share_lapse(rule, &core->clock)) {
	case LAPSE_OPEN:
		return OUTCOME_SPARED;
	case LAPSE_CLOSED:
		return OUTCOME_BARRED;
	case LAPSE_ROLL:
		charge->override |= OVERRIDE_ROLLED;
		break;
	case LAPSE_NEVER:
		break;
	}
	return OUTCOME_ADMITTED;
}

static __always_inline bool rule_is_dry(const struct core *core, const struct rule_config *rule)
{
	return rule->excess == EXCESS_COUNT ||
	       (HAS(FEATURE_PAUSES) && rule->paused_until_ns > core->clock.now_ns);
}

/* Counts the refusal, and returns the enum verdict for the packet. */
GLOBAL int rule_limit(struct core *core, const struct config *config, const struct charge *charge)
{
	const struct rule_config *rule;

	if (!core || !config || !charge)
		return VERDICT_DROP;
	rule = rule_of(config, charge);
	count_packet(&rule_counters(core, rule)->limited, &core->packet);
	event_sample(core, rule);
	core->sampler.rule = rule->identity;
	if (rule_is_dry(core, rule) || rule->excess == EXCESS_MARK) {
		if (HAS(FEATURE_MARK) && !rule_is_dry(core, rule)) {
			core->effects.mark = (core->effects.mark & ~rule->mark_mask) | rule->mark;
			core->effects.mark_mask |= rule->mark_mask;
		}
		core->unrepeatable = true;
		return VERDICT_PASS;
	}
	if (HAS(FEATURE_REJECT) && rule->excess == EXCESS_REJECT &&
	    charge->outcome != OUTCOME_BARRED)
		core->effects.rejected = true;
	if (HAS(FEATURE_BANS) && rule->extras & EXTRA_BANS && charge->outcome != OUTCOME_BARRED)
		ban_strike(core, config, rule, charge->override);
	else if (rule->excess == EXCESS_DROP && rule->direction == INBOUND && !core->unrepeatable &&
		 !core->clock.exact)
		refusal_offer(core, rule);
	return VERDICT_DROP;
}

/* What an admission needs once no other rule can undo it. */
GLOBAL int rule_commit(struct core *core, const struct config *config, const struct charge *charge)
{
	const struct rule_config *rule;

	if (!core || !config || !charge || charge->outcome != OUTCOME_ADMITTED)
		return 0;
	rule = rule_of(config, charge);
	if (HAS(FEATURE_TALLIES) && rule->extras & EXTRA_TALLIES)
		tally_add(core, config, rule, charge->override);
	if (HAS(FEATURE_CONNECTIONS) && rule->method == METHOD_CONNECTIONS)
		place_open(core, config, rule);
	if (HAS(FEATURE_PACING) && rule->method == METHOD_LEAKY && !rule_is_dry(core, rule)) {
		core->effects.paced = true;
		if (charge->delay_ns > core->effects.delay_ns)
			core->effects.delay_ns = charge->delay_ns;
	}
	return 0;
}

static __always_inline void rule_pass(struct core *core, const struct config *config,
				      const struct charge *charge)
{
	struct rule_counters *counters = rule_counters(core, rule_of(config, charge));

	count_packet(&counters->passed, &core->packet);
	if (unlikely(charge->outcome == OUTCOME_SPARED))
		count_packet(&counters->exempt, &core->packet);
	if (HAS(FEATURE_TALLIES | FEATURE_CONNECTIONS | FEATURE_PACING))
		rule_commit(core, config, charge);
}

static __always_inline bool charge_is_refused(const struct charge *charge)
{
	return charge->outcome == OUTCOME_REFUSED || charge->outcome == OUTCOME_BARRED;
}

static __always_inline enum verdict rules_admit_one(struct core *core, const struct config *config,
						    __u32 index)
{
	struct charge *charge = &core->charges[0];

	charge->rule = (__u16)index;
	charge->outcome = (__u16)rule_screen(core, config, charge);
	if (likely(charge->outcome == OUTCOME_ADMITTED)) {
		enum outcome outcome = rule_step(core, config, charge, true);

		if (outcome == OUTCOME_REFUSED || (unlikely(outcome == OUTCOME_RACED) &&
						   !rule_admits(core, config, charge, true)))
			charge->outcome = OUTCOME_REFUSED;
	}
	if (charge_is_refused(charge))
		return (enum verdict)rule_limit(core, config, charge);
	rule_pass(core, config, charge);
	return VERDICT_PASS;
}

/* The first round for one rule. The last rule is not asked, since its charge comes first. */
GLOBAL int rule_ask(struct core *core, const struct config *config, struct charge *charge)
{
	if (!core || !config || !charge)
		return VERDICT_DROP;
	charge->rule = (__u16)rule_set_pop(&core->matching);
	charge->outcome = (__u16)rule_screen(core, config, charge);
	if (charge->outcome == OUTCOME_ADMITTED && !rule_set_is_empty(&core->matching) &&
	    !rule_admits(core, config, charge, false))
		charge->outcome = OUTCOME_REFUSED;
	return charge_is_refused(charge) ? rule_limit(core, config, charge) : VERDICT_PASS;
}

GLOBAL int rule_charge(struct core *core, const struct config *config, struct charge *charge)
{
	if (!core || !config || !charge)
		return VERDICT_DROP;
	if (charge->outcome != OUTCOME_ADMITTED || rule_admits(core, config, charge, true))
		return VERDICT_PASS;
	charge->outcome = OUTCOME_REFUSED;
	return rule_limit(core, config, charge);
}

GLOBAL int rules_refund(struct core *core, const struct config *config, int first, int count)
{
	if (!core)
		return 0;
	for (int i = 0; i < rules_at_most() && i < count; i = loop_next(i))
		rule_refund(core, config, &core->charges[bounded((__u32)(first + i), MAX_RULES)]);
	return 0;
}

GLOBAL int rules_pass(struct core *core, const struct config *config, int count)
{
	if (!core || !config)
		return 0;
	for (int i = 0; i < rules_at_most() && i < count; i = loop_next(i))
		if (!charge_is_refused(&core->charges[i]))
			rule_pass(core, config, &core->charges[i]);
	return 0;
}

/* Charges go backwards, so that totals, where races are likeliest and refunds fail, come last. */
static __always_inline enum verdict rules_admit_several(struct core *core,
							const struct config *config)
{
	int count = 0;

	while (count < rules_at_most() && !rule_set_is_empty(&core->matching))
		if (rule_ask(core, config, &core->charges[count++]) == VERDICT_DROP)
			return VERDICT_DROP;
	core->charge_count = count;
	count = READ_ONCE(core->charge_count);
	for (int done = 0; done < rules_at_most() && done < count; done = loop_next(done)) {
		if (rule_charge(core, config,
				&core->charges[bounded((__u32)(count - 1 - done), MAX_RULES)]) ==
		    VERDICT_DROP) {
			rules_refund(core, config, count - done, done);
			return VERDICT_DROP;
		}
	}
	rules_pass(core, config, count);
	return VERDICT_PASS;
}

/* Applies the rules of core->matching, and returns an enum verdict. */
GLOBAL int rules_admit(struct core *core, const struct config *config)
{
	if (!core || !config)
		return VERDICT_DROP;
	if (rule_set_is_empty(&core->matching))
		return VERDICT_PASS;
	if (!HAS(FEATURE_SEVERAL_RULES))
		return (int)rules_admit_one(core, config, 0);
	if (rule_set_is_single(&core->matching))
		return (int)rules_admit_one(core, config, rule_set_pop(&core->matching));
	return (int)rules_admit_several(core, config);
}

static __always_inline enum verdict rules_judge(struct frame frame, struct core *core,
						const struct config *config)
{
	rules_select(frame, core, config);
	return (enum verdict)rules_admit(core, config);
}
