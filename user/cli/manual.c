#include "cli/manual.h"

#include <string.h>

#include "cli/commands.h"
#include "policy/keys/keys.h"

/* The format is roff, with one %s where the text goes, escaped. */
static void put(FILE *out, const char *format, const char *text)
{
	const char *place = strstr(format, "%s");

	fprintf(out, "%.*s\\&", (int)(place - format), format);
	for (; *text; text++) {
		if (*text == '-' || *text == '\\')
			fputs(*text == '-' ? "\\-" : "\\e", out);
		else if (*text == '`' || *text == '"')
			fputs("\\(dq", out);
		else
			fputc(*text, out);
	}
	fputs(place + strlen("%s"), out);
}

static void put_commands(FILE *out)
{
	for (const struct command *command = commands; command->name; command++) {
		const char *lead = ".br\nOptions: \\fB\\-\\-%s\\fR\n";

		put(out, ".TP\n\\fB%s\\fR", command->name);
		put(out, " %s\n", command->usage);
		put(out, "%s\n", command->summary);
		for (unsigned int id = OPTION_FIRST_OWN; id < OPTION_COUNT; id++) {
			if (command->options & 1u << id) {
				put(out, lead, option_kinds[id].name);
				lead = "\\fB\\-\\-%s\\fR\n";
			}
		}
	}
}

static void put_options(FILE *out)
{
	for (unsigned int id = 0; id < OPTION_COUNT; id++) {
		const struct option_kind *kind = &option_kinds[id];

		fputs(".TP\n", out);
		if (kind->letter)
			fprintf(out, "\\fB\\-%c\\fR, ", kind->letter);
		put(out, "\\fB\\-\\-%s\\fR", kind->name);
		put(out, " \\fI%s\\fR\n", kind->value ? kind->value : "");
		put(out, "%s\n", kind->help);
	}
}

static void put_keys(FILE *out, const struct key_table *table)
{
	for (const struct key *key = table->keys; key < table->keys + table->count; key++) {
		put(out, ".TP\n\\fB%s\\fR\n", key->name);
		if (key->help)
			put(out, "%s\n", key->help);
		if (key->needed_by)
			put(out, "(required with %s)\n", key->needed_by);
		else if (key->required)
			fputs("(required)\n", out);
		else if (key->default_text)
			put(out, "(default: %s)\n", key->default_text);
	}
}

void manual_fill(FILE *in, FILE *out)
{
	AUTO_FREE char *line = NULL;
	size_t room = 0;

	while (getline(&line, &room, in) > 0) {
		if (!strcmp(line, "@commands@\n"))
			put_commands(out);
		else if (!strcmp(line, "@options@\n"))
			put_options(out);
		else if (!strcmp(line, "@policy-keys@\n"))
			put_keys(out, &policy_keys);
		else if (!strcmp(line, "@rule-keys@\n"))
			put_keys(out, &rule_keys);
		else if (!strcmp(line, "@redis-keys@\n"))
			put_keys(out, &redis_keys);
		else
			fputs(line, out);
	}
}
