#include "state/history.h"

#include "base/clock.h"
#include "policy/redis.h"

struct history history_copy(const struct history *history)
{
	struct history copy = {.deadline_ns = history->deadline_ns,
			       .undo_deadline_ns = history->undo_deadline_ns,
			       .rule_undos = rule_undos_copy(&history->rule_undos),
			       .replica = replica_hold(history->replica),
			       .redis_offset_ms = history->redis_offset_ms};

	for (enum state_id id = 0; id < STATE_COUNT; id++)
		state_assign(&copy.states[id], &history->states[id]);
	return copy;
}

void history_free(struct history *history)
{
	for (enum state_id id = 0; id < STATE_COUNT; id++)
		state_release(&history->states[id]);
	rule_undos_free(&history->rule_undos);
	replica_release(&history->replica);
}

bool history_same(const struct history *a, const struct history *b)
{
	for (enum state_id id = 0; id < STATE_COUNT; id++)
		if (!state_same(&a->states[id], &b->states[id]))
			return false;
	return a->deadline_ns == b->deadline_ns && a->undo_deadline_ns == b->undo_deadline_ns &&
	       rule_undos_same(&a->rule_undos, &b->rule_undos) &&
	       replica_same(a->replica, b->replica);
}

bool history_is_pending(const struct history *history)
{
	return history->states[STATE_FALLBACK].snapshot != NULL;
}

uint64_t history_redis_ms(const struct history *history, uint64_t now_ns)
{
	return now_ns / NS_PER_MS + history->redis_offset_ms;
}

void history_match_replica(struct history *history)
{
	const struct policy *policy = &history->states[STATE_NOW].snapshot->policy;

	if (replica_belongs(history->replica, policy))
		return;
	replica_release(&history->replica);
	if (policy->redis)
		history->replica = replica_new(policy->redis->prefix);
}
