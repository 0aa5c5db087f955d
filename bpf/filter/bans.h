/* Earned bans: counts each source's refusals, bans it at the threshold, and finds the ban again. */
#pragma once

#include "filter/overrides.h"
#include "filter/rule_set.h"
#include "lib/clock.h"
#include "lib/events.h"
#include "lib/table.h"

/* A source's strikes are one word: when their period ends, in ticks of 1 ms, and their count. */
#define STRIKE_TICK_SHIFT 20
#define STRIKE_COUNT_BITS 24
#define STRIKE_COUNT	  ((1ull << STRIKE_COUNT_BITS) - 1)

/* A renewal writes only when it moves the end by this much. */
#define RENEW_STEP_NS 1000000

INLINE bool rule_is_paused(const struct cpu_state *cpu, const struct rule_config *rule)
{
	return rule->paused_until_ns > cpu->clock.now_ns;
}

INLINE __u64 strikes_now(__u64 word, __u64 now_ns)
{
	return word & STRIKE_COUNT &
	       sign_mask((now_ns >> STRIKE_TICK_SHIFT << STRIKE_COUNT_BITS) -
			 (word & ~STRIKE_COUNT));
}

INLINE __u64 rank_strikes(const void *now_ns, __u64 word)
{
	return strikes_now(word, *(const __u64 *)now_ns) * RANK_IN_USE;
}

enum strike {
	STRIKE_COUNTED,
	STRIKE_LAST,
	STRIKE_RACED,
};

GLOBAL int strike_try(const struct ban_config *ban, __u64 hash, __u64 now_ns)
{
	__u64 *slot, seen, count, next;
	struct lookup at;
	bool stored;

	if (!ban)
		return STRIKE_COUNTED;
	at = table_find(&ban->strikes, CLASS_KEYS, hash);
	if (!at.set)
		return STRIKE_COUNTED;
	slot = lookup_value(at);
	seen = slot ? READ_ONCE(*slot) : 0;
	count = strikes_now(seen, now_ns) + 1;
	if (count >= ban->after)
		next = 0;
	else if (count > 1)
		next = seen + 1;
	else
		next = (((now_ns + ban->period_ns) >> STRIKE_TICK_SHIFT) + 1) << STRIKE_COUNT_BITS |
		       1;
	if (slot)
		stored = compare_and_swap(slot, seen, next);
	else
		stored = table_insert_ranked(at, next, rank_strikes, &now_ns);
	if (!stored)
		return STRIKE_RACED;
	return next ? STRIKE_COUNTED : STRIKE_LAST;
}

/* Sets cpu->ban_key to what the rule would ban for this packet, and returns its hash. */
INLINE __u64 ban_find_key(struct cpu_state *cpu, const struct config *config,
			  const struct rule_config *rule, __u32 override)
{
	cpu->ban_key = ban_key_of(rule, &cpu->packet.tuple, override);
	return ban_hash(config, &cpu->ban_key);
}

/* Goes on from a first try that was not just counted. */
GLOBAL int strike_finish(const struct rule_config *rule, __u64 hash, int strike)
{
	struct cpu_state *cpu = this_cpu();
	void *bans = array_at(&weir_bans, 0);
	struct ban ban;

	if (!cpu || !rule || !bans)
		return 0;
	for (int i = 0; i < MAX_TRIES && strike == STRIKE_RACED; i++)
		strike = strike_try(&rule->ban, hash, cpu->clock.now_ns);
	if (strike != STRIKE_LAST)
		return 0;
	ban.until_ns = cpu->clock.now_ns + rule->ban.for_ns;
	ban_filter_add(global.ban_filter, hash, ban.until_ns);
	if (bpf_map_update_elem(bans, &cpu->ban_key, &ban, BPF_ANY))
		return 0;
	__sync_fetch_and_add(&global.bans_version, 1);
	if (!event_send(&cpu->packet, rule,
			(struct event_record){.kind = EVENT_BANNED,
					      .until_ns = ban.until_ns,
					      .ban_length = (__u8)cpu->ban_key.length}))
		__sync_fetch_and_add(&global.bans_unreported, 1);
	return 0;
}

/* For a packet that the rule refused. */
INLINE void ban_strike(struct cpu_state *cpu, const struct config *config,
		       const struct rule_config *rule, __u32 override)
{
	__u64 hash = ban_find_key(cpu, config, rule, override);
	int strike = strike_try(&rule->ban, hash, cpu->clock.now_ns);

	if (unlikely(strike != STRIKE_COUNTED))
		strike_finish(rule, hash, strike);
}

GLOBAL int ban_renew(struct ban *ban, __u64 hash, __u64 until_ns)
{
	if (!ban)
		return 0;
	ban_filter_add(global.ban_filter, hash, until_ns);
	ban->until_ns = until_ns;
	__sync_fetch_and_add(&global.bans_version, 1);
	return 0;
}

/* Whether the rule has banned the packet's source. */
INLINE bool ban_holds(struct cpu_state *cpu, const struct config *config,
		      const struct rule_config *rule, __u32 override)
{
	__u64 hash = ban_find_key(cpu, config, rule, override), now_ns = cpu->clock.now_ns;

	struct ban *ban;
	void *bans;

	if (!ban_filter_has(global.ban_filter, hash, now_ns))
		return false;
	bans = array_at(&weir_bans, 0);
	/* Linux 6.1 takes no key from behind the argument of a GLOBAL function. */
	cpu = this_cpu();
	ban = bans && cpu ? bpf_map_lookup_elem(bans, &cpu->ban_key) : NULL;
	if (!ban || ban->until_ns <= now_ns)
		return false;
	if (rule->ban.renews && now_ns + rule->ban.for_ns > ban->until_ns + RENEW_STEP_NS)
		ban_renew(ban, hash, now_ns + rule->ban.for_ns);
	return true;
}

/* Takes a rule out of cpu->scratch, and says whether to go on. A ban leaves that set not empty. */
GLOBAL int wide_ban_try_next(struct cpu_state *cpu, const struct config *config)
{
	const struct rule_config *rule;
	__u32 index;

	if (!cpu || !config)
		return false;
	index = rule_set_pop(&cpu->scratch);
	rule = &config->rules[index];
	if (!ban_holds(cpu, config, rule, override_find(config, rule, &cpu->packet.tuple)) ||
	    rule_is_paused(cpu, rule))
		return !rule_set_is_empty(&cpu->scratch);
	cpu->scratch.words[0] = 1;
	return false;
}

/* Whether a rule that has `ban-scope: all` has banned the source. */
INLINE bool wide_ban_holds(struct cpu_state *cpu, const struct config *config)
{
	rule_set_copy(&cpu->scratch, &config->with_wide_bans);
	if (rule_set_is_empty(&cpu->scratch))
		return false;
	REPEAT_FOR_RULES(wide_ban_try_next(cpu, config));
	return !rule_set_is_empty(&cpu->scratch);
}
