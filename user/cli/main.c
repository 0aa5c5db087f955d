/* Reads the command line, runs one command, and turns its result into an exit status. */
#include <errno.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "cli/commands.h"
#include "cli/complete.h"
#include "cli/manual.h"
#include "daemon/instance.h"
#include "policy/text.h"

/* What getopt_long() returns for a long option, less its id. */
#define LONG_OPTION 256

static int take_once(enum option_id id, const char *value, const char **field, struct error *err)
{
	if (*field)
		return error_set(err, ERROR_USAGE, "--%s is given twice", option_kinds[id].name);
	*field = value;
	return 0;
}

static int take_option(enum option_id id, const char *value, struct invocation *call,
		       struct error *err)
{
	switch (id) {
	case OPTION_INSTANCE:
		call->instance = value;
		return instance_check_name(value, err) ? ERROR_USAGE : 0;
	case OPTION_CONFIG:
		call->config = value;
		return 0;
	case OPTION_HOST:
		return prefix_parse(value, vector_add(&call->hosts), err)
			       ? error_wrap(err, -EINVAL, "--host")
			       : 0;
	case OPTION_SOURCE:
		return take_once(id, value, &call->source, err);
	case OPTION_LIVE:
		return take_once(id, value, &call->live, err);
	case OPTION_FOR:
		return take_once(id, value, &call->duration, err);
	case OPTION_CONFIRM:
		return take_once(id, value, &call->confirm, err);
	case OPTION_TO:
		return take_once(id, value, &call->to, err);
	case OPTION_PORT:
		return take_once(id, value, &call->port, err);
	case OPTION_SOURCE_PORT:
		return take_once(id, value, &call->source_port, err);
	case OPTION_INTERFACE:
		return take_once(id, value, &call->interface, err);
	case OPTION_RATE:
		return take_once(id, value, &call->rate, err);
	case OPTION_PCAP:
		return take_once(id, value, &call->pcap, err);
	case OPTION_FORCE:
		call->force = true;
		return 0;
	case OPTION_FLEET:
		call->fleet = true;
		return 0;
	case OPTION_JSON:
		call->json = true;
		return 0;
	case OPTION_VERDICTS:
		call->verdicts = true;
		return 0;
	default:
		return 0;
	}
}

/* Options may stand before and after the command. `given` gets a bit for each. */
static int read_options(int argc, char **argv, struct invocation *call, unsigned int *given,
			struct error *err)
{
	struct option options[OPTION_COUNT + 1] = {0};
	int found, code = 0;

	for (int id = 0; id < OPTION_COUNT; id++)
		options[id] = (struct option){option_kinds[id].name, option_kinds[id].value != NULL,
					      NULL, LONG_OPTION + id};
	while (!code && (found = getopt_long(argc, argv, ":c:h", options, NULL)) != -1) {
		if (found == '?' || found == ':')
			return error_set(err, ERROR_USAGE,
					 found == ':' ? "%s needs a value" : "unknown option %s",
					 argv[optind - 1]);
		for (unsigned int id = 0; id < OPTION_COUNT; id++) {
			if (found == option_kinds[id].letter || found == LONG_OPTION + (int)id) {
				*given |= 1u << id;
				code = take_option(id, optarg, call, err);
			}
		}
	}
	call->arguments = argv + optind;
	call->argument_count = (size_t)(argc - optind);
	return code;
}

static int find_command(const char *name, const struct command **command, struct error *err)
{
	struct guess guess = {.typed = name};

	for (*command = commands; (*command)->name; (*command)++) {
		if (!strcmp((*command)->name, name))
			return 0;
		guess_consider(&guess, (*command)->name);
	}
	*command = NULL;
	if (guess.best)
		return error_set(err, ERROR_USAGE, "unknown command %s; did you mean \"%s\"?",
				 text_quote(name).text, guess.best);
	return error_set(err, ERROR_USAGE, "unknown command %s", text_quote(name).text);
}

static int check_usage(const struct command *command, const struct invocation *call,
		       unsigned int given, struct error *err)
{
	for (unsigned int id = OPTION_FIRST_OWN; id < OPTION_COUNT; id++)
		if (given & ~command->options & 1u << id)
			return error_set(err, ERROR_USAGE, "%s takes no --%s", command->name,
					 option_kinds[id].name);
	if (call->argument_count < command->least_arguments ||
	    call->argument_count > command->most_arguments)
		return error_set(err, ERROR_USAGE, "usage: weir %s %s", command->name,
				 command->usage);
	return 0;
}

static int dispatch(int argc, char **argv, struct invocation *call, struct error *err)
{
	const struct command *command = NULL;
	unsigned int given = 0;
	int code = read_options(argc, argv, call, &given, err);

	if (!code && call->argument_count && !strcmp(call->arguments[0], "help")) {
		given |= 1u << OPTION_HELP;
		call->arguments++, call->argument_count--;
	}
	if (code ||
	    (call->argument_count && (code = find_command(call->arguments[0], &command, err))))
		return code;
	if (given & 1u << OPTION_VERSION) {
		puts("weir " WEIR_VERSION);
		return 0;
	}
	if (given & 1u << OPTION_HELP) {
		help_print(command, stdout);
		return 0;
	}
	if (!command) {
		help_print(NULL, stderr);
		return ERROR_USAGE;
	}
	call->command = command->name;
	call->can_force = command->options & 1u << OPTION_FORCE;
	call->arguments++, call->argument_count--;
	code = check_usage(command, call, given, err);
	return code ? code : command->run(call, err);
}

/* The shells and the Makefile call these. Their words are not options, and help leaves them out. */
static bool run_hidden(int argc, char **argv)
{
	if (argc > 1 && !strcmp(argv[1], "_complete"))
		complete_print(argv + 2, (size_t)argc - 2);
	else if (argc == 2 && !strcmp(argv[1], "_manual"))
		manual_fill(stdin, stdout);
	else
		return false;
	return true;
}

int main(int argc, char **argv)
{
	struct invocation call = {.instance = "default"};
	struct error err = {0};
	int code = run_hidden(argc, argv) ? 0 : dispatch(argc, argv, &call, &err);

	if ((fflush(stdout) || ferror(stdout)) && !code)
		code = error_system(&err, errno ? -errno : -EIO, "cannot write the output");
	if (code && *err.text)
		log_line("%s", err.text);
	if (code == ERROR_USAGE && *err.text)
		fprintf(stderr, "See `weir %s%s--help`.\n", call.command ? call.command : "",
			call.command ? " " : "");
	free(call.hosts.items);
	return code == ERROR_USAGE ? 2 : code != 0;
}
