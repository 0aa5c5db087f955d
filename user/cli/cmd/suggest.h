/* The two places that `weir suggest` takes its traffic from. */
#pragma once

#include "cli/command.h"
#include "suggest/advice.h"

struct suggestion {
	prefix_list hosts;
	struct survey *survey;
	struct advice advice;
	uint64_t missed; /* packets that a live capture could not keep up with */
};

/* Each completes the hosts, and fills the survey. */
int suggest_from_file(const char *path, struct suggestion *suggestion, struct error *err);
int suggest_from_interface(const struct invocation *call, struct suggestion *suggestion,
			   struct error *err);
