#include "cli/commands.h"

static void print_options(unsigned int options, FILE *out)
{
	fputs("\noptions:\n", out);
	for (unsigned int id = OPTION_FIRST_OWN; id < OPTION_COUNT + OPTION_FIRST_OWN; id++) {
		const struct option_kind *kind = &option_kinds[id % OPTION_COUNT];
		AUTO_FREE char *form =
			memory_format("--%s %s", kind->name, kind->value ? kind->value : "");

		if (id >= OPTION_COUNT || options & 1u << id)
			fprintf(out, "  %c%c%c %-18s %s\n", kind->letter ? '-' : ' ',
				kind->letter ? kind->letter : ' ', kind->letter ? ',' : ' ', form,
				kind->help);
	}
}

void help_print(const struct command *command, FILE *out)
{
	if (command) {
		fprintf(out, "usage: weir %s %s\n\n%s\n", command->name, command->usage,
			command->summary);
		print_options(command->options, out);
		if (command->takes_rule_keys) {
			fputs("\nrule keys:\n", out);
			rule_print_keys(out);
		}
		return;
	}
	fputs("usage: weir [--instance NAME] COMMAND ...\n\n"
	      "Limits packet rates in the kernel. To guard a host against floods: weir run eth0\n\n"
	      "commands:\n",
	      out);
	for (command = commands; command->name; command++)
		fprintf(out, "  %-8s %s\n", command->name, command->summary);
	print_options(0, out);
}
