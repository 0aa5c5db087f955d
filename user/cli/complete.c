#include "cli/complete.h"

#include <net/if.h>
#include <string.h>

#include "cli/client.h"
#include "cli/commands.h"
#include "daemon/instance.h"
#include "policy/keys/keys.h"

#define PATIENCE_S 2

/* What the finished words say. */
struct line {
	const char *instance;
	const struct command *command;
	size_t arguments;
	const struct option_kind *waiting; /* for its value */
	bool wants_help;
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static void offer(const char *typed, const char *word, const char *help)
{
	if (starts_with(word, typed))
		printf("%s%s%s\n", word, help ? "\t" : "", help ? help : "");
}

/* Offers an item for the end of a list such as "tcp,u". */
static void offer_item(const char *typed, const char *item)
{
	const char *comma = strrchr(typed, ',');
	AUTO_FREE char *word =
		memory_format("%.*s%s", comma ? (int)(comma + 1 - typed) : 0, typed, item);

	offer(typed, word, NULL);
}

static void offer_interfaces(const char *typed)
{
	struct if_nameindex *all = if_nameindex();

	for (const struct if_nameindex *each = all; each && each->if_name; each++)
		offer_item(typed, each->if_name);
	if (all)
		if_freenameindex(all);
}

static void offer_rules(const char *typed, const char *instance)
{
	/* A controller that is stuck must not hang the shell. */
	struct invocation call = {
		.command = "status", .instance = instance, .patience_s = PATIENCE_S};
	json_auto_t *status = NULL;
	struct error ignored;
	const char *name;
	json_t *rule;
	size_t i;

	if (instance_check_name(instance, &ignored) ||
	    client_ask(&call, json_object(), &status, &ignored))
		return;
	json_array_foreach(json_object_get(status, "rules"), i, rule)
		if (!json_unpack(rule, "{ss}", "name", &name))
			offer(typed, name, NULL);
}

static void offer_values(const char *typed, const struct key *key)
{
	const char *word;

	if (key->type->is_path)
		puts(COMPLETE_FILES);
	if (starts_with(key->name, "interface"))
		offer_interfaces(typed);
	for (const struct word *each = key->words; each && each->name; each++)
		offer_item(typed, each->name);
	for (size_t i = 0; key->type->word && (word = key->type->word(i)); i++)
		offer_item(typed, word);
}

/* `kind` starts with a placeholder of the tables, such as "FILE" or "[RULE] --for DURATION". */
static void offer_kind(const char *typed, const char *kind, const struct line *line)
{
	kind += *kind == '[';
	if (starts_with(kind, "FILE") || starts_with(kind, "CAPTURE") || starts_with(kind, "DIR"))
		puts(COMPLETE_FILES);
	else if (starts_with(kind, "IFACE"))
		offer_interfaces(typed);
	else if (starts_with(kind, "RULE"))
		offer_rules(typed, line->instance);
	else if (starts_with(kind, "PROTO"))
		offer_values(typed, keys_find(&rule_keys, "proto"));
	else if (starts_with(kind, "FLAGS"))
		offer_values(typed, keys_find(&rule_keys, "tcp-flags"));
}

static void offer_options(const char *typed, const struct command *command)
{
	for (unsigned int id = 0; id < OPTION_COUNT; id++) {
		AUTO_FREE char *word = memory_format("--%s", option_kinds[id].name);

		if (id < OPTION_FIRST_OWN || (command && command->options & 1u << id))
			offer(typed, word, option_kinds[id].help);
	}
}

static void offer_keys(const char *typed, const struct key_table *table)
{
	for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
		AUTO_FREE char *word = memory_format("%s=", key->name);

		if (!strcmp(key->name, "name") || !strcmp(key->name, "rules") ||
		    !strcmp(key->name, "include"))
			continue;
		if (starts_with(typed, word))
			offer_values(typed + strlen(word), key);
		else
			offer(typed, word, key->help);
	}
}

/* The first argument is the first placeholder in the usage that is not an option's value. */
static const char *first_argument(const char *usage)
{
	bool is_value = false;

	for (; *usage; usage += strcspn(usage, " "), usage += *usage == ' ') {
		char first = usage[*usage == '['];

		if (!is_value && first >= 'A' && first <= 'Z')
			break;
		is_value = first == '-';
	}
	return usage;
}

static void offer_argument(const char *typed, const struct line *line)
{
	const struct command *command = line->command;

	if (line->arguments >= command->most_arguments)
		return;
	if (!line->arguments) {
		/* The rule that is being added has no name yet. */
		if (strcmp(command->name, "add") != 0)
			offer_kind(typed, first_argument(command->usage), line);
	} else if (command->takes_rule_keys) {
		offer_keys(typed, &rule_keys);
		if (command->run == command_run)
			offer_keys(typed, &policy_keys);
	}
}

/* The option of "--name", "--name=value" or "-n", if it takes a value. */
static const struct option_kind *valued_option(const char *word)
{
	for (const struct option_kind *kind = option_kinds; kind < option_kinds + OPTION_COUNT;
	     kind++) {
		AUTO_FREE char *name = memory_format("--%s", kind->name);

		if (kind->value &&
		    ((starts_with(word, name) && strcspn(word, "=") == strlen(name)) ||
		     (kind->letter && word[1] == kind->letter && !word[2])))
			return kind;
	}
	return NULL;
}

static void take_value(struct line *line, const char *value)
{
	if (TAKE(line->waiting) == &option_kinds[OPTION_INSTANCE])
		line->instance = value;
}

/* False if the word should be a command, and is not. */
static bool take_word(struct line *line, const char *word)
{
	const char *equals = strchr(word, '=');

	if (line->waiting) {
		take_value(line, word);
	} else if (*word == '-') {
		line->waiting = valued_option(word);
		if (equals)
			take_value(line, equals + 1);
	} else if (line->command) {
		line->arguments++;
	} else if (!strcmp(word, "help")) {
		line->wants_help = true;
	} else {
		for (const struct command *command = commands; command->name; command++)
			if (!strcmp(command->name, word))
				line->command = command;
		return line->command;
	}
	return true;
}

void complete_print(char *const *words, size_t count)
{
	const char *typed = count ? words[count - 1] : "", *equals = strchr(typed, '=');
	struct line line = {.instance = "default"};

	for (size_t i = 0; i + 1 < count; i++)
		if (!take_word(&line, words[i]))
			return;
	if (!line.waiting && *typed == '-' && equals && (line.waiting = valued_option(typed)))
		typed = equals + 1;

	if (line.waiting)
		offer_kind(typed, line.waiting->value, &line);
	else if (*typed == '-')
		offer_options(typed, line.command);
	else if (!line.command)
		for (const struct command *command = commands; command->name; command++)
			offer(typed, command->name, command->summary);
	else if (!line.wants_help)
		offer_argument(typed, &line);
}
