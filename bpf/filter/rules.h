/*
 * Takes a packet through the rules that match it. It passes if all admit it, and a refused packet
 * is charged to none. So the rules are first asked, in order, and then charged, backwards:
 *
 *   ask 1 -> ask 2 -> ask 3 -> charge 3 -> charge 2 -> charge 1
 *
 * The cheapest rules to refuse by come first, so a spent cap touches no table of sources. A charge
 * can fail after its ask, as when another CPU came between. That rule is then asked again, and if
 * it now refuses, the charges so far are refunded.
 *
 * rules_ask() and rules_charge() go straight through, with no call. Whatever they leave, such as a
 * retry or a fifth rule, rules_step() finishes.
 */
#pragma once

#include "filter/check.h"

/* The verifier walks each turn of a loop, so only this many matching rules go without a call. */
#define INLINE_RULES 4

/* Enough for all rules, if none has to wait. */
#define MAX_PLAIN_STEPS (4 * MAX_RULES)

/* Tens of milliseconds: a lock is held that long only if the hypervisor has stopped its CPU. */
#define MAX_STEPS (1 << 20)

INLINE bool evaluation_is_charging(const struct evaluation *evaluation)
{
	return rule_set_is_empty(&evaluation->unasked) &&
	       !(HAS(FEATURE_HANDOVER) && evaluation->asks_only);
}

/* One step from wherever the evaluation stands. VERDICT_UNDECIDED until the last. */
INLINE enum verdict rules_step(struct cpu_state *cpu, const struct config *config)
{
	struct evaluation *evaluation = &cpu->evaluation;
	struct check *check = check_at(cpu, evaluation->at);
	enum check_state state = check->state;
	const struct rule_config *rule;

	if (state == CHECK_NEW) {
		evaluation->count++;
		state = check_start(cpu, config,
				    check_open(config, check, rule_set_pop(&evaluation->unasked)),
				    check);
	}
	rule = check_rule(config, check);
	if (state == CHECK_PENDING)
		state = check_ask(cpu, config, rule, check, evaluation_is_charging(evaluation));
	else if (state == CHECK_ASKED && evaluation_is_charging(evaluation))
		state = check_charge(cpu, rule, check);
	state = check_settle(cpu, rule, check, state);
	if (state >= CHECK_REFUSED || state == CHECK_PENDING)
		return state == CHECK_PENDING ? VERDICT_UNDECIDED : VERDICT_DROP;
	if (evaluation_is_charging(evaluation))
		return evaluation->at-- ? VERDICT_UNDECIDED : VERDICT_PASS;
	if (rule_set_is_empty(&evaluation->unasked))
		return VERDICT_PASS;
	check_at(cpu, ++evaluation->at)->state = CHECK_NEW;
	return VERDICT_UNDECIDED;
}

GLOBAL int rules_step_out_of_line(struct cpu_state *cpu, const struct config *config)
{
	if (!cpu || !config)
		return true;
	cpu->evaluation.verdict = rules_step(cpu, config);
	return cpu->evaluation.verdict != VERDICT_UNDECIDED;
}

GLOBAL int rules_give_up(struct cpu_state *cpu)
{
	struct check *check = cpu ? check_at(cpu, cpu->evaluation.at) : NULL;

	if (cpu && check->state == CHECK_PENDING)
		check->state = CHECK_BLOCKED;
	return 0;
}

struct rules_loop {
	struct cpu_state *cpu;
	const struct config *config;
	__u32 patience; /* turns, after which a check that still waits is refused */
};

static long rules_loop_turn(__u32 turn, struct rules_loop *loop)
{
	long is_done = rules_step_out_of_line(loop->cpu, loop->config);

	if (HAS(FEATURE_RESIZE) && !is_done)
		check_migrate(loop->cpu, loop->config);
	if (unlikely(turn >= loop->patience))
		rules_give_up(loop->cpu);
	opaque(is_done);
	return is_done & 1;
}

/*
 * Takes the remaining steps. That may mean waiting for another CPU's lock; but a real-time kernel
 * lets a packet interrupt the maintenance program, whose lock would then never be released.
 */
INLINE enum verdict rules_finish(struct cpu_state *cpu, const struct config *config)
{
	struct rules_loop loop = {cpu, config, cpu->in_maintenance ? MAX_PLAIN_STEPS : MAX_STEPS};

	bpf_loop(loop.patience + MAX_PLAIN_STEPS, rules_loop_turn, &loop, 0);
	return cpu->evaluation.verdict == VERDICT_PASS ? VERDICT_PASS : VERDICT_DROP;
}

/* Asks the first rules. VERDICT_PASS if that was all of them, and none refused. */
INLINE enum verdict rules_ask(struct cpu_state *cpu, const struct config *config)
{
	for (__u32 at = 0; at < INLINE_RULES; at++) {
		const struct rule_config *rule;
		struct evaluation *evaluation;
		enum check_state state;
		struct check *check;

		FORGET_ADDRESSES(cpu, config);
		evaluation = &cpu->evaluation;
		check = check_at(cpu, at);
		rule = check_open(config, check, rule_set_pop(&evaluation->unasked));
		state = check_start(cpu, config, rule, check);
		evaluation->at = at;
		evaluation->count = at + 1;
		if (likely(state == CHECK_PENDING))
			state = check_ask(cpu, config, rule, check,
					  evaluation_is_charging(evaluation));
		state = check_settle(cpu, rule, check, state);
		if (state >= CHECK_REFUSED)
			return VERDICT_DROP;
		if (unlikely(state == CHECK_PENDING))
			return VERDICT_UNDECIDED;
		if (!HAS(FEATURE_SEVERAL_RULES) || rule_set_is_empty(&evaluation->unasked))
			return VERDICT_PASS;
	}
	return VERDICT_UNDECIDED;
}

/* Charges the rules before the last, after rules_ask() has said VERDICT_PASS. */
INLINE enum verdict rules_charge(struct cpu_state *cpu, const struct config *config)
{
	for (int done = 1; done < INLINE_RULES && cpu->evaluation.at; done++) {
		struct check *check = &cpu->checks[bounded(--cpu->evaluation.at, INLINE_RULES)];

		opaque(check);
		if (unlikely(check->state != CHECK_ASKED))
			continue;
		check->state = (__u16)check_charge(cpu, check_rule(config, check), check);
		if (unlikely(check->state == CHECK_PENDING))
			return VERDICT_UNDECIDED;
	}
	return VERDICT_PASS;
}

/* Takes every step by a call. The first few are direct, since bpf_loop() costs one more. */
INLINE enum verdict rules_from_start(struct cpu_state *cpu, const struct config *config)
{
	cpu->evaluation.at = cpu->evaluation.count = 0;
	cpu->checks[0].state = CHECK_NEW;
	for (int step = 0; step < 2 * INLINE_RULES; step++)
		if (rules_step_out_of_line(cpu, config))
			return cpu->evaluation.verdict == VERDICT_PASS ? VERDICT_PASS
								       : VERDICT_DROP;
	return rules_finish(cpu, config);
}

/*
 * For the rules in cpu->evaluation.unasked, which must not be empty. It counts nothing yet. After
 * VERDICT_DROP, evaluation.at is the check that refused.
 */
INLINE enum verdict rules_evaluate(struct cpu_state *cpu, const struct config *config,
				   bool asks_only)
{
	enum verdict verdict;

	cpu->evaluation.asks_only = asks_only;
	if (BUILT_FEATURES & RARE_FEATURES) /* see common.bpf.c */
		return rules_from_start(cpu, config);
	verdict = rules_ask(cpu, config);
	if (HAS(FEATURE_SEVERAL_RULES) && verdict == VERDICT_PASS && !asks_only)
		verdict = rules_charge(cpu, config);
	return unlikely(verdict == VERDICT_UNDECIDED) ? rules_finish(cpu, config) : verdict;
}

/* Charges the first `count` checks, which the caller has opened, and counts nothing. */
INLINE bool rules_charge_alone(struct cpu_state *cpu, const struct config *config, __u32 count)
{
	cpu->evaluation = (struct evaluation){.at = count - 1, .count = count};
	return rules_finish(cpu, config) == VERDICT_PASS;
}
