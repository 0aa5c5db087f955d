/*
 * What decrees make of a history. They go into each state that it can go back to as well, so a
 * host's own `undo` or missed `confirm` takes none away. Needs no kernel, file or clock.
 */
#pragma once

#include "state/history.h"

struct enactment {
	const struct standing_item *items; /* new, or to be tried again, or due to go back */
	size_t count;
	const char *refusal; /* if set, they are only noted, as having failed for this reason */

	/* Results, which enactment_free() releases. */
	string_list log;
	prefix_list unbanned;
	bool is_guarded; /* some change was not forced */
};

/*
 * A decree that cannot be applied is noted in the ledger, and is no error. After an error the
 * history is fit only for history_free(), so give it a copy.
 */
int enact(struct history *history, struct enactment *enactment, uint64_t now_ns, struct error *err);

/* `plan` with the fleet's rules and overrides laid over it. The caller releases the result. */
int enact_over_plan(struct history *history, struct plan *plan, uint64_t now_ns,
		    struct plan **result, struct error *err);

void enactment_free(struct enactment *enactment);
