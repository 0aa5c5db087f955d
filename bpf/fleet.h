/* Fleet rules: shares that run out, keys that are heavy, and the controller's own connections. */
#pragma once

#include "owners.h"
#include "parse.h"

/* Far more than the cached clock lags. */
#define LAPSE_MARGIN_NS 50000000

static __always_inline bool share_has_ended(const struct rule_config *rule, __u64 now_ns)
{
	return rule->share.on_expiry != EXPIRY_NONE && now_ns >= rule->share.ends_ns;
}

/* A time of 0 wraps, and so never comes. */
static __always_inline bool share_has_rolled(const struct rule_config *rule, __u64 now_ns)
{
	return now_ns > rule->share.rolls_ns - 1;
}

static __always_inline bool share_may_have_lapsed(const struct rule_config *rule, __u64 now_ns)
{
	return share_has_ended(rule, now_ns + LAPSE_MARGIN_NS) ||
	       share_has_rolled(rule, now_ns + LAPSE_MARGIN_NS);
}

static __always_inline enum expiry share_lapse(const struct rule_config *rule,
					       struct cpu_clock *clock)
{
	if (likely(!share_may_have_lapsed(rule, clock->now_ns)))
		return EXPIRY_NONE;
	if (!clock->exact && !share_has_ended(rule, clock->now_ns))
		clock_read(clock);
	if (share_has_ended(rule, clock->now_ns))
		return rule->share.on_expiry;
	return share_has_rolled(rule, clock->now_ns) ? EXPIRY_ROLL : EXPIRY_NONE;
}

/*
 * A tally is one word: when it began, in ticks of 17 ms, and what the key has used since. It is
 * reported when it reaches a step, and forgotten if that takes too long.
 */
#define TALLY_TICK_SHIFT      24
#define TALLY_USED_BITS	      36
#define TALLY_AGAIN_BIT	      35
#define TALLY_AGAIN	      (1ull << TALLY_AGAIN_BIT) /* it has sent more than once */
#define TALLY_USED	      (TALLY_AGAIN - 1)
#define TALLY_PROTECTED_TICKS 4096
#define TALLY_TICKS	      ((1ull << (64 - TALLY_USED_BITS)) - 1)
#define TALLY_STEP_NS	      100000000ull

static __always_inline __u64 tally_age_ticks(__u64 tally, __u64 now_ns)
{
	return ((now_ns >> TALLY_TICK_SHIFT) + 1 - (tally >> TALLY_USED_BITS)) & TALLY_TICKS;
}

/* A key that has sent twice outranks any that has not; among equals the oldest goes first. */
static __always_inline __u64 rank_tally(const void *now_ns, __u64 tally,
					__u32 line __attribute__((unused)),
					__u64 way __attribute__((unused)))
{
	__u64 age = tally_age_ticks(tally, *(const __u64 *)now_ns);
	__u64 protected =
		sign_mask(tally << (63 - TALLY_AGAIN_BIT)) & sign_mask(age - TALLY_PROTECTED_TICKS);

	return ((TALLY_TICKS - age) * RANK_IN_USE | (protected & 1ull << 60)) &
	       sign_mask(tally | -tally);
}

struct tally_request {
	__u64 hash;
	__u64 now_ns;
	__u64 used;
	__u64 step;
	__u64 life_ticks;
};

/* What is to be reported, 0 for nothing, or -1 after a race. */
GLOBAL __s64 tally_try(const struct table_ref *table, const struct tally_request *req)
{
	__u64 *slot, seen, begun, used;
	struct place place;

	if (!HAS(FEATURE_HEAVY_KEYS) || !table || !req)
		return 0;
	place = table_find(table, req->hash);
	if (!place.set)
		return 0;
	begun = req->now_ns >> TALLY_TICK_SHIFT << TALLY_USED_BITS;
	slot = place_value(place);
	if (!slot)
		return table_claim(place, table_victim(table, place, rank_tally, &req->now_ns),
				   (struct tenant){.value = begun | req->used})
			       ? 0
			       : -1;
	seen = READ_ONCE(*slot);
	used = req->used;
	if (tally_age_ticks(seen, req->now_ns) > req->life_ticks)
		return __sync_val_compare_and_swap(slot, seen, begun | used) == seen ? 0 : -1;
	used += seen & TALLY_USED;
	if (used < req->step)
		return __sync_val_compare_and_swap(slot, seen, (seen + req->used) | TALLY_AGAIN) ==
				       seen
			       ? 0
			       : -1;
	return __sync_val_compare_and_swap(slot, seen, begun | TALLY_AGAIN) == seen ? (__s64)used
										    : -1;
}

static __always_inline void heavy_report(const struct rule_config *rule, const struct tuple *tuple,
					 __u32 override, __u64 used)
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

/* What a key may use in a step, in a bucket's tokens. A window's or log's meter is only a clock. */
static __always_inline __u64 tally_step_tokens(const struct rule_config *rule,
					       const struct limit *limit, __u64 shift)
{
	__u64 count = limit->burst >> COUNT_SHIFT;

	if (HAS(FEATURE_WINDOWS) && rule->method == METHOD_WINDOW)
		return limit_tokens_in(&(struct limit){.whole = count << shift,
						       .window_ns = limit->window_ns * rule->slots},
				       TALLY_STEP_NS);
	if (HAS(FEATURE_LOGS) && rule->method == METHOD_LOG)
		return limit_tokens_in(limit, TALLY_STEP_NS) / (LOG_SPAN >> PACKET_SHIFT) * count;
	return limit_tokens_in(limit, TALLY_STEP_NS);
}

/* For a packet that a fleet rule with keys has admitted. */
GLOBAL int tally_add(const struct cpu_state *cpu, const struct config *config,
		     const struct rule_config *rule, __u32 override)
{
	struct tally_request req;
	const struct limit *limit;
	__u64 tokens, shift, least;
	__s64 report = -1;

	if (!HAS(FEATURE_HEAVY_KEYS) || !cpu || !config || !rule)
		return 0;
	limit = limit_of(rule, OVERRIDE_ID(override));
	shift = rule->counts_bytes ? BYTE_SHIFT : PACKET_SHIFT;
	tokens =
		(tally_step_tokens(rule, limit, shift) / (rule->share.hosts | !rule->share.hosts)) |
		1;
	req = (struct tally_request){
		.hash = rule_key(config, rule, &cpu->packet.tuple, override),
		.now_ns = cpu->clock.now_ns,
		.used = rule->counts_bytes ? cpu->packet.bytes : cpu->packet.segments,
	};
	/* A ledger goes by when a packet came, so after a key's first none waits for another. */
	least = HAS(FEATURES_OF_LEDGERS) && rule->method >= METHOD_WINDOW ? req.used : 2 * req.used;
	req.step = tokens >> shift > least ? tokens >> shift : least;
	req.step = req.step < TALLY_USED / 2 ? req.step : TALLY_USED / 2;
	/* Ten times as long as a step takes at this host's part of the rate. */
	req.life_ticks =
		((req.step << shift) / tokens + 1) * (10 * TALLY_STEP_NS >> TALLY_TICK_SHIFT);
	for (int i = 0; i < MAX_TRIES && report < 0; i++)
		report = tally_try(&rule->share.usage_counts, &req);
	if (report > 0)
		heavy_report(rule, &cpu->packet.tuple, override, (__u64)report);
	return 0;
}

static __always_inline bool own_flow_has(const struct own_flow *flow, __u16 local_port,
					 const struct address *remote, __u16 remote_port)
{
	return flow->local_port == local_port && flow->remote_port == remote_port &&
	       flow->remote.high == remote->high && flow->remote.low == remote->low;
}

GLOBAL int own_flows_have(const struct tuple *tuple)
{
	for (int i = 0; tuple && i < MAX_OWN_FLOWS; i++)
		if (global.own_flows[i].proto == tuple->proto &&
		    (own_flow_has(&global.own_flows[i], tuple->port, &tuple->source,
				  tuple->source_port) ||
		     own_flow_has(&global.own_flows[i], tuple->source_port, &tuple->destination,
				  tuple->port)))
			return true;
	return false;
}

/* Either way round, since on the loopback device both ends come in and go out. */
static __always_inline bool may_be_own(const struct tuple *tuple)
{
	return HAS(FEATURE_FLEET) && (tuple->proto == IPPROTO_TCP || tuple->proto == IPPROTO_UDP) &&
	       (port_is_in(global.own_ports, tuple->port) ||
		port_is_in(global.own_ports, tuple->source_port));
}
