/* `weir explain`: asks about one address, and prints the verdict and then the reasons. */
#include "cli/cmd/explain.h"

#include <string.h>

#include "cli/client.h"
#include "cli/output/grid.h"
#include "cli/output/print.h"
#include "daemon/control/control.h"
#include "policy/text.h"

static const char *const state_notes[][2] = {
	{"banned", "it has banned the address"},
	{"closed", "it refuses all until Redis is back"},
	{"open", "it passes all until Redis is back"},
	{"known", "it spares the address, which is known"},
	{"unlimited", "an override spares the address"},
};

static void print_each(const json_t *items, const char *verb, char *(*describe)(const json_t *))
{
	const json_t *item;
	size_t i;

	json_array_foreach(items, i, item) {
		AUTO_FREE char *words = describe(item);
		bool allows = !strcmp(text_at(item, "list"), "allow");

		printf("  %s by %s\n", verb ?: allows ? "allowed" : "denied", words);
	}
}

static void add_reading(struct grid *grid, const json_t *rule)
{
	bool in_bytes = !strcmp(text_at(rule, "unit"), "bytes");
	static const char *const amounts[] = {"remaining", "limit"};
	static const char *const times[] = {"retry_after", "reset_after"};

	if (json_is_null(json_object_get(rule, "limit"))) {
		grid_add_all(grid, (const char *[]){"-", "-", "-", "-", NULL});
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(amounts); i++)
		grid_add(
			grid, "%s",
			(in_bytes ? figure_bytes : figure_count)(number_at(rule, amounts[i])).text);
	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		grid_add(grid, "%s", explain_time(json_object_get(rule, times[i])).text);
}

static void print_rules(const json_t *rules)
{
	struct grid grid = {.alignments = "lrrrrl"};
	const json_t *rule;
	size_t i;

	if (!json_array_size(rules))
		return;
	putchar('\n');
	grid_add_all(&grid,
		     (const char *[]){"RULE", "LEFT", "OF", "RETRY IN", "RESET IN", "LIMIT", NULL});
	json_array_foreach(rules, i, rule) {
		grid_add(&grid, "%s", text_at(rule, "name"));
		add_reading(&grid, rule);
		grid_add(&grid, "%s", text_at(rule, "description"));
	}
	grid_print(&grid);
}

static void print_notes(const json_t *rule)
{
	AUTO_FREE char *needs = explain_join(json_object_get(rule, "needs"), " and ");
	const json_t *override = json_object_get(rule, "override");
	const json_t *paused = json_object_get(rule, "paused_for");
	const char *name = text_at(rule, "name");

	if (*needs)
		printf("%s: its key is more than the address; give %s\n", name, needs);
	for (size_t i = 0; i < ARRAY_SIZE(state_notes); i++)
		if (!strcmp(text_at(rule, "state"), state_notes[i][0]))
			printf("%s: %s\n", name, state_notes[i][1]);
	if (*text_at(override, "rate"))
		printf("%s: the override for %s is in force, at %s%s%s\n", name,
		       text_at(override, "prefix"), text_at(override, "rate"),
		       *text_at(override, "group") ? ", shared by the group " : "",
		       text_at(override, "group"));
	if (json_is_number(json_object_get(override, "expires_in")))
		printf("%s: the override ends in %s\n", name,
		       explain_time(json_object_get(override, "expires_in")).text);
	if (*text_at(rule, "file"))
		printf("%s: the address is in %s\n", name, text_show(text_at(rule, "file")).text);
	if (json_is_true(json_object_get(rule, "fleet")))
		printf("%s: the figures are this host's, within the fleet's limit\n", name);
	if (json_is_number(paused))
		printf("%s: paused for another %s\n", name, explain_time(paused).text);
}

static void print_exemptions(const json_t *exemptions)
{
	AUTO_FREE char *untold = explain_join(json_object_get(exemptions, "untold"), ", ");

	if (json_is_true(json_object_get(exemptions, "known")))
		printf("The address is known for another %s.\n",
		       explain_time(json_object_get(exemptions, "known_for")).text);
	if (*untold)
		printf("An address alone does not tell which of its flows are exempt as: %s.\n",
		       untold);
}

static void print_answer(const json_t *answer)
{
	const json_t *rule;
	size_t i;

	printf("%s: %s\n", text_at(answer, "address"), text_at(answer, "summary"));
	print_each(json_object_get(answer, "lists"), NULL, explain_hit);
	print_each(json_object_get(answer, "allows"), "allowed", explain_allow);
	print_each(json_object_get(answer, "bans"), "banned", explain_ban);
	print_rules(json_object_get(answer, "rules"));
	json_array_foreach(json_object_get(answer, "rules"), i, rule)
		print_notes(rule);
	json_array_foreach(json_object_get(answer, "skipped"), i, rule)
		if (strcmp(text_at(rule, "by"), "allow") != 0)
			printf("%s: does not apply, by its %s%s%s\n", text_at(rule, "name"),
			       text_at(rule, "by"), *text_at(rule, "file") ? ": " : "",
			       text_show(text_at(rule, "file")).text);
	print_exemptions(json_object_get(answer, "exemptions"));
}

int command_explain(const struct invocation *call, struct error *err)
{
	const char *const fields[][2] = {
		{"address", call->arguments[0]},
		{"to", call->to},
		{"port", call->port},
		{"source-port", call->source_port},
		{"proto", call->proto},
		{"ttl", call->ttl},
		{"tcp-flags", call->tcp_flags},
		{"tcp-window", call->tcp_window},
		{"interface", call->interface},
	};
	json_t *request = json_object();
	json_auto_t *answer = NULL;
	int code;

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (fields[i][1])
			json_object_set_new(request, fields[i][0], json_text(fields[i][1]));
	if ((code = client_ask(call, request, &answer, err)))
		return code;
	explain_conclude(answer);
	if (call->json)
		print_json(answer);
	else
		print_answer(answer);
	return 0;
}
