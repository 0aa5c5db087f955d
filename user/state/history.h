/*
 * The state in force, and those that `undo` and a missed `confirm` go back to. Needs no kernel,
 * file or clock.
 *
 * While changes wait for `confirm`, any other is made to the fallback as well, so that going back
 * loses nothing that was acknowledged.
 */
#pragma once

#include "state/replica/replica.h"
#include "state/rule_undo.h"

enum state_id {
	STATE_NOW,
	STATE_FALLBACK, /* if changes wait for `confirm` */
	STATE_UNDO,	/* the first two states, as they were before the last change */
	STATE_UNDO_FALLBACK,
	STATE_FILE, /* the policy file, when it was last read */
	STATE_COUNT,
};

struct history {
	struct state states[STATE_COUNT];
	uint64_t deadline_ns; /* each of these counts only if its fallback is there */
	uint64_t undo_deadline_ns;
	rule_undo_list rule_undos;
	struct replica *replica;  /* NULL while the policy names no Redis */
	uint64_t redis_offset_ms; /* Redis's clock less the boot clock, as last seen */
};

/* What to tell the operator about a change. outcome_free() releases it. */
struct outcome {
	string_list changes;
	string_list undone; /* live changes that a whole new policy took away */
};

struct history history_copy(const struct history *history);
void history_free(struct history *history);
bool history_same(const struct history *a, const struct history *b);
bool history_is_pending(const struct history *history);
uint64_t history_redis_ms(const struct history *history, uint64_t now_ns);

/*
 * If the policy in force names another fleet than the replica's, starts an empty replica. If it
 * names no Redis, drops the replica.
 */
void history_match_replica(struct history *history);

/* Applies one change. After an error the history is fit only for history_free(), so pass a copy. */
int history_step(struct history *history, const struct change *change, uint64_t now_ns,
		 struct outcome *outcome, struct error *err);

/* How the policy in force differs from the file. */
string_list history_live_changes(const struct history *history);

void outcome_free(struct outcome *outcome);
