/* What the command line hands to a command, and the commands themselves. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "policy/list.h"

/* A command returns this for bad usage (exit 2); any other -errno is a failure (exit 1). */
#define ERROR_USAGE (-1000)

struct invocation {
	const char *command;
	const char *instance;
	char **arguments; /* those that are not options */
	size_t argument_count;

	const char *config; /* -c, or NULL */
	prefix_list hosts;  /* --host */
	const char *source; /* these three go to the controller as they were written */
	const char *duration;
	const char *confirm;
	const char *to; /* and these four */
	const char *port;
	const char *source_port;
	const char *interface;
	const char *live; /* --live, or NULL */
	const char *rate;
	const char *pcap;
	unsigned int patience_s; /* with the controller; 0 is the default */
	bool force;
	bool fleet;
	bool can_force; /* the command is one that can lock its caller out */
	bool json;
	bool verdicts;
};

/* Each returns 0, or a negative code with `err` set. An empty `err` exits 1 in silence. */
int command_run(const struct invocation *call, struct error *err);
int command_check(const struct invocation *call, struct error *err);
int command_status(const struct invocation *call, struct error *err);
int command_show(const struct invocation *call, struct error *err);
int command_replay(const struct invocation *call, struct error *err);
int command_suggest(const struct invocation *call, struct error *err);
int command_detach(const struct invocation *call, struct error *err);
int command_explain(const struct invocation *call, struct error *err);
int command_top(const struct invocation *call, struct error *err);
int command_monitor(const struct invocation *call, struct error *err);
int command_bans(const struct invocation *call, struct error *err);

/* The commands that change something, by what their arguments are. */
int command_on_rule(const struct invocation *call, struct error *err);
int command_on_prefixes(const struct invocation *call, struct error *err);
int command_pause(const struct invocation *call, struct error *err);
int command_undo(const struct invocation *call, struct error *err);
int command_apply(const struct invocation *call, struct error *err);

/* Where the caller's SSH session comes from, under sudo too. False if there is none. */
bool caller_ssh_peer(struct prefix *peer);

/* How long to watch. Leaves `duration_ns` as it is if there is no --for. */
int read_for(const struct invocation *call, uint64_t *duration_ns, struct error *err);

/* lists_load(), with progress on a terminal. */
int read_lists(const struct policy *policy, list_set *lists, struct error *err);
