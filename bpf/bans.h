/* Earned bans: counts each source's refusals, bans it at the threshold, and finds the ban again. */
#pragma once

#include "clock.h"
#include "events.h"
#include "match.h"
#include "table.h"

/* A source's strikes are one word: when their period ends, in ticks of 1 ms, and their count. */
#define STRIKE_TICK_SHIFT 20
#define STRIKE_COUNT_BITS 24
#define STRIKE_COUNT	  ((1ull << STRIKE_COUNT_BITS) - 1)

/* A renewal writes only when it moves the end by this much. */
#define RENEW_STEP_NS 1000000

static __always_inline __u64 strikes_now(__u64 word, __u64 now_ns)
{
	return word & STRIKE_COUNT &
	       sign_mask((now_ns >> STRIKE_TICK_SHIFT << STRIKE_COUNT_BITS) -
			 (word & ~STRIKE_COUNT));
}

static __always_inline __u64 rank_strikes(const void *now_ns, __u64 word,
					  __u32 line __attribute__((unused)),
					  __u64 way __attribute__((unused)))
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
	struct place place;
	bool stored;

	if (!HAS(FEATURE_BANS) || !ban)
		return STRIKE_COUNTED;
	place = table_find(&ban->strikes, hash);
	if (!place.set)
		return STRIKE_COUNTED;
	slot = place_value(place);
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
		stored = __sync_val_compare_and_swap(slot, seen, next) == seen;
	else
		stored = table_claim(place,
				     table_victim(&ban->strikes, place, rank_strikes, &now_ns),
				     (struct tenant){.value = next});
	if (!stored)
		return STRIKE_RACED;
	return next ? STRIKE_COUNTED : STRIKE_LAST;
}

/* For a packet that the rule refused. */
GLOBAL int ban_strike(struct cpu_state *cpu, const struct config *config,
		      const struct rule_config *rule, __u32 override)
{
	int strike = STRIKE_RACED;
	struct ban_key key;
	struct ban ban;
	void *bans;
	__u64 hash;

	if (!HAS(FEATURE_BANS) || !cpu || !config || !rule)
		return 0;
	key = ban_key_of(rule, &cpu->packet.tuple, override);
	hash = ban_strikes_key(config, &key);
	for (int i = 0; i < MAX_TRIES && strike == STRIKE_RACED; i++)
		strike = strike_try(&rule->ban, hash, cpu->clock.now_ns);
	bans = array_at(&weir_bans, 0);
	ban.until_ns = cpu->clock.now_ns + rule->ban.for_ns;
	if (strike != STRIKE_LAST || !bans || bpf_map_update_elem(bans, &key, &ban, BPF_ANY))
		return 0;
	__sync_fetch_and_add(&global.bans_version, 1);
	if (!event_send(&cpu->packet, rule,
			(struct event_record){.kind = EVENT_BANNED,
					      .until_ns = ban.until_ns,
					      .ban_length = (__u8)key.length}))
		__sync_fetch_and_add(&global.bans_unreported, 1);
	return 0;
}

GLOBAL int ban_holds(const struct cpu_state *cpu, const struct rule_config *rule, __u32 override)
{
	void *bans = array_at(&weir_bans, 0);
	struct ban_key key;
	struct ban *ban;
	__u64 until_ns;

	if (!cpu || !rule || !bans)
		return false;
	key = ban_key_of(rule, &cpu->packet.tuple, override);
	ban = bpf_map_lookup_elem(bans, &key);
	if (!ban || ban->until_ns <= cpu->clock.now_ns)
		return false;
	until_ns = cpu->clock.now_ns + rule->ban.for_ns;
	if (rule->ban.renews && until_ns > ban->until_ns + RENEW_STEP_NS) {
		ban->until_ns = until_ns;
		__sync_fetch_and_add(&global.bans_version, 1);
	}
	return true;
}

/* Whether a rule that has `ban-scope: all` has banned the source. */
GLOBAL int bans_cover(struct cpu_state *cpu, const struct config *config)
{
	if (!cpu || !config)
		return false;
	cpu->matching = config->with_wide_bans;
	for (int i = 0; i < rules_at_most() && !rule_set_is_empty(&cpu->matching);
	     i = loop_next(i)) {
		const struct rule_config *rule = &config->rules[rule_set_pop(&cpu->matching)];

		if (ban_holds(cpu, rule,
			      HAS(FEATURE_OVERRIDES)
				      ? override_find(config, rule, &cpu->packet.tuple)
				      : 0) &&
		    rule->paused_until_ns <= cpu->clock.now_ns)
			return true;
	}
	return false;
}
