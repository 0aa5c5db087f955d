/*
 * A check is one packet before one rule that matches it. It is opened, started, asked and charged.
 */
#pragma once

#include "conntrack/connlimit_table.h"
#include "filter/bans.h"
#include "filter/fleet.h"
#include "filter/resize.h"

INLINE const struct rule_config *check_rule(const struct config *config, const struct check *check)
{
	const struct rule_config *rule = &config->rules[bounded(check->rule, MAX_RULES)];

	opaque(rule);
	return rule;
}

INLINE struct check *check_at(struct cpu_state *cpu, __u32 index)
{
	struct check *check = &cpu->checks[bounded(index, MAX_RULES)];
	opaque(check);
	return check;
}

INLINE const struct rule_config *check_open(const struct config *config, struct check *check,
					    __u32 index)
{
	const struct rule_config *rule;

	check->rule = (__u16)index;
	rule = check_rule(config, check);
	check->counters = rule->counters;
	check->is_charged_later = check->has_migrated = 0;
	return rule;
}

/* Exemptions, overrides, bans and fleet leases. CHECK_PENDING means that the limit decides. */
INLINE enum check_state check_start(struct cpu_state *cpu, const struct config *config,
				    const struct rule_config *rule, struct check *check)
{
	const struct packet *pkt = &cpu->packet;

	if (HAS(FEATURES_OF_EXEMPTIONS) && rule->exemptions & pkt->exemptions)
		return CHECK_EXEMPT;
	check->override = 0;
	if (HAS(FEATURE_OVERRIDES) &&
	    (check->override = override_find(config, rule, &pkt->tuple)) & OVERRIDE_UNLIMITED)
		return CHECK_EXEMPT;
	if (ALGORITHM_IS(CONNECTIONS, rule) && !connlimit_needs_room(cpu, config, rule, check))
		return CHECK_UNCHARGED;
	if (HAS(FEATURE_BANS) && rule->flags & RULE_BANS &&
	    ban_holds(cpu, config, rule, check->override))
		return CHECK_BLOCKED;
	if (HAS(FEATURE_FLEET)) {
		enum expiry expiry = share_expiry(rule, &cpu->clock);

		if (expiry == EXPIRY_OPEN || expiry == EXPIRY_CLOSED)
			return expiry == EXPIRY_OPEN ? CHECK_EXEMPT : CHECK_BLOCKED;
		check->override |= expiry == EXPIRY_ROLL ? OVERRIDE_ROLLED : 0;
	}
	if (rule_is_adaptive(rule))
		rule_sampler_count(cpu, check);
	return CHECK_PENDING;
}

INLINE bool rule_drops(const struct cpu_state *cpu, const struct rule_config *rule)
{
	return rule->action < ACTION_COUNT && !rule_is_paused(cpu, rule);
}

/*
 * A retransmitted SYN has a second allowance, in a key of its own, of a rule that is challenging.
 */
INLINE bool uses_second_allowance(const struct cpu_state *cpu, const struct rule_config *rule)
{
	__u64 last_ns;

	if (!HAS(FEATURE_CHALLENGE) || likely(cpu->packet.syn_history != SYN_RETRANSMITTED) ||
	    rule->action != ACTION_CHALLENGE)
		return false;
	last_ns = global.challenging_ns[bounded(rule->counters, COUNTER_IDS)];
	return last_ns && last_ns + SYN_MEMORY_NS > cpu->clock.now_ns;
}

/* The last rule to be asked is the first to be charged, so `charging` does both. */
INLINE enum check_state check_ask(struct cpu_state *cpu, const struct config *config,
				  const struct rule_config *rule, struct check *check,
				  bool charging)
{
	struct table_set *set = NULL;
	enum check_state state;
	__u64 hash = 0;

	if (rule->key_parts)
		hash = HAS(FEATURE_OVERRIDES)
			       ? rule_key(config, rule, &cpu->packet.tuple, check->override)
			       : rule_key(config, rule, &cpu->packet.tuple, 0);
	if (uses_second_allowance(cpu, rule))
		hash ^= SECOND_ALLOWANCE;
	check->hash = hash;
	if (HAS(FEATURE_RESIZE) && rule->flags & RULE_RESIZING && !check->has_migrated)
		return CHECK_PENDING;
	state = key_ask(cpu, rule, check, hash, charging, &set);
	if (state != CHECK_ASKED || !(charging || key_is_inserted_at_ask(check)))
		return state;
	return likely(key_charge(cpu, rule, check, set)) ? CHECK_CHARGED : CHECK_PENDING;
}

INLINE enum check_state check_charge(struct cpu_state *cpu, const struct rule_config *rule,
				     struct check *check)
{
	return likely(key_charge(cpu, rule, check, rule_line(rule, check->line))) ? CHECK_CHARGED
										  : CHECK_PENDING;
}

/* Gives a check its state. A rule that drops nothing only counts its excess. */
INLINE enum check_state check_settle(const struct cpu_state *cpu, const struct rule_config *rule,
				     struct check *check, enum check_state state)
{
	if (state >= CHECK_REFUSED && unlikely(!rule_drops(cpu, rule)))
		state = CHECK_EXCESS;
	check->state = (__u16)state;
	return state;
}

/* For a check that waits for its key to come over from the rule's former table. */
GLOBAL int check_migrate(struct cpu_state *cpu, const struct config *config)
{
	struct check *check = cpu ? check_at(cpu, cpu->evaluation.at) : NULL;

	if (cpu && config && check->state == CHECK_PENDING &&
	    check_rule(config, check)->flags & RULE_RESIZING)
		check->has_migrated =
			key_migrate(check_rule(config, check), check->hash, &cpu->slot);
	return 0;
}
