/*
 * What replicated changes make of a history. They go into each state that it can go back to as
 * well, so a host's own `undo` or missed `confirm` takes none away. Needs no kernel, file or clock.
 */
#pragma once

#include "state/history.h"

struct replica_batch {
	const struct log_record *items; /* new, or to be tried again, or due to go back */
	size_t count;
	const char *refusal; /* if set, they are only noted, as having failed for this reason */

	/* Results, which replica_batch_free() releases. */
	string_list log;
	prefix_list unbanned;
	bool is_guarded; /* some change was not forced */
};

/*
 * A replicated change that cannot be applied is noted in the replica, and is no error. After an
 * error the history is fit only for history_free(), so give it a copy.
 */
int replica_apply(struct history *history, struct replica_batch *batch, uint64_t now_ns,
		  struct error *err);

/* `snapshot` with the fleet's rules and overrides laid over it. The caller releases the result. */
int replica_apply_over(struct history *history, struct snapshot *snapshot, uint64_t now_ns,
		       struct snapshot **result, struct error *err);

void replica_batch_free(struct replica_batch *batch);
