#include "cli/print.h"

#include <string.h>

#include "cli/grid.h"

static const char *const other_labels[][2] = {
	{"allowed", "allowed by a list"},
	{"denied", "denied by a list"},
	{"malformed", "dropped as malformed"},
	{"essential", "neighbour discovery, MLD, DHCP"},
	{"not_ip", "not IP"},
};

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
	putchar('\n');
}

const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "";
}

uint64_t number_at(const json_t *object, const char *key)
{
	return (uint64_t)json_integer_value(json_object_get(object, key));
}

static void add_counter(struct grid *grid, const json_t *counter)
{
	grid_add(grid, "%s", figure_count(number_at(counter, "packets")).text);
	grid_add(grid, "%s", figure_bytes(number_at(counter, "bytes")).text);
}

static void add_headings(struct grid *grid, const char *const *headings)
{
	while (*headings)
		grid_add(grid, "%s", *headings++);
}

static void print_rules(const json_t *rules)
{
	struct grid grid = {.alignments = "lrrrrrrl"};
	const json_t *rule;
	size_t i;

	add_headings(&grid, (const char *[]){"RULE", "PASSED", "", "LIMITED", "", "EXEMPT", "TABLE",
					     "LIMIT", NULL});
	json_array_foreach(rules, i, rule) {
		const json_t *table = json_object_get(rule, "table");
		uint64_t slots = number_at(table, "slots");

		grid_add(&grid, "%s", text_at(rule, "name"));
		add_counter(&grid, json_object_get(rule, "passed"));
		add_counter(&grid, json_object_get(rule, "limited"));
		grid_add(&grid, "%s",
			 figure_count(number_at(json_object_get(rule, "exempt"), "packets")).text);
		if (slots)
			grid_add(&grid, "%.0f%%",
				 100.0 * (double)number_at(table, "used") / (double)slots);
		else
			grid_add(&grid, "-");
		grid_add(&grid, "%s", text_at(rule, "limit"));
	}
	grid_print(&grid);

	json_array_foreach(rules, i, rule) {
		const json_t *table = json_object_get(rule, "table");

		if (number_at(table, "evictions") || number_at(table, "untracked"))
			printf("%s: table pressure: %s keys evicted, %s packets untracked\n",
			       text_at(rule, "name"),
			       figure_count(number_at(table, "evictions")).text,
			       figure_count(number_at(table, "untracked")).text);
	}
}

void print_counters(const json_t *report)
{
	const json_t *rules = json_object_get(report, "rules");
	struct grid grid = {.alignments = "lrr"};

	if (json_array_size(rules))
		print_rules(rules);
	else
		puts("no rules");
	for (size_t i = 0; i < ARRAY_SIZE(other_labels); i++) {
		const json_t *counter =
			json_object_get(json_object_get(report, "other"), other_labels[i][0]);

		if (!number_at(counter, "packets"))
			continue;
		if (!grid.cells.count) {
			putchar('\n');
			add_headings(&grid, (const char *[]){"OTHER TRAFFIC", "PACKETS", "", NULL});
		}
		grid_add(&grid, "%s", other_labels[i][1]);
		add_counter(&grid, counter);
	}
	grid_print(&grid);
}

void print_status(const json_t *report)
{
	struct grid grid = {.alignments = "lll"};
	const json_t *entry;
	size_t i;

	add_headings(&grid, (const char *[]){"INTERFACE", "MODE", "", NULL});
	json_array_foreach(json_object_get(report, "interfaces"), i, entry) {
		grid_add(&grid, "%s", text_at(entry, "name"));
		grid_add(&grid, "%s", text_at(entry, "mode"));
		grid_add(&grid, "%s", text_at(entry, "note"));
	}
	json_array_foreach(json_object_get(report, "skipped"), i, entry) {
		grid_add(&grid, "%s", text_at(entry, "name"));
		grid_add(&grid, "skipped");
		grid_add(&grid, "%s", text_at(entry, "reason"));
	}
	grid_print(&grid);
	putchar('\n');
	print_counters(report);
}
