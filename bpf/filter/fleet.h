/* Fleet rules: shares that run out, and keys that use enough for other hosts to hear of it. */
#pragma once

#include "algo/sliding_log.h"
#include "filter/overrides.h"
#include "lib/clock.h"
#include "lib/parser.h"

/* Far more than the cached clock lags. */
#define EXPIRY_MARGIN_NS 50000000

INLINE bool share_has_ended(const struct rule_config *rule, __u64 now_ns)
{
	return rule->share.on_expiry != EXPIRY_NONE && now_ns >= rule->share.ends_ns;
}

/* A time of 0 wraps, and so never comes. */
INLINE bool share_has_rolled(const struct rule_config *rule, __u64 now_ns)
{
	return now_ns > rule->share.rolls_ns - 1;
}

INLINE bool share_may_have_expired(const struct rule_config *rule, __u64 now_ns)
{
	return share_has_ended(rule, now_ns + EXPIRY_MARGIN_NS) ||
	       share_has_rolled(rule, now_ns + EXPIRY_MARGIN_NS);
}

INLINE enum expiry share_expiry(const struct rule_config *rule, struct cpu_clock *clock)
{
	if (likely(!share_may_have_expired(rule, clock->now_ns)))
		return EXPIRY_NONE;
	if (!clock->exact && !share_has_ended(rule, clock->now_ns))
		clock_read(clock);
	if (share_has_ended(rule, clock->now_ns))
		return rule->share.on_expiry;
	return share_has_rolled(rule, clock->now_ns) ? EXPIRY_ROLL : EXPIRY_NONE;
}

/*
 * A usage count is one word: when it began, in ticks of 17 ms, and what the key has used since. It
 * is reported when it reaches a step, and forgotten if that takes too long.
 */
#define USAGE_TICK_SHIFT      24
#define USAGE_USED_BITS	      36
#define USAGE_AGAIN_BIT	      35
#define USAGE_AGAIN	      (1ull << USAGE_AGAIN_BIT) /* it has sent more than once */
#define USAGE_USED	      (USAGE_AGAIN - 1)
#define USAGE_PROTECTED_TICKS 4096
#define USAGE_TICKS	      ((1ull << (64 - USAGE_USED_BITS)) - 1)
#define USAGE_STEP_NS	      100000000ull

INLINE __u64 usage_age_ticks(__u64 usage, __u64 now_ns)
{
	return ((now_ns >> USAGE_TICK_SHIFT) + 1 - (usage >> USAGE_USED_BITS)) & USAGE_TICKS;
}

/* A key that has sent twice outranks any that has not; among equals the oldest goes first. */
INLINE __u64 rank_usage(const void *now_ns, __u64 usage)
{
	__u64 age = usage_age_ticks(usage, *(const __u64 *)now_ns);
	__u64 protected =
		sign_mask(usage << (63 - USAGE_AGAIN_BIT)) & sign_mask(age - USAGE_PROTECTED_TICKS);

	return ((USAGE_TICKS - age) * RANK_IN_USE | (protected & 1ull << 60)) &
	       sign_mask(usage | -usage);
}

struct usage_request {
	__u64 hash;
	__u64 now_ns;
	__u64 used;
	__u64 step;
	__u64 life_ticks;
};

/* What is to be reported, 0 for nothing, or -1 after a race. */
GLOBAL __s64 usage_try(const struct table_ref *table, const struct usage_request *req)
{
	__u64 *slot, seen, begun, used;
	struct lookup at;

	if (!table || !req)
		return 0;
	at = table_find(table, CLASS_KEYS, req->hash);
	if (!at.set)
		return 0;
	begun = req->now_ns >> USAGE_TICK_SHIFT << USAGE_USED_BITS;
	slot = lookup_value(at);
	if (!slot)
		return table_insert_ranked(at, begun | req->used, rank_usage, &req->now_ns) ? 0
											    : -1;
	seen = READ_ONCE(*slot);
	used = req->used;
	if (usage_age_ticks(seen, req->now_ns) > req->life_ticks)
		return compare_and_swap(slot, seen, begun | used) ? 0 : -1;
	used += seen & USAGE_USED;
	if (used < req->step)
		return compare_and_swap(slot, seen, (seen + req->used) | USAGE_AGAIN) ? 0 : -1;
	return compare_and_swap(slot, seen, begun | USAGE_AGAIN) ? (__s64)used : -1;
}

INLINE void heavy_report(const struct rule_config *rule, const struct tuple *tuple, __u32 override,
			 __u64 used)
{
	struct heavy_id id = {key_parts_of(rule, tuple, override), rule->identity,
			      override & OVERRIDE_OWN_KEY ? OVERRIDE_ID(override) | OVERRIDE_OWN_KEY
							  : OVERRIDE_ID(override)};
	void *heavy = array_at(&weir_heavy, 0);
	__u64 *sum;

	if (!heavy || !bpf_map_update_elem(heavy, &id, &used, BPF_NOEXIST))
		return;
	sum = bpf_map_lookup_elem(heavy, &id);
	if (sum)
		__sync_fetch_and_add(sum, used);
}

/* What a key may use in a step, in a bucket's tokens. A window's or log's clock hands out none. */
INLINE __u64 usage_step_tokens(const struct rule_config *rule, const struct limit *limit,
			       __u64 shift)
{
	__u64 count = limit->burst >> COUNT_SHIFT;

	if (rule->algorithm == ALGORITHM_SLIDING_WINDOW)
		return limit_tokens_in(&(struct limit){.whole = count << shift,
						       .window_ns = limit->window_ns * rule->slots},
				       USAGE_STEP_NS);
	if (rule->algorithm == ALGORITHM_SLIDING_LOG)
		return limit_tokens_in(limit, USAGE_STEP_NS) / (LOG_SPAN >> PACKET_SHIFT) * count;
	return limit_tokens_in(limit, USAGE_STEP_NS);
}

/* For a packet that a fleet rule with keys has admitted. */
GLOBAL int usage_add(const struct cpu_state *cpu, const struct config *config,
		     const struct rule_config *rule, __u32 override)
{
	struct usage_request req;
	const struct limit *limit;
	__u64 tokens, shift, least;
	__s64 report = -1;

	if (!cpu || !config || !rule)
		return 0;
	limit = override_limit(rule, OVERRIDE_ID(override));
	shift = rule->basis & BASIS_BYTES ? BYTE_SHIFT : PACKET_SHIFT;
	tokens =
		(usage_step_tokens(rule, limit, shift) / (rule->share.hosts | !rule->share.hosts)) |
		1;
	req = (struct usage_request){
		.hash = rule_key(config, rule, &cpu->packet.tuple, override),
		.now_ns = cpu->clock.now_ns,
		.used = cpu->packet.charges[bounded(rule->basis, BASIS_COUNT)],
	};
	/*
	 * A sliding window or log goes by when a packet came, so it reports each but a key's first.
	 */
	least = limit->flags & LIMIT_COUNTS ? req.used : 2 * req.used;
	req.step = tokens >> shift > least ? tokens >> shift : least;
	req.step = req.step < USAGE_USED / 2 ? req.step : USAGE_USED / 2;
	/* Ten times as long as a step takes at this host's part of the rate. */
	req.life_ticks =
		((req.step << shift) / tokens + 1) * (10 * USAGE_STEP_NS >> USAGE_TICK_SHIFT);
	for (int i = 0; i < MAX_TRIES && report < 0; i++)
		report = usage_try(&rule->share.usage_counts, &req);
	if (report > 0)
		heavy_report(rule, &cpu->packet.tuple, override, (__u64)report);
	return 0;
}
