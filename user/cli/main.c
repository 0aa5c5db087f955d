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

static int take_option(enum option_id id, const char *value, struct invocation *call,
		       struct error *err)
{
	const struct option_kind *kind = &option_kinds[id];
	void *field = (char *)call + kind->offset;

	/* The last one holds, so that it can follow an alias that has one. */
	if (id == OPTION_INSTANCE) {
		call->instance = value;
		return instance_check_name(value, err) ? ERROR_USAGE : 0;
	}
	if (id == OPTION_HOST)
		return prefix_parse(value, vector_add(&call->hosts), err)
			       ? error_wrap(err, -EINVAL, "--host")
			       : 0;
	if (!kind->value)
		*(bool *)field = true;
	else if (*(const char **)field)
		return error_set(err, ERROR_USAGE, "--%s is given twice", kind->name);
	else
		*(const char **)field = value;
	return 0;
}

/* `word` is the last that getopt_long() has finished, which for a letter may be an earlier one. */
static int refuse_option(const char *word, struct error *err)
{
	AUTO_FREE char *name = memory_format("%.*s", (int)strcspn(word, "="), word);
	struct guess guess = {.typed = name + strspn(name, "-")};

	if (optopt >= LONG_OPTION)
		return error_set(err, ERROR_USAGE, "--%s takes no value",
				 option_kinds[optopt - LONG_OPTION].name);
	if (optopt)
		return error_set(err, ERROR_USAGE, "unknown option -%s",
				 text_show((char[]){(char)optopt, '\0'}).text);
	for (int id = 0; id < OPTION_COUNT; id++)
		guess_consider(&guess, option_kinds[id].name);
	if (guess.best)
		return error_set(err, ERROR_USAGE, "unknown option %s; did you mean --%s?",
				 text_show(name).text, guess.best);
	return error_set(err, ERROR_USAGE, "unknown option %s", text_show(name).text);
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
		if (found == ':')
			return error_set(err, ERROR_USAGE, "%s needs a value", argv[optind - 1]);
		if (found == '?')
			return refuse_option(argv[optind - 1], err);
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
		call->help = true;
		call->arguments++, call->argument_count--;
	}
	if (code ||
	    (call->argument_count && (code = find_command(call->arguments[0], &command, err))))
		return code;
	if (call->version) {
		puts("weir " WEIR_VERSION);
		return 0;
	}
	if (call->help) {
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
