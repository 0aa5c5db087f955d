#include "cli/output/print_hosts.h"

#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "cli/output/figure.h"
#include "cli/output/grid.h"

static const json_t *report_of(const json_t *host)
{
	const json_t *report = json_object_get(host, "report");

	return json_is_object(report) ? report : NULL;
}

/* Why the host's report is old or missing; "" if it is neither. The caller frees it. */
static char *describe_trouble(const json_t *host)
{
	const char *state = text_at(host, "state");
	struct figure silence = figure_seconds(number_at(host, "silent_for"));

	if (!strcmp(state, "unsupported"))
		return memory_format("it runs weir 0.1.0, which cannot answer");
	if (!strcmp(state, "silent"))
		return memory_format("no answer; last heard %s ago", silence.text);
	if (!strcmp(state, "stale"))
		return memory_format("no answer; last heard %s ago, and this is from %s ago",
				     silence.text, figure_seconds(number_at(host, "age")).text);
	return memory_format("%s", text_at(host, "error"));
}

static void print_cuts(const json_t *host)
{
	const char *name;
	json_t *rows;

	json_object_foreach(json_object_get(host, "cut"), name, rows)
		printf("%s: \"%s\" is cut to %lld rows; run the command on that host for all\n",
		       text_at(host, "name"), name, json_integer_value(rows));
}

static void print_left_out(const json_t *answer)
{
	if (number_at(answer, "hosts_left_out"))
		printf("%" PRIu64 " more hosts are not shown\n",
		       number_at(answer, "hosts_left_out"));
}

static void add_host(struct grid *grid, const json_t *host)
{
	const json_t *report = report_of(host);
	AUTO_FREE char *trouble = describe_trouble(host);
	bool is_degraded = json_array_size(json_object_get(report, "degraded"));
	const char *state = text_at(host, "state");

	if (!strcmp(state, "current"))
		state = is_degraded ? "degraded" : "ok";
	grid_add(grid, "%s", text_at(host, "name"));
	grid_add(grid, "%s", state);
	grid_add(grid, "%s", report ? text_at(host, "version") : "-");
	grid_add(grid, "%s", report ? figure_count(number_at(report, "bans")).text : "-");
	grid_add(grid, "%s", trouble);
}

static void print_rules(const json_t *hosts)
{
	struct grid grid = {.alignments = "llrrl"};
	const json_t *host, *rule;
	size_t i, j;

	json_array_foreach(hosts, i, host) {
		json_array_foreach(json_object_get(report_of(host), "rules"), j, rule) {
			if (!grid.cells.count) {
				putchar('\n');
				grid_add_all(&grid, (const char *[]){"HOST", "RULE", "PASSED",
								     "LIMITED", "LIMIT", NULL});
			}
			grid_add(&grid, "%s", text_at(host, "name"));
			grid_add(&grid, "%s", text_at(rule, "name"));
			grid_add(&grid, "%s",
				 figure_count(number_at(json_object_get(rule, "passed"), "packets"))
					 .text);
			grid_add(
				&grid, "%s",
				figure_count(number_at(json_object_get(rule, "limited"), "packets"))
					.text);
			grid_add(&grid, "%s", text_at(rule, "limit"));
		}
	}
	grid_print(&grid);
}

/* What makes a host differ from its policy file, or needs attention. */
static void print_notes(const json_t *host)
{
	const json_t *report = report_of(host), *item;
	const char *name = text_at(host, "name");
	size_t i;

	json_array_foreach(json_object_get(report, "degraded"), i, item)
		printf("%s: degraded: %s\n", name, json_string_value(item) ?: "");
	json_array_foreach(json_object_get(report, "paused"), i, item)
		printf("%s: paused for %s more: %s%s\n", name,
		       figure_seconds(number_at(item, "expires_in")).text,
		       *text_at(item, "rule") ? "rule " : "everything", text_at(item, "rule"));
	json_array_foreach(json_object_get(report, "incidents"), i, item)
		printf("%s: %s\n", name, text_at(item, "text"));
	if (json_is_integer(json_object_get(report, "confirm_in")))
		printf("%s: what is not confirmed goes back in %s\n", name,
		       figure_seconds(number_at(report, "confirm_in")).text);
	print_cuts(host);
}

void print_hosts_status(const json_t *answer)
{
	const json_t *hosts = json_object_get(answer, "hosts"), *host;
	struct grid grid = {.alignments = "lllrl"};
	size_t i;

	grid_add_all(&grid, (const char *[]){"HOST", "STATE", "VERSION", "BANS", "", NULL});
	json_array_foreach(hosts, i, host)
		add_host(&grid, host);
	grid_print(&grid);
	print_left_out(answer);
	json_array_foreach(hosts, i, host)
		print_notes(host);
	print_rules(hosts);
}

void print_each_host(const json_t *answer, void (*print)(const json_t *report))
{
	const json_t *host;
	size_t i;

	json_array_foreach(json_object_get(answer, "hosts"), i, host) {
		AUTO_FREE char *trouble = describe_trouble(host);

		printf("%shost %s%s%s\n", i ? "\n" : "", text_at(host, "name"),
		       *trouble ? ": " : "", trouble);
		if (report_of(host))
			print(report_of(host));
		print_cuts(host);
	}
	print_left_out(answer);
}
