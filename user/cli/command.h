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

	prefix_list hosts; /* --host */

	/* Each option as it was written, or NULL. */
	const char *config;
	const char *base;
	const char *source;
	const char *duration; /* --for */
	const char *confirm;
	const char *by;
	const char *reason;
	const char *within;
	const char *to;
	const char *port;
	const char *source_port;
	const char *proto;
	const char *ttl;
	const char *tcp_flags;
	const char *tcp_window;
	const char *interface;
	const char *live;
	const char *rate;
	const char *pcap;

	unsigned int patience_s; /* with the controller; 0 is the default */
	bool all;
	bool force;
	bool fleet;
	bool quiet;
	bool dry_run;
	bool if_there;
	bool can_force; /* the command is one that can lock its caller out */
	bool json;
	bool verdicts;
	bool help;
	bool version;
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
int command_incidents(const struct invocation *call, struct error *err);
int command_bans(const struct invocation *call, struct error *err);

/* The commands that change something, by what their arguments are. */
int command_on_rule(const struct invocation *call, struct error *err);
int command_unban(const struct invocation *call, struct error *err);
int command_on_prefixes(const struct invocation *call, struct error *err);
int command_pause(const struct invocation *call, struct error *err);
int command_undo(const struct invocation *call, struct error *err);
int command_apply(const struct invocation *call, struct error *err);
