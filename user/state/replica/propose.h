/* Turns a command with --fleet into records for the change log. Needs no kernel, file or clock. */
#pragma once

#include "state/ban_list.h"
#include "state/history.h"

struct proposal {
	const struct history *history; /* its replica has just caught up with Redis */
	const struct change *change;
	const struct state *after; /* what the change would make of this host */
	const char *author;
	uint64_t now_ms;
	const struct ban_list *bans;
};

/* Appends the records to write. The caller frees `items`, even after an error. */
int propose(const struct proposal *in, log_record_list *items, struct error *err);

/*
 * The same for a change of bans or allows, which may need many batches. Makes one, from the prefix
 * at `done` on, and moves `done` past it. A ban that the fleet has for longer gives no record.
 */
int propose_prefixes(const struct proposal *in, size_t *done, log_record_list *items,
		     struct error *err);
