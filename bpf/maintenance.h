/* The jobs of weir/maintenance.h. Each function here is for one slot, and false after a race. */
#pragma once

#include "conntrack/connlimit_table.h"
#include "filter/control_limits.h"
#include "filter/resize.h"

/* A TAT that is this far behind is moved up, so that the token clock cannot wrap around to it. */
#define LONG_IDLE_TOKENS (1ull << 60)

/* The weight that a fleet's heavy key starts with. */
#define HEAVY_KEY_WEIGHT 2

GLOBAL int job_sweep(const struct rule_config *rule, __u32 line, __u32 way)
{
	struct table_set *set = rule ? rule_line(rule, line) : NULL;
	__u64 now_tokens, debt, most, at = bounded(way, SET_WAYS);
	const struct limit *limit;
	struct slot_snapshot slot;

	if (!rule || !set)
		return true;
	slot = slot_read(&rule->tables, set, line, at);
	if (slot.override_id == OVERRIDE_ID_CHANGING)
		return false;
	limit = override_limit(rule, slot.override_id);
	if (HAS(FEATURE_OVERRIDES) && limit->flags & LIMIT_RETIRED)
		return slot_convert(rule, &slot, 0);

	now_tokens = token_clock(limit, clock_exact_ns());
	debt = tat_debt(limit, slot.tat, now_tokens);
	if (!debt)
		return now_tokens - (slot.tat & ~TAT_FLAGS) < LONG_IDLE_TOKENS ||
		       compare_and_swap(&set->values[at], slot.tat, tat_moved(rule, 0, now_tokens));
	/*
	 * An estimate is settled too: its margin is in tokens, and a slower rate would stretch it.
	 */
	most = rule_most_debt(rule, limit);
	if (!limit_needs_trimming(limit) || (debt <= most && !(slot.tat & TAT_ESTIMATED)))
		return true;
	return compare_and_swap(
		&set->values[at], slot.tat,
		tat_moved(rule, slot.tat, now_tokens + (debt < most ? debt : most)));
}

/* What the table has learnt by itself is newer. */
GLOBAL int job_add_flow(__u64 hash, __u64 entry)
{
	const struct maintenance_job *job = &global.job;
	bool is_client = flow_state(entry) == FLOW_KNOWN;
	__u64 now_ns = clock_exact_ns();
	__u64 own = lookup_read(is_client ? table_find(&job->to, CLASS_KNOWN, hash)
					  : table_find(&job->to, CLASS_FLOWS, hash));

	if (!flow_unless_expired(entry, now_ns))
		return true;
	if (!is_client)
		return flow_unless_expired(own, now_ns) ||
		       flow_try_put(&job->to, hash, 0, entry, now_ns);
	return (own && flow_age_ticks(own, now_ns) <= flow_age_ticks(entry, now_ns)) ||
	       flow_age_ticks(entry, now_ns) >= job->known_ticks ||
	       known_try_put(&job->to, hash, entry, now_ns, job->known_ticks);
}

INLINE const struct table_set *job_source_line(__u32 line)
{
	const struct table_ref *from = &global.job.from;

	if (from->size_class == CLASS_KNOWN)
		return table_line(from, CLASS_KNOWN, line);
	return from->size_class == CLASS_FLOWS ? table_line(from, CLASS_FLOWS, line)
					       : table_line(from, CLASS_KEYS, line);
}

GLOBAL int job_migrate(const struct rule_config *rule, __u32 line, __u32 way)
{
	const struct maintenance_job *job = &global.job;
	const struct table_set *set = job_source_line(line);
	__u64 hash, at = bounded(way, SET_WAYS);

	if (!rule || !set || !set->tags[at])
		return true;
	hash = hash_of_slot(line, set->tags[at], job->from.sets);
	if (job->kind == JOB_MIGRATE_FLOWS)
		return job_add_flow(hash, set->values[at]);
	if (job->kind == JOB_MIGRATE_CONNECTIONS)
		return !HAS(FEATURE_CONNECTIONS) ||
		       connlimit_migrate(rule, &job->to, hash, set->values[at]);
	return !HAS(FEATURE_RESIZE) || key_migrate(rule, hash, &(struct slot_snapshot){0});
}

/* A key that has no slot gets an empty one, which the next try raises. */
GLOBAL int job_make_room(const struct rule_config *rule, const struct job_debt *debt)
{
	struct slot_snapshot key = {.weight = HEAVY_KEY_WEIGHT};

	if (!rule || !debt)
		return true;
	key.override_id = debt->override_id;
	key.tat = tat_moved(rule, 0,
			    token_clock(override_limit(rule, key.override_id), clock_exact_ns()));
	return key_adopt(rule, debt->hash, &key) == OUTCOME_REFUSED;
}

#define KEY_HAS_NO_SLOT 2

GLOBAL int job_raise(const struct rule_config *rule, const struct job_debt *debt)
{
	struct request req = {.rule = rule};
	struct slot_snapshot slot;
	struct lookup at;

	if (!rule || !debt)
		return true;
	at = table_find(&rule->tables.table, CLASS_KEYS, debt->hash);
	if (!at.set || at.way >= SET_WAYS)
		return KEY_HAS_NO_SLOT;
	at.way = bounded(at.way, SET_WAYS);
	slot = slot_read(&rule->tables, at.set, at.line, at.way);
	if (slot.tag != at.tag || slot.override_id != debt->override_id)
		return true;
	if (tat_is_locked(rule, slot.tat))
		return false;
	req.limit = override_limit(rule, debt->override_id);
	req.tat = &at.set->values[at.way];
	req.seen = slot.tat;
	req.extension = extension_find(&rule->tables, slot.number);
	request_set_time(&req, clock_exact_ns());
	return algorithm_raise(&req, debt);
}

INLINE bool job_do_item(const struct config *config, __u32 item)
{
	const struct maintenance_job *job = &global.job;
	const struct job_flow *flow = &job->flows[bounded(item, JOB_MAX_ITEMS)];
	const struct job_debt *debt = &job->debts[bounded(item, JOB_MAX_ITEMS)];
	const struct rule_config *rule = &config->rules[bounded(debt->rule, MAX_RULES)];
	int done;

	if (job->kind == JOB_ADD_FLOWS)
		return job_add_flow(flow->hash, flow->entry);
	if (job->kind == JOB_ADD_NEIGHBOURS)
		return neighbour_add(&job->to, flow->hash, clock_exact_ns());
	if (!HAS(FEATURE_HEAVY_KEYS))
		return true;
	done = job_raise(rule, debt);
	return done == KEY_HAS_NO_SLOT ? job_make_room(rule, debt) : done;
}

INLINE bool job_do_line(const struct config *config, __u32 line)
{
	const struct rule_config *rule = &config->rules[bounded(global.job.rule, MAX_RULES)];

	for (__u32 way = 0; way < SET_WAYS; way++)
		if (!(global.job.kind == JOB_SWEEP_KEYS ? job_sweep(rule, line, way)
							: job_migrate(rule, line, way)))
			return false;
	return true;
}

/* After a race the next run does the same again. */
INLINE void maintenance_step(void)
{
	const struct config *config = config_of(global.generation);
	struct maintenance_job *job = &global.job;
	struct cpu_state *cpu = this_cpu();

	if (!cpu)
		return;
	WRITE_ONCE(cpu->in_maintenance, true);
	if (job->kind == JOB_ADD_FLOWS || job->kind == JOB_ADD_NEIGHBOURS ||
			    job->kind == JOB_RAISE_DEBTS
		    ? job_do_item(config, job->next)
		    : job_do_line(config, job->next))
		job->next++;
	WRITE_ONCE(cpu->in_maintenance, false);
}
