/* The chores of weir/maintenance.h. */
#pragma once

#include "notes.h"
#include "places.h"
#include "raise.h"

/* A level that is this far behind is moved up, so that the meter cannot wrap around to it. */
#define LONG_IDLE_TOKENS (1ull << 60)

/* Each of these is for one slot, and false after a race. */
GLOBAL int chore_tidy(const struct rule_config *rule, __u32 line, __u32 way)
{
	const struct limit *limit;
	struct sighting slot;
	__u64 now_tokens, debt, next;
	struct table_set *set;

	set = rule ? table_line(&rule->tables.table, line) : NULL;
	if (!set)
		return true;
	slot = slot_sight(&rule->tables, (struct place){.set = set, .way = way, .line = line});
	if (rule->key_parts ? !slot.tag : way > 0)
		return true;
	if (slot.owner == OVERRIDE_ID_CHANGING)
		return false;
	limit = limit_of(rule, slot.owner);
	if (limit->flags & LIMIT_RETIRED)
		return slot_convert(rule, &slot, 0);

	now_tokens = token_clock(limit, clock_exact_ns());
	debt = tat_debt(limit, slot.tat, now_tokens);
	if (debt > method_most_debt(rule, limit) && limit_needs_trimming(limit))
		next = level_moved(rule, slot.tat, now_tokens + method_most_debt(rule, limit));
	else if (!debt && now_tokens - (slot.tat & ~TAT_FLAGS) >= LONG_IDLE_TOKENS)
		next = level_moved(rule, 0, now_tokens);
	else
		return true;
	return __sync_val_compare_and_swap(&set->values[bounded(way, SET_WAYS)], slot.tat, next) ==
	       slot.tat;
}

/* What the table has learnt by itself is newer. */
static __always_inline bool chore_add_note(const struct table_ref *table, __u64 hash, __u64 note)
{
	__u64 now_ns = clock_exact_ns();

	return !(note & note_live_mask(note, now_ns)) || note_read(table, hash, now_ns) ||
	       note_try_put(table, hash, note, now_ns);
}

GLOBAL int chore_move(const struct rule_config *rule, __u32 line, __u32 way)
{
	const struct maintenance_job *job = &global.job;
	const struct table_set *set = table_line(&job->from, line);
	__u64 hash, at = bounded(way, SET_WAYS);

	if (!set || !set->tags[at])
		return true;
	hash = hash_of_slot(line, set->tags[at], job->from.sets);
	if (job->kind == JOB_MIGRATE_FLOWS)
		return chore_add_note(&job->to, hash, set->values[at]);
	if (job->kind == JOB_MIGRATE_CONNECTIONS)
		return place_move(rule, &job->to, hash, set->values[at]);
	return !rule || slot_move(rule, hash, &(struct newcomer){0});
}

GLOBAL int chore_raise(const struct job_debt *debt)
{
	const struct rule_config *rule;
	const struct limit *limit;
	struct sighting slot = {0};
	struct place place;
	__u64 now_ns, now_tokens, *tat;
	bool ledgered;

	if (!debt)
		return true;
	rule = &config_of(global.generation)->rules[bounded(debt->rule, MAX_RULES)];
	ledgered = rule->method >= METHOD_WINDOW;
	place = table_find(&rule->tables.table, debt->hash);
	if (!place.set)
		return true;
	if (place.way < NO_WAY)
		slot = slot_sight(&rule->tables, place);
	limit = limit_of(rule, debt->owner);
	now_ns = clock_exact_ns();
	now_tokens = token_clock(limit, now_ns);
	if (place.way >= NO_WAY) {
		struct newcomer key = {.tat = level_moved(rule, 0, now_tokens),
				       .now_ns = now_ns,
				       .line = place.line,
				       .header = place.header,
				       .tag = place.tag,
				       .owner = debt->owner};

		/* A ledger is filled by the next try. */
		if (!ledgered)
			key.tat = bucket_raised(rule, limit, key.tat, now_tokens, debt);
		return newcomer_lodge(rule, &key, RANK_REFUSED) != LODGING_RACED &&
		       !(ledgered && key.slot);
	}
	if (slot.tag != place.tag || slot.owner != debt->owner)
		return true;
	tat = &place.set->values[bounded(place.way, SET_WAYS)];
	if (ledgered)
		return ledger_raise(rule, limit,
				    &(struct turn){.seen = slot.tat,
						   .cost = debt->tokens,
						   .slot = slot.line * SET_WAYS + slot.way},
				    tat, debt->until_ns);
	return __sync_val_compare_and_swap(
		       tat, slot.tat, bucket_raised(rule, limit, slot.tat, now_tokens, debt)) ==
	       slot.tat;
}

GLOBAL int chore_slot(__u32 line, __u32 way)
{
	const struct maintenance_job *job = &global.job;
	const struct rule_config *rule =
		&config_of(global.generation)->rules[bounded(job->rule, RULE_CONFIGS)];
	const struct job_flow *added = &job->notes[bounded(line, JOB_MAX_ITEMS)];

	if (job->kind == JOB_RAISE_DEBTS)
		return way || chore_raise(&job->debts[bounded(line, JOB_MAX_ITEMS)]);
	if (job->kind == JOB_ADD_FLOWS)
		return way || chore_add_note(&job->to, added->hash, added->note);
	return job->kind == JOB_SWEEP_KEYS ? chore_tidy(rule, line, way)
					   : chore_move(rule, line, way);
}

/* After a race the next run does the same line again. */
static __always_inline void chore_step(void)
{
	__u32 line = global.job.next;

	for (__u32 way = 0; way < SET_WAYS; way++)
		if (!chore_slot(line, way))
			return;
	global.job.next = line + 1;
}
