/* The one table of commands and the one of options, which parsing and help both read. */
#pragma once

#include "cli/command.h"

enum option_id {
	OPTION_INSTANCE,
	OPTION_JSON,
	OPTION_HELP,
	OPTION_VERSION,
	OPTION_CONFIG,
	OPTION_HOST,
	OPTION_VERDICTS,
	OPTION_LIVE,
	OPTION_SOURCE,
	OPTION_FOR,
	OPTION_CONFIRM,
	OPTION_FORCE,
	OPTION_FLEET,
	OPTION_QUIET,
	OPTION_BASE,
	OPTION_DRY_RUN,
	OPTION_IF_THERE,
	OPTION_TO,
	OPTION_PROTO,
	OPTION_PORT,
	OPTION_SOURCE_PORT,
	OPTION_TTL,
	OPTION_TCP_FLAGS,
	OPTION_TCP_WINDOW,
	OPTION_INTERFACE,
	OPTION_RATE,
	OPTION_PCAP,
	OPTION_BY,
	OPTION_REASON,
	OPTION_WITHIN,
	OPTION_ALL,
	OPTION_COUNT,
};

/* The options before this one go with every command. */
#define OPTION_FIRST_OWN OPTION_CONFIG

struct option_kind {
	const char *name;
	char letter;
	const char *value; /* what it takes, or NULL */
	const char *help;
	size_t offset; /* in struct invocation: of the value's text or, with no value, of a bool */
};

extern const struct option_kind option_kinds[OPTION_COUNT];

struct command {
	const char *name;
	const char *usage;
	const char *summary;
	int (*run)(const struct invocation *call, struct error *err);
	size_t least_arguments;
	size_t most_arguments;
	unsigned int options; /* a bit for each of its own */
	bool takes_rule_keys;
};

/* Ends with a row whose name is NULL. */
extern const struct command commands[];

/* For all commands if `command` is NULL. */
void help_print(const struct command *command, FILE *out);
