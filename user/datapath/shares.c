#include "datapath/shares.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/compile.h"
#include "datapath/private.h"
#include "datapath/tables.h"
#include <bpf/bpf.h>

_Static_assert(sizeof(struct share) <= sizeof(((struct share_config *)0)->record),
	       "a share fits its record");

static const enum lapse lapses[] = {
	[SHARE_STAYS] = LAPSE_NEVER,
	[SHARE_OPENS] = LAPSE_OPEN,
	[SHARE_CLOSES] = LAPSE_CLOSED,
	[SHARE_ROLLS] = LAPSE_ROLL,
};

/* One share on its way into the kernel. */
struct update {
	const struct share *share;
	const struct rule *rule;
	size_t index; /* into config.rules */
	struct limit limit;
	struct limit next;
	struct view level; /* of a total */
	uint64_t forgiven; /* tokens of debt, once the limit is in force */
};

static int find_rule(const struct datapath *datapath, const char *name)
{
	int position = datapath_rule_position(datapath, (uint32_t)name_hash(name));

	return position >= 0 && datapath_rule_at(datapath, (size_t)position)->extras & EXTRA_SHARE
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

static void change_debt(__u64 *level, const struct limit *limit, int64_t tokens, uint64_t now_ns)
{
	__u64 seen = __atomic_load_n(level, __ATOMIC_RELAXED), meter = limit_meter(limit, now_ns),
	      next;

	do
		next = meter + (uint64_t)MAX((int64_t)level_debt(limit, seen, meter) + tokens, 0);
	while (!__atomic_compare_exchange_n(level, &seen, next & ~LEVEL_FLAGS, false,
					    __ATOMIC_SEQ_CST, __ATOMIC_RELAXED));
}

/* Debt is added before a larger burst is in force, and forgiven after a smaller one is. */
static void plan_rate(struct update *update, const struct limit *old, struct moment now)
{
	const struct share *share = update->share;
	struct limit *limit = &update->limit;
	int64_t change;

	*limit =
		meter_plan(&(struct allowance){share->rate, share->burst, update->rule}, NULL, now);
	limit->horizon = MAX(limit->horizon, old->horizon);
	meter_scale(limit, share->rate_part, share->burst_part);
	limit->flags |= LIMIT_SHARED;
	limit->base = limit_meter(old, now.boot_ns);
	change = (int64_t)(limit->burst - old->burst) -
		 (int64_t)ldexp(share->credit, (int)meter_shift(share->rate.unit));
	if (same_limit(limit, old))
		*limit = *old;
	if (change > 0)
		change_debt(table_value(&update->level, 0), old, change, now.boot_ns);
	else
		update->forgiven = (uint64_t)-change;
}

/* A quota's meter stands still, and jumps past all that was used when the window changes. */
static void plan_quota(struct update *update, const struct rule_config *old)
{
	const struct share *share = update->share;
	unsigned int shift = meter_shift(share->rate.unit);
	uint64_t windows = share->window - recorded(old).window;
	uint64_t jump = MAX((share->rate.count << shift) + HORIZON_MARGIN,
			    windows ? 0 : old->share.next.base - old->limit.base);

	update->limit = (struct limit){
		.base = old->limit.base,
		.burst = share->allowance << shift,
		.horizon = 2 * jump,
		.flags = LIMIT_SHARED | LIMIT_STRICT | LIMIT_REFUSES_ON_CACHED_CLOCK,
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
		update->limit =
			meter_plan(&(struct allowance){share->rate, share->burst, update->rule},
				   &old->limit, now);
		return 0;
	}
	if ((code = view_table(&datapath->maps, &old->store.table, 1, &update->level, err)))
		return code;
	if (update->rule->algorithm == ALGORITHM_FIXED_WINDOW)
		plan_quota(update, old);
	else
		plan_rate(update, &old->limit, now);
	return 0;
}

static bool needs_switch(const struct update *update, const struct rule_config *old)
{
	return memcmp(&update->limit, &old->limit, sizeof(old->limit)) != 0 ||
	       memcmp(&update->next, &old->share.next, sizeof(old->limit)) != 0 ||
	       lapses[update->share->end] != old->share.lapse;
}

static void write_share(const struct update *update, struct rule_config *target, bool live)
{
	if (!live) {
		target->limit = update->limit;
		target->share.next = update->next;
		target->share.lapse = lapses[update->share->end];
		target->untidy |= (uint32_t)limit_needs_trimming(&target->limit);
	}
	__atomic_store_n(&target->share.ends_ns, update->share->ends_ns, __ATOMIC_RELAXED);
	memcpy(target->share.record, update->share, sizeof(*update->share));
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
		datapath_switch(datapath);
	for (size_t i = 0; i < count; i++) {
		/* With nothing to forgive, this keeps an idle level close to a meter that jumps. */
		if (!code && updates[i].level.data &&
		    (updates[i].forgiven ||
		     !level_debt(&updates[i].limit, *table_value(&updates[i].level, 0),
				 limit_meter(&updates[i].limit, now.boot_ns))))
			change_debt(table_value(&updates[i].level, 0), &updates[i].limit,
				    -(int64_t)updates[i].forgiven, datapath_now_ns(datapath));
		view_close(&updates[i].level);
	}
	return code;
}

bool share_read(const struct datapath *datapath, const char *name, struct share_reading *reading)
{
	int position = find_rule(datapath, name);
	const struct rule_config *rule;
	struct rule_counters counters;
	const struct limit *limit;
	uint64_t now_ns, debt;
	unsigned int shift;
	struct set set;

	if (position < 0)
		return false;
	rule = datapath_rule_at(datapath, (size_t)position);
	counters = datapath_rule_counters(datapath, (size_t)position);
	*reading = (struct share_reading){
		.share = recorded(rule),
		.demand = rule->counts_bytes ? counters.passed.bytes + counters.limited.bytes -
						       counters.exempt.bytes
					     : counters.passed.packets + counters.limited.packets -
						       counters.exempt.packets,
	};
	reading->share.rule = name;
	if (rule->key_parts ||
	    bpf_map_lookup_elem(datapath->maps.racks[SHELF_PAGE].inner_fds[rule->store.table.id],
				&(uint32_t){0}, &set))
		return true;
	now_ns = datapath_now_ns(datapath);
	reading->rolled = rule->share.lapse == LAPSE_ROLL && now_ns >= rule->share.ends_ns;
	limit = reading->rolled ? &rule->share.next : &rule->limit;
	shift = rule->counts_bytes ? BYTE_SHIFT : PACKET_SHIFT;
	debt = level_debt(limit, set.values[0], limit_meter(limit, now_ns));
	reading->tokens = ldexp((double)(int64_t)(limit->burst - debt), -(int)shift);
	reading->used = debt >> shift;
	return true;
}

void shares_set_hosts(struct datapath *datapath, uint32_t hosts)
{
	for (uint32_t i = 0; i < datapath->config->rule_count; i++)
		datapath->config->rules[i].share.hosts = hosts;
}

void shares_spare_flow(struct datapath *datapath, const struct prefix *remote, uint16_t remote_port,
		       uint16_t local_port, bool spare)
{
	struct shared *shared = datapath->maps.shared;
	struct own_flow *flow = &shared->own_flows[datapath->own_flow_count % MAX_OWN_FLOWS];

	/* A closed connection keeps its place until that is needed, so its last packets get out. */
	for (size_t i = 0; !spare && i < MAX_OWN_FLOWS; i++)
		if (shared->own_flows[i].local_port == local_port)
			datapath->own_flow_is_open[i] = false;
	if (!spare)
		return;
	for (size_t i = 0;
	     i < MAX_OWN_FLOWS && datapath->own_flow_is_open[flow - shared->own_flows]; i++)
		flow = &shared->own_flows[++datapath->own_flow_count % MAX_OWN_FLOWS];
	datapath->own_flow_is_open[datapath->own_flow_count++ % MAX_OWN_FLOWS] = true;
	shared->own_ports[flow->local_port / 64] &= ~(1ull << flow->local_port % 64);
	*flow = (struct own_flow){remote->address, remote_port, local_port, 0};
	for (size_t i = 0; i < MAX_OWN_FLOWS; i++)
		shared->own_ports[shared->own_flows[i].local_port / 64] |=
			(uint64_t)(shared->own_flows[i].local_port != 0)
			<< shared->own_flows[i].local_port % 64;
}
