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
static __always_inline enum outcome rule_screen(struct cpu_state *cpu, const struct config *config,
						struct charge *charge)
{
	const struct rule_config *rule = rule_of(config, charge);

	charge->override = 0;
	if (HAS(FEATURE_PACING))
		charge->delay_ns = 0;
	if (rule->exemptions & cpu->packet.exemptions)
		return OUTCOME_SPARED;
	if (HAS(FEATURE_OVERRIDES) && rule->flags & RULE_OVERRIDES)
		charge->override = override_find(config, rule, &cpu->packet.tuple);
	if (charge->override & OVERRIDE_UNLIMITED)
		return OUTCOME_SPARED;
	if (HAS(FEATURE_CONNECTIONS) && rule->method == METHOD_CONNECTIONS) {
		if (!place_is_needed(cpu, config, rule))
			return OUTCOME_WAIVED;
		place_turn(cpu, 0, cell_now(rule, false, cpu->clock.now_ns));
	}
	if (HAS(FEATURE_BANS) && rule->flags & RULE_BANS && ban_holds(cpu, rule, charge->override))
		return OUTCOME_BARRED;
	if (!HAS(FEATURE_FLEET))
		return OUTCOME_ADMITTED;
	switch (share_lapse(rule, &cpu->clock)) {
	case EXPIRY_OPEN:
		return OUTCOME_SPARED;
	case EXPIRY_CLOSED:
		return OUTCOME_BARRED;
	case EXPIRY_ROLL:
		charge->override |= OVERRIDE_ROLLED;
		break;
	case EXPIRY_NONE:
		break;
	}
	return OUTCOME_ADMITTED;
}

static __always_inline bool rule_is_dry(const struct cpu_state *cpu, const struct rule_config *rule)
{
	return rule->excess == EXCESS_COUNT ||
	       (HAS(FEATURE_PAUSES) && rule->paused_until_ns > cpu->clock.now_ns);
}

/* Counts the refusal, and returns the enum verdict for the packet. */
GLOBAL int rule_limit(struct cpu_state *cpu, const struct config *config,
		      const struct charge *charge)
{
	const struct rule_config *rule;

	if (!cpu || !config || !charge)
		return VERDICT_DROP;
	rule = rule_of(config, charge);
	count_packet(&rule_counters(cpu, rule)->limited, &cpu->packet);
	event_sample(cpu, rule);
	cpu->sampler.rule = rule->identity;
	if (rule_is_dry(cpu, rule) || rule->excess == EXCESS_MARK) {
		if (HAS(FEATURE_MARK) && !rule_is_dry(cpu, rule)) {
			cpu->effects.mark = (cpu->effects.mark & ~rule->mark_mask) | rule->mark;
			cpu->effects.mark_mask |= rule->mark_mask;
		}
		cpu->unrepeatable = true;
		return VERDICT_PASS;
	}
	if (HAS(FEATURE_REJECT) && rule->excess == EXCESS_REJECT &&
	    charge->outcome != OUTCOME_BARRED)
		cpu->effects.rejected = true;
	if (HAS(FEATURE_BANS) && rule->flags & RULE_BANS && charge->outcome != OUTCOME_BARRED)
		ban_strike(cpu, config, rule, charge->override);
	else if (rule->excess == EXCESS_DROP && rule->direction == INBOUND && !cpu->unrepeatable &&
		 !cpu->clock.exact)
		refusal_offer(cpu, rule);
	return VERDICT_DROP;
}

/* What an admission needs once no other rule can undo it. */
GLOBAL int rule_commit(struct cpu_state *cpu, const struct config *config,
		       const struct charge *charge)
{
	const struct rule_config *rule;

	if (!cpu || !config || !charge || charge->outcome != OUTCOME_ADMITTED)
		return 0;
	rule = rule_of(config, charge);
	if (HAS(FEATURE_HEAVY_KEYS) && rule->flags & RULE_METERED)
		tally_add(cpu, config, rule, charge->override);
	if (HAS(FEATURE_CONNECTIONS) && rule->method == METHOD_CONNECTIONS)
		place_open(cpu, config, rule);
	if (HAS(FEATURE_PACING) && rule->method == METHOD_LEAKY && !rule_is_dry(cpu, rule)) {
		cpu->effects.paced = true;
		if (charge->delay_ns > cpu->effects.delay_ns)
			cpu->effects.delay_ns = charge->delay_ns;
	}
	return 0;
}

static __always_inline void rule_pass(struct cpu_state *cpu, const struct config *config,
				      const struct charge *charge)
{
	struct rule_counters *counters = rule_counters(cpu, rule_of(config, charge));

	count_packet(&counters->passed, &cpu->packet);
	if (unlikely(charge->outcome == OUTCOME_SPARED))
		count_packet(&counters->exempt, &cpu->packet);
	if (HAS(FEATURE_HEAVY_KEYS | FEATURE_CONNECTIONS | FEATURE_PACING))
		rule_commit(cpu, config, charge);
}

static __always_inline bool charge_is_refused(const struct charge *charge)
{
	return charge->outcome == OUTCOME_REFUSED || charge->outcome == OUTCOME_BARRED;
}

static __always_inline enum verdict rules_admit_one(struct cpu_state *cpu,
						    const struct config *config, __u32 index)
{
	struct charge *charge = &cpu->charges[0];

	charge->rule = (__u16)index;
	charge->outcome = (__u16)rule_screen(cpu, config, charge);
	if (likely(charge->outcome == OUTCOME_ADMITTED)) {
		enum outcome outcome = rule_step(cpu, config, charge, true);

		if (outcome == OUTCOME_REFUSED ||
		    (unlikely(outcome == OUTCOME_RACED) && !rule_admits(cpu, config, charge, true)))
			charge->outcome = OUTCOME_REFUSED;
	}
	if (charge_is_refused(charge))
		return (enum verdict)rule_limit(cpu, config, charge);
	rule_pass(cpu, config, charge);
	return VERDICT_PASS;
}

/* The first round for one rule. The last rule is not asked, since its charge comes first. */
GLOBAL int rule_ask(struct cpu_state *cpu, const struct config *config, struct charge *charge)
{
	if (!cpu || !config || !charge)
		return VERDICT_DROP;
	charge->rule = (__u16)rule_set_pop(&cpu->matching);
	charge->outcome = (__u16)rule_screen(cpu, config, charge);
	if (charge->outcome == OUTCOME_ADMITTED && !rule_set_is_empty(&cpu->matching) &&
	    !rule_admits(cpu, config, charge, false))
		charge->outcome = OUTCOME_REFUSED;
	return charge_is_refused(charge) ? rule_limit(cpu, config, charge) : VERDICT_PASS;
}

GLOBAL int rule_charge(struct cpu_state *cpu, const struct config *config, struct charge *charge)
{
	if (!cpu || !config || !charge)
		return VERDICT_DROP;
	if (charge->outcome != OUTCOME_ADMITTED || rule_admits(cpu, config, charge, true))
		return VERDICT_PASS;
	charge->outcome = OUTCOME_REFUSED;
	return rule_limit(cpu, config, charge);
}

GLOBAL int rules_refund(struct cpu_state *cpu, const struct config *config, int first, int count)
{
	if (!cpu)
		return 0;
	for (int i = 0; i < rules_at_most() && i < count; i = loop_next(i))
		rule_refund(cpu, config, &cpu->charges[bounded((__u32)(first + i), MAX_RULES)]);
	return 0;
}

GLOBAL int rules_pass(struct cpu_state *cpu, const struct config *config, int count)
{
	if (!cpu || !config)
		return 0;
	for (int i = 0; i < rules_at_most() && i < count; i = loop_next(i))
		if (!charge_is_refused(&cpu->charges[i]))
			rule_pass(cpu, config, &cpu->charges[i]);
	return 0;
}

/* Charges go backwards, so that totals, where races are likeliest and refunds fail, come last. */
static __always_inline enum verdict rules_admit_several(struct cpu_state *cpu,
							const struct config *config)
{
	int count = 0;

	while (count < rules_at_most() && !rule_set_is_empty(&cpu->matching))
		if (rule_ask(cpu, config, &cpu->charges[count++]) == VERDICT_DROP)
			return VERDICT_DROP;
	cpu->charge_count = count;
	count = READ_ONCE(cpu->charge_count);
	for (int done = 0; done < rules_at_most() && done < count; done = loop_next(done)) {
		if (rule_charge(cpu, config,
				&cpu->charges[bounded((__u32)(count - 1 - done), MAX_RULES)]) ==
		    VERDICT_DROP) {
			rules_refund(cpu, config, count - done, done);
			return VERDICT_DROP;
		}
	}
	rules_pass(cpu, config, count);
	return VERDICT_PASS;
}

/* Applies the rules of core->matching, and returns an enum verdict. */
GLOBAL int rules_admit(struct cpu_state *cpu, const struct config *config)
{
	if (!cpu || !config)
		return VERDICT_DROP;
	if (rule_set_is_empty(&cpu->matching))
		return VERDICT_PASS;
	if (!HAS(FEATURE_SEVERAL_RULES))
		return (int)rules_admit_one(cpu, config, 0);
	if (rule_set_is_single(&cpu->matching))
		return (int)rules_admit_one(cpu, config, rule_set_pop(&cpu->matching));
	return (int)rules_admit_several(cpu, config);
}

static __always_inline enum verdict rules_judge(struct frame frame, struct cpu_state *cpu,
						const struct config *config)
{
	rules_select(frame, cpu, config);
	return (enum verdict)rules_admit(cpu, config);
}
