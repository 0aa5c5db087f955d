/* What the command line hands to a command, and the commands themselves. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "policy/policy.h"

/* A command returns this for bad usage (exit 2); any other -errno is a failure (exit 1). */
#define ERROR_USAGE (-1000)

struct invocation {
	const char *command;
	const char *instance;
	char **arguments; /* those that are not options */
	size_t argument_count;

	const char *config; /* -c, or NULL */
	prefix_list hosts;  /* --host */
	bool json;
	bool verdicts;
};

/* Each returns 0, or a negative code with `err` set. An empty `err` exits 1 in silence. */
int command_run(const struct invocation *call, struct error *err);
int command_check(const struct invocation *call, struct error *err);
int command_status(const struct invocation *call, struct error *err);
int command_show(const struct invocation *call, struct error *err);
int command_replay(const struct invocation *call, struct error *err);
int command_detach(const struct invocation *call, struct error *err);
