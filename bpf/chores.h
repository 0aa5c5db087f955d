/* The chores of weir/chore.h. */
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
	__u64 meter, debt, next;
	struct set *set;

	set = rule ? table_line(&rule->store.table, line) : NULL;
	if (!set)
		return true;
	slot = slot_sight(&rule->store, (struct place){.set = set, .way = way, .line = line});
	if (rule->key_parts ? !slot.tag : way > 0)
		return true;
	if (slot.owner == OWNER_CHANGING)
		return false;
	limit = limit_of(rule, slot.owner);
	if (limit->flags & LIMIT_RETIRED)
		return slot_convert(rule, &slot, 0);

	meter = limit_meter(limit, clock_exact_ns());
	debt = level_debt(limit, slot.level, meter);
	if (debt > method_most_debt(rule, limit) && limit_needs_trimming(limit))
		next = level_moved(rule, slot.level, meter + method_most_debt(rule, limit));
	else if (!debt && meter - (slot.level & ~LEVEL_FLAGS) >= LONG_IDLE_TOKENS)
		next = level_moved(rule, 0, meter);
	else
		return true;
	return __sync_val_compare_and_swap(&set->values[bounded(way, SET_WAYS)], slot.level,
					   next) == slot.level;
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
	const struct chore *chore = &shared.chore;
	const struct set *set = table_line(&chore->from, line);
	__u64 hash, at = bounded(way, SET_WAYS);

	if (!set || !set->tags[at])
		return true;
	hash = hash_of_slot(line, set->tags[at], chore->from.sets);
	if (chore->kind == CHORE_MOVE_NOTES)
		return chore_add_note(&chore->to, hash, set->values[at]);
	if (chore->kind == CHORE_MOVE_PLACES)
		return place_move(rule, &chore->to, hash, set->values[at]);
	return !rule || slot_move(rule, hash, &(struct newcomer){0});
}

GLOBAL int chore_raise(const struct chore_debt *debt)
{
	const struct rule_config *rule;
	const struct limit *limit;
	struct sighting slot = {0};
	struct place place;
	__u64 now_ns, meter, *level;
	bool ledgered;

	if (!debt)
		return true;
	rule = &config_of(shared.generation)->rules[bounded(debt->rule, MAX_RULES)];
	ledgered = rule->method >= METHOD_WINDOW;
	place = table_find(&rule->store.table, debt->hash);
	if (!place.set)
		return true;
	if (place.way < NO_WAY)
		slot = slot_sight(&rule->store, place);
	limit = limit_of(rule, debt->owner);
	now_ns = clock_exact_ns();
	meter = limit_meter(limit, now_ns);
	if (place.way >= NO_WAY) {
		struct newcomer key = {.level = level_moved(rule, 0, meter),
				       .now_ns = now_ns,
				       .line = place.line,
				       .door = place.door,
				       .tag = place.tag,
				       .owner = debt->owner};

		/* A ledger is filled by the next try. */
		if (!ledgered)
			key.level = bucket_raised(rule, limit, key.level, meter, debt);
		return newcomer_lodge(rule, &key, RANK_REFUSED) != LODGING_RACED &&
		       !(ledgered && key.slot);
	}
	if (slot.tag != place.tag || slot.owner != debt->owner)
		return true;
	level = &place.set->values[bounded(place.way, SET_WAYS)];
	if (ledgered)
		return ledger_raise(rule, limit,
				    &(struct turn){.seen = slot.level,
						   .cost = debt->tokens,
						   .slot = slot.line * SET_WAYS + slot.way},
				    level, debt->until_ns);
	return __sync_val_compare_and_swap(level, slot.level,
					   bucket_raised(rule, limit, slot.level, meter, debt)) ==
	       slot.level;
}

GLOBAL int chore_slot(__u32 line, __u32 way)
{
	const struct chore *chore = &shared.chore;
	const struct rule_config *rule =
		&config_of(shared.generation)->rules[bounded(chore->rule, RULE_CONFIGS)];
	const struct chore_note *added = &chore->notes[bounded(line, CHORE_MAX_ITEMS)];

	if (chore->kind == CHORE_RAISE_DEBTS)
		return way || chore_raise(&chore->debts[bounded(line, CHORE_MAX_ITEMS)]);
	if (chore->kind == CHORE_ADD_NOTES)
		return way || chore_add_note(&chore->to, added->hash, added->note);
	return chore->kind == CHORE_TIDY_LEVELS ? chore_tidy(rule, line, way)
						: chore_move(rule, line, way);
}

/* After a race the next run does the same line again. */
static __always_inline void chore_step(void)
{
	__u32 line = shared.chore.next;

	for (__u32 way = 0; way < SET_WAYS; way++)
		if (!chore_slot(line, way))
			return;
	shared.chore.next = line + 1;
}
