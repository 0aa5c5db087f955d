#include "cli/output/print.h"

#include <string.h>

#include "base/log.h"
#include "cli/output/figure.h"
#include "cli/output/grid.h"

#define TIMED_OVERRIDES_SHOWN 20

static const char *const other_labels[][2] = {
	{"allowed", "allowed by a list"},
	{"denied", "denied by a list"},
	{"banned", "banned"},
	{"malformed", "dropped as malformed"},
	{"essential", "control traffic"},
	{"not_ip", "not IP"},
};

void print_json(const json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
	putchar('\n');
}

static void add_counter(struct grid *grid, const json_t *counter)
{
	grid_add(grid, "%s", figure_count(number_at(counter, "packets")).text);
	grid_add(grid, "%s", figure_bytes(number_at(counter, "bytes")).text);
}

static void print_rules(const json_t *rules)
{
	struct grid grid = {.alignments = "lrrrrrrl"};
	const json_t *rule;
	size_t i;

	grid_add_all(&grid, (const char *[]){"RULE", "PASSED", "", "LIMITED", "", "EXEMPT", "TABLE",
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

		if (number_at(rule, "challenged"))
			printf("%s: %s challenged, %s proven\n", text_at(rule, "name"),
			       figure_count(number_at(rule, "challenged")).text,
			       figure_count(number_at(rule, "proven")).text);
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
			grid_add_all(&grid, (const char *[]){"OTHER TRAFFIC", "PACKETS", "", NULL});
		}
		grid_add(&grid, "%s", other_labels[i][1]);
		add_counter(&grid, counter);
	}
	grid_print(&grid);
}

static void print_lines(const char *lead, const json_t *lines)
{
	const json_t *line;
	size_t i;

	json_array_foreach(lines, i, line) {
		AUTO_FREE char *text = memory_format("%s", json_string_value(line));

		printf("%s%s\n", lead, text_defuse(text));
	}
}

static void print_deadline(const json_t *report)
{
	if (json_is_integer(json_object_get(report, "confirm_in")))
		printf("what is not confirmed goes back in %s; `weir confirm` keeps it\n",
		       figure_seconds(number_at(report, "confirm_in")).text);
}

void print_outcome(const json_t *outcome)
{
	const json_t *sent = json_object_get(outcome, "sent");

	if (!json_array_size(json_object_get(outcome, "changes")))
		puts(sent ? "no change on this host" : "no change");
	print_lines("", json_object_get(outcome, "changes"));
	if (json_is_true(json_object_get(outcome, "dry_run"))) {
		print_lines("would undo the live change ", json_object_get(outcome, "undone"));
		return;
	}
	print_lines("undid the live change ", json_object_get(outcome, "undone"));
	print_lines("sent to the fleet: ", sent);
	if (*text_at(outcome, "not_stored"))
		log_line("in force, but not stored yet, so a restart would lose it: %s",
			 text_at(outcome, "not_stored"));
	print_deadline(outcome);
	print_fleet_deadline(json_object_get(outcome, "standing"));
}

void print_lists(const json_t *lists)
{
	const json_t *list;
	size_t i;

	json_array_foreach(lists, i, list) {
		printf("list of %s entr%s:\n", figure_count(number_at(list, "entries")).text,
		       number_at(list, "entries") == 1 ? "y" : "ies");
		print_lines("  ", json_object_get(list, "paths"));
	}
}

static void print_live(const json_t *report)
{
	const json_t *changes = json_object_get(report, "live_changes"), *pause;
	const json_t *lists = json_object_get(report, "lists");
	const json_t *paused = json_object_get(report, "paused");
	uint64_t bans = number_at(report, "bans");
	size_t i;

	if (bans || json_array_size(changes) || json_array_size(lists) || json_array_size(paused) ||
	    json_is_integer(json_object_get(report, "confirm_in")))
		putchar('\n');
	print_lists(lists);
	if (bans)
		printf("%s ban%s in force; see `weir bans`\n", figure_count(bans).text,
		       bans == 1 ? "" : "s");
	json_array_foreach(paused, i, pause) {
		const char *rule = text_at(pause, "rule");

		printf("paused for %s more: %s%s\n", figure_time_left(pause).text,
		       *rule ? "rule " : "everything", rule);
	}
	if (json_array_size(changes))
		puts("live changes, which the policy file does not have:");
	print_lines("  ", changes);
	print_deadline(report);
}

static void print_timed_overrides(const json_t *rows)
{
	struct grid grid = {.alignments = "llll"};
	size_t count = json_array_size(rows);

	if (!count)
		return;
	putchar('\n');
	grid_add_all(&grid, (const char *[]){"TIMED OVERRIDE", "RULE", "LEFT", "LIMIT", NULL});
	for (size_t i = 0; i < count && i < TIMED_OVERRIDES_SHOWN; i++) {
		const json_t *row = json_array_get(rows, i);

		grid_add(&grid, "%s", text_at(row, "prefix"));
		grid_add(&grid, "%s", text_at(row, "rule"));
		grid_add(&grid, "%s", figure_time_left(row).text);
		grid_add(&grid, "%s", text_at(row, "limit"));
	}
	grid_print(&grid);
	if (count > TIMED_OVERRIDES_SHOWN)
		printf("and %zu more; `weir show` lists all\n", count - TIMED_OVERRIDES_SHOWN);
}

static void print_queues(const json_t *queues)
{
	struct grid grid = {.alignments = "llrrr"};
	const json_t *queue;
	size_t i;

	if (!json_array_size(queues))
		return;
	putchar('\n');
	grid_add_all(&grid, (const char *[]){"QUEUE", "", "WAITING", "ROOM", "DROPPED", NULL});
	json_array_foreach(queues, i, queue) {
		grid_add(&grid, "%s", text_at(queue, "interface"));
		grid_add(&grid, "%s", text_at(queue, "direction"));
		grid_add(&grid, "%s", figure_count(number_at(queue, "waiting")).text);
		grid_add(&grid, "%s", figure_count(number_at(queue, "limit")).text);
		grid_add(&grid, "%s", figure_count(number_at(queue, "dropped")).text);
	}
	grid_print(&grid);
}

static void print_tracker(const json_t *tracker)
{
	static const char *const labels[][2] = {{"flows", "open flows"},
						{"known", "known clients"}};
	struct grid grid = {.alignments = "lrrrr"};

	if (!json_object_size(tracker))
		return;
	putchar('\n');
	grid_add_all(&grid, (const char *[]){"EXEMPTIONS", "NOW", "ROOM", "FULL", "EVICTED", NULL});
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++) {
		const json_t *table = json_object_get(tracker, labels[i][0]);

		if (!table)
			continue;
		grid_add(&grid, "%s", labels[i][1]);
		grid_add(&grid, "%s", figure_count(number_at(table, "used")).text);
		grid_add(&grid, "%s", figure_count(number_at(table, "capacity")).text);
		grid_add(&grid, "%.0f%%",
			 100 * real_at(table, "used") / real_at(table, "capacity"));
		grid_add(&grid, "%s", figure_count(number_at(table, "evictions")).text);
	}
	grid_print(&grid);
}

static void print_proofs(const json_t *proofs)
{
	struct grid grid = {.alignments = "llll"};
	const json_t *row;
	size_t i;

	if (!json_array_size(proofs))
		return;
	putchar('\n');
	grid_add_all(&grid, (const char *[]){"CHALLENGED PORT", "ADDRESS", "PROOF", "WHY", NULL});
	json_array_foreach(proofs, i, row) {
		if (number_at(row, "port"))
			grid_add(&grid, "%s/%u", text_at(row, "proto"),
				 (unsigned int)number_at(row, "port"));
		else
			grid_add(&grid, "other %s", text_at(row, "proto"));
		grid_add(&grid, "%s", *text_at(row, "address") ? text_at(row, "address") : "-");
		grid_add(&grid, "%s", text_at(row, "proof"));
		grid_add(&grid, "%s", text_at(row, "why"));
	}
	grid_print(&grid);
}

static void print_signatures(const json_t *rules)
{
	struct grid grid = {.alignments = "ll"};
	const json_t *rule, *signature;
	size_t i, j, count = 0;

	json_array_foreach(rules, i, rule) {
		json_array_foreach(json_object_get(json_object_get(rule, "adaptive"), "signatures"),
				   j, signature) {
			if (!count++)
				grid_add_all(&grid, (const char *[]){"RULE", "DROPS FIRST", NULL});
			grid_add(&grid, "%s", text_at(rule, "name"));
			grid_add(&grid, "%s", text_at(signature, "words"));
		}
	}
	if (!count)
		return;
	putchar('\n');
	grid_print(&grid);
}

void print_status(const json_t *report)
{
	struct grid grid = {.alignments = "lll"};
	const json_t *entry;
	size_t i;

	print_lines("degraded: ", json_object_get(report, "degraded"));
	json_array_foreach(json_object_get(report, "incidents"), i, entry) {
		AUTO_FREE char *line = memory_format("%s", text_at(entry, "text"));

		puts(text_defuse(line));
	}
	grid_add_all(&grid, (const char *[]){"INTERFACE", "MODE", "", NULL});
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
	print_queues(json_object_get(report, "queues"));
	putchar('\n');
	print_counters(report);
	print_signatures(json_object_get(report, "rules"));
	print_proofs(json_object_get(report, "challenges"));
	print_tracker(json_object_get(report, "tracker"));
	print_fleet(json_object_get(report, "fleet"));
	print_timed_overrides(json_object_get(report, "timed_overrides"));
	print_live(report);
}
