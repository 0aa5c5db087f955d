#include "datapath/fleet/shares.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/compile/compile.h"

#include "algo/warm_up.h"
#include "datapath/inspect/usage.h"
#include "datapath/maps/tables.h"
#include "datapath/private.h"

_Static_assert(sizeof(struct share) <= sizeof(((struct share_config *)0)->record),
	       "a share fits its record");

/* One share on its way into the kernel. */
struct update {
	const struct share *share;
	const struct rule *rule;
	size_t index; /* into config.rules */
	struct limit limit;
	struct limit next;
	struct view tat;   /* of a total that has no extension */
	uint64_t forgiven; /* tokens of debt, once the limit is in force */
};

static int find_rule(const struct datapath *datapath, const char *name)
{
	int position = datapath_rule_position(datapath, (uint32_t)name_hash(name));

	return position >= 0 && datapath_rule_at(datapath, (size_t)position)->flags & RULE_FLEET
		       ? position
		       : -1;
}

static struct share recorded(const struct rule_config *rule)
{
	struct share share;

	memcpy(&share, rule->share.record, sizeof(share));
	return share;
}

static bool same_limit(const struct limit *a, const struct limit *b)
{
	return a->whole == b->whole && a->fraction == b->fraction && a->burst == b->burst &&
	       a->window_ns == b->window_ns;
}

static bool swap_tat(const struct update *update, __u64 seen, __u64 next)
{
	return __atomic_compare_exchange_n(table_value(&update->tat, 0), &seen, next, false,
					   __ATOMIC_SEQ_CST, __ATOMIC_RELAXED);
}

static __u64 read_tat(const struct update *update)
{
	return __atomic_load_n(table_value(&update->tat, 0), __ATOMIC_RELAXED);
}

/* The bits of a TAT that a change of its debt leaves alone. */
static uint64_t warmth_bits(const struct update *update)
{
	return algorithm_of(update->rule) == ALGORITHM_WARM_UP ? WARM_UP_TAT_BITS : 0;
}

static uint64_t debt_of(const struct update *update, const struct limit *limit, uint64_t now_ns)
{
	return tat_debt(limit, read_tat(update) & ~warmth_bits(update), token_clock(limit, now_ns));
}

static void change_debt(const struct update *update, const struct limit *limit, int64_t tokens,
			uint64_t now_ns)
{
	__u64 kept = warmth_bits(update), now_tokens = token_clock(limit, now_ns), seen, next;

	do {
		seen = read_tat(update);
		next = now_tokens +
		       (uint64_t)MAX((int64_t)tat_debt(limit, seen & ~kept, now_tokens) + tokens,
				     0);
	} while (!swap_tat(update, seen, (next & ~kept & ~TAT_FLAGS) | (seen & kept)));
}

/*
 * The change of debt that keeps a resized queue's drain time, so that packets stay in order. What
 * the last packet took beyond the queue's end is still owed in full.
 */
static int64_t queue_change(const struct update *update, const struct limit *old, uint64_t now_ns)
{
	double queued = (double)MIN(debt_of(update, old, now_ns), old->burst);

	return (int64_t)(queued * (double)update->limit.burst / (double)MAX(old->burst, 1) -
			 queued);
}

/*
 * The kernel cools a bucket whose debt is below the floor for its warmth, as that shows idle time.
 * This applies the cooling so far at the old rate. It returns the least change of debt that reaches
 * the floor of the new limit.
 */
static int64_t settle_warmth(const struct update *update, const struct rule_config *old,
			     uint64_t now_ns)
{
	struct request key = {.rule = old,
			      .limit = &old->limit,
			      .cost = usual_cost(old),
			      .now_tokens = token_clock(&old->limit, now_ns)};
	struct warming now;

	do {
		key.seen = read_tat(update);
		now = warm_up_now(&key, warmth_step(&key));
	} while (!swap_tat(update, key.seen,
			   (now.reading & ~WARM_UP_TAT_BITS) | now.warmth << WARMTH_SHIFT |
				   now.flags));
	return (int64_t)(warmth_floor(&update->limit, key.cost, now.warmth) -
			 debt_of(update, &old->limit, now_ns));
}

static struct allowance whole_allowance(const struct update *update)
{
	return (struct allowance){update->share->rate, update->share->burst, update->rule};
}

/* A part of the whole rate and burst, whose token clock goes on from that of `old` at `now`. */
static struct limit part_limit(const struct update *update, const struct limit *old,
			       double rate_part, double burst_part, struct moment now)
{
	const struct allowance whole = whole_allowance(update);
	struct limit limit = limit_plan(&whole, NULL, now);

	limit.max_debt = MAX(limit.max_debt, old->max_debt);
	limit_scale(&limit, rate_part, burst_part);
	limit.flags |= LIMIT_FLEET_SHARE;
	limit.base = token_clock(old, now.boot_ns);
	return limit;
}

/* Debt is added before a larger burst is in force, and forgiven after a smaller one is. */
static void plan_rate(struct update *update, const struct rule_config *old, struct moment now)
{
	const struct share *share = update->share;
	struct limit *limit = &update->limit;
	int64_t change, least = INT64_MIN;

	*limit = part_limit(update, &old->limit, share->rate_part,
			    old->algorithm == ALGORITHM_LEAKY_BUCKET ? share->rate_part
								     : share->burst_part,
			    now);
	change = (int64_t)(limit->burst - old->limit.burst) -
		 (int64_t)ldexp(share->credit, old->cost_shift);
	if (same_limit(limit, &old->limit)) {
		*limit = old->limit;
		if (!change)
			return;
	}
	if (old->algorithm == ALGORITHM_LEAKY_BUCKET)
		change = queue_change(update, &old->limit, now.boot_ns);
	if (old->algorithm == ALGORITHM_WARM_UP)
		least = settle_warmth(update, old, now.boot_ns);
	change = MAX(change, least);
	if (change > 0)
		change_debt(update, &old->limit, change, now.boot_ns);
	else
		update->forgiven = (uint64_t)-change;
}

/* Plans a rate share, starting from the limit in force: `share.next` if the kernel has rolled. */
static void plan_rates(struct update *update, const struct rule_config *old, struct moment now)
{
	const struct share *share = update->share;
	struct rule_config in_force = *old;

	if (share_has_rolled_at(old, now.boot_ns))
		in_force.limit = old->share.next;
	plan_rate(update, &in_force, now);
	now.boot_ns = MAX(now.boot_ns, share->rolls_ns);
	if (share->rolls_ns)
		update->next =
			part_limit(update, &update->limit, share->next_part, share->next_part, now);
}

/*
 * The limit for a count share. Only the count is divided among hosts; the token clock just tells
 * the time, so what has been used stays as it is.
 */
static struct limit count_share_limit(const struct update *update, const struct limit *old,
				      uint64_t allowance, struct moment now)
{
	const struct allowance whole = whole_allowance(update);
	struct limit previous = *old, limit;

	previous.burst = whole.burst << COUNT_SHIFT;
	limit = limit_plan(&whole, &previous, now);
	limit.burst = allowance << COUNT_SHIFT;
	limit.flags = (uint16_t)((limit.flags & ~LIMIT_STRICT) | LIMIT_FLEET_SHARE |
				 (allowance < whole.burst ? LIMIT_STRICT : 0));
	return limit;
}

/* A quota's token clock stands still, and jumps past all that was used when the window changes. */
static void plan_quota(struct update *update, const struct rule_config *old)
{
	const struct share *share = update->share;
	unsigned int shift = old->cost_shift;
	uint64_t windows = share->window - recorded(old).window;
	uint64_t jump = MAX((share->rate.count << shift) + MAX_DEBT_MARGIN,
			    windows ? 0 : old->share.next.base - old->limit.base);

	update->limit = (struct limit){
		.base = old->limit.base,
		.burst = share->allowance << shift,
		.max_debt = 2 * jump,
		.flags = LIMIT_FLEET_SHARE | LIMIT_STRICT | LIMIT_REFUSES_ON_CACHED_CLOCK,
	};
	if (windows)
		update->limit.base = old->share.next.base +
				     (windows > 1 ? old->share.next.base - old->limit.base : 0);
	update->next = update->limit;
	update->next.base += jump;
	update->next.burst = share->next_allowance << shift;
}

static int plan(const struct datapath *datapath, struct update *update, struct moment now,
		struct error *err)
{
	const struct share *share = update->share;
	int position = find_rule(datapath, share->rule), code;
	const struct rule_config *old;

	if (position < 0)
		return error_set(err, -ENOENT, "there is no fleet rule %s", share->rule);
	update->rule = &datapath->policy.rules.items[position];
	update->index = datapath->config->labels[position].index;
	old = &datapath->config->rules[update->index];
	if (update->rule->per) {
		const struct allowance whole = whole_allowance(update);

		update->limit = limit_plan(&whole, &old->limit, now);
		return 0;
	}
	if (old->tables.extension_words) {
		update->limit = count_share_limit(update, &old->limit, share->allowance, now);
		update->next = count_share_limit(update, &old->limit, share->next_allowance, now);
		return 0;
	}
	if ((code = view_table(&datapath->maps, &old->tables.table, 1, &update->tat, err)))
		return code;
	if (update->rule->algorithm == ALGORITHM_FIXED_WINDOW)
		plan_quota(update, old);
	else
		plan_rates(update, old, now);
	return 0;
}

static bool needs_switch(const struct update *update, const struct rule_config *old)
{
	return memcmp(&update->limit, &old->limit, sizeof(old->limit)) != 0 ||
	       memcmp(&update->next, &old->share.next, sizeof(old->limit)) != 0 ||
	       update->share->on_outage != old->share.on_expiry;
}

static void write_share(const struct update *update, struct rule_config *target, bool live)
{
	if (!live) {
		target->limit = update->limit;
		target->share.next = update->next;
		target->share.on_expiry = update->share->on_outage;
		target->needs_sweep |= (uint32_t)limit_needs_trimming(&target->limit);
	}
	__atomic_store_n(&target->share.rolls_ns, update->share->rolls_ns, __ATOMIC_RELAXED);
	__atomic_store_n(&target->share.ends_ns, update->share->ends_ns, __ATOMIC_RELAXED);
	memcpy(target->share.record, update->share, sizeof(*update->share));
}

/*
 * Lowers the debt once a smaller burst is in force. With nothing to forgive, it moves an idle TAT
 * up to the token clock, which may jump. A warm-up TAT is left behind, since its lag records how
 * much the bucket has cooled.
 */
static void forgive(const struct update *update, uint64_t now_ns)
{
	if (update->forgiven || (!warmth_bits(update) && !debt_of(update, &update->limit, now_ns)))
		change_debt(update, &update->limit, -(int64_t)update->forgiven, now_ns);
}

int shares_set(struct datapath *datapath, const struct share *shares, size_t count,
	       struct error *err)
{
	AUTO_FREE struct update *updates = memory_zeroed(count, sizeof(*updates));
	struct moment now = datapath_moment(datapath);
	struct config *target = datapath->config;
	int code = 0;

	for (size_t i = 0; i < count && !code; i++) {
		updates[i].share = &shares[i];
		if (!(code = plan(datapath, &updates[i], now, err)) &&
		    needs_switch(&updates[i], &datapath->config->rules[updates[i].index]))
			target = datapath_idle_config(datapath);
	}
	if (!code && target != datapath->config)
		*target = *datapath->config;
	for (size_t i = 0; i < count && !code; i++)
		write_share(&updates[i], &target->rules[updates[i].index],
			    target == datapath->config);
	if (!code && target != datapath->config)
		code = datapath_switch(datapath, err);
	for (size_t i = 0; i < count; i++) {
		if (!code && updates[i].tat.data)
			forgive(&updates[i], datapath_now_ns(datapath));
		view_close(&updates[i].tat);
	}
	return code;
}

static void read_total(const struct rule_view *view, uint64_t now_ns, struct share_reading *reading)
{
	uint64_t step_ns = reading->share.rate.period_ns / SHARE_FADING_STEPS;
	bool fades = view->rule->algorithm == ALGORITHM_SLIDING_WINDOW ||
		     view->rule->algorithm == ALGORITHM_SLIDING_LOG;
	struct key_usage usage = usage_read(view, 0, now_ns);

	reading->rolled = share_has_rolled_at(view->rule, now_ns);
	reading->size = usage.capacity;
	reading->tokens = usage.capacity - usage.used;
	reading->used = (uint64_t)usage.used;
	for (size_t i = 0; fades && i < SHARE_FADING_STEPS; i++)
		reading->fading[i] = (uint64_t)usage_read(view, 0, now_ns + i * step_ns).used;
}

static uint64_t amount_of(const struct rule_config *rule, struct counter counter)
{
	return rule->basis & BASIS_BYTES ? counter.bytes : counter.packets;
}

bool share_read(const struct datapath *datapath, const char *name, struct share_reading *reading)
{
	CLEANUP(rule_view_close) struct rule_view view = {0};
	int position = find_rule(datapath, name);
	const struct rule_config *rule;
	struct rule_counters counters;
	struct error ignored;

	if (position < 0)
		return false;
	rule = datapath_rule_at(datapath, (size_t)position);
	counters = datapath_rule_counters(datapath, (size_t)position);
	*reading = (struct share_reading){
		.share = recorded(rule),
		.demand = amount_of(rule, counters.passed) + amount_of(rule, counters.limited) -
			  amount_of(rule, counters.exempt),
		.refused = amount_of(rule, counters.limited),
		.refused_packets = counters.limited.packets,
	};
	reading->share.rule = name;
	if (!rule->key_parts && !rule_view_open(&datapath->maps, rule, &view, &ignored))
		read_total(&view, datapath_now_ns(datapath), reading);
	return true;
}

void shares_set_hosts(struct datapath *datapath, uint32_t hosts)
{
	for (uint32_t i = 0; i < datapath->config->rule_count; i++)
		datapath->config->rules[i].share.hosts = hosts;
}
