/* What a new controller makes of the stored state, the policy file and what the kernel has. */
#pragma once

#include "daemon/changes/commit.h"
#include "daemon/changes/loader.h"
#include "daemon/systemd.h"

struct start {
	const char *instance;
	struct event_base *base;
	struct committer *committer; /* gets its history, datapath and fleet */
	struct service *service;
	struct load *load; /* the first reload */

	/* Results, also after an error. */
	char *pins;	/* the caller frees it; NULL if the kernel has not been touched */
	bool took_over; /* an earlier controller had left limits in force */
};

/* Puts the file in force or, if that is refused, the last good policy. */
int start_enforcing(struct start *start, struct error *err);
