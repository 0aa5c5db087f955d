/*
 * A state on its way through many replicated changes. Each makes its log key what it says, whatever
 * that was, so to remove what is not there is no error. Needs no kernel, file or clock.
 */
#pragma once

#include "state/replica/replicated.h"

struct draft {
	struct state *state;
	struct policy policy;
	struct runtime_entries entries;
	bool policy_changed;
};

struct draft draft_start(struct state *state);

/* Not for `undo`. `until_ns` is for bans, allows and pauses. After an error it is as it was. */
int draft_apply(struct draft *draft, const struct change *change, uint64_t until_ns,
		struct error *err);

/* Puts the result in the state. */
int draft_finish(struct draft *draft, uint64_t now_ns, struct error *err);

void draft_free(struct draft *draft);
