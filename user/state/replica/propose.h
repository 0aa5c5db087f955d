/* Turns a command with --fleet into records for the change log. Needs no kernel, file or clock. */
#pragma once

#include "state/history.h"

struct proposal {
	const struct history *history; /* its replica has just caught up with Redis */
	const struct change *change;
	const struct state *after; /* what the change would make of this host */
	const char *author;
	uint64_t now_ms;
};

/* Appends the records to write. The caller frees `items`, even after an error. */
int propose(const struct proposal *in, log_record_list *items, struct error *err);
