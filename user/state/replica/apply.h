/*
 * Applies changes from the fleet's change log to a history. They also go into every state that the
 * history can return to, so a local `undo` or a missed `confirm` does not remove them. Needs no
 * kernel, file or clock.
 */
#pragma once

#include "state/ban_edit.h"
#include "state/history.h"

struct replica_batch {
	const struct log_record *items; /* new, to be retried, or due to be reverted */
	size_t count;
	/* If set, nothing is applied: all are recorded as failed for this reason. */
	const char *refusal;

	/* Results, which replica_batch_free() releases. */
	string_list log;
	ban_edit_list ban_edits;
	prefix_list unbanned;
	size_t prefix_count; /* of the changes of bans and allows; only the first are in the log */
	bool is_guarded;     /* some change was not forced */
};

/*
 * A change that cannot be applied is recorded as failed in the replica, and is no error. After an
 * error the history is fit only for history_free(), so pass a copy.
 */
int replica_apply(struct history *history, struct replica_batch *batch, uint64_t now_ns,
		  struct error *err);

/* `snapshot` with the fleet's rules and overrides laid over it. The caller releases the result. */
int replica_apply_over(struct history *history, struct snapshot *snapshot, uint64_t now_ns,
		       struct snapshot **result, struct error *err);

void replica_batch_free(struct replica_batch *batch);
