/* The fleet's part of `status`. What is amiss, disagreements included, is in the degraded lines. */
#include <string.h>

#include "base/bytes.h"
#include "base/log.h"
#include "cli/output/figure.h"
#include "cli/output/grid.h"
#include "cli/output/print.h"

#define MAX_MEMBERS_SHOWN 20

static struct figure amount(const json_t *rule, const char *key)
{
	double value = real_at(rule, key) + 0.5;
	uint64_t whole = value < 0x1p63 ? (uint64_t)value : INT64_MAX;

	return strcmp(text_at(rule, "unit"), "bytes") ? figure_count(whole) : figure_bytes(whole);
}

static void add_note(struct grid *grid, const json_t *rule)
{
	const char *dissent = *text_at(rule, "disagreement") ? "hosts disagree; " : "";

	if (json_object_get(rule, "quota"))
		grid_add(grid, "%sused %s here; the fleet has drawn %s of %s", dissent,
			 amount(rule, "used").text, amount(rule, "drawn").text,
			 amount(rule, "quota").text);
	else if (json_object_get(rule, "allowance"))
		grid_add(grid, "%sused %s of %s here", dissent, amount(rule, "used").text,
			 amount(rule, "allowance").text);
	else if (json_object_get(rule, "heavy_keys"))
		grid_add(grid, "%sheavy keys: %s", dissent,
			 figure_count(number_at(rule, "heavy_keys")).text);
	else
		grid_add(grid, "%s", *dissent ? "hosts disagree" : "");
}

static void print_shares(const json_t *rules)
{
	struct grid grid = {.alignments = "llrrrl"};
	const json_t *rule;
	size_t i;

	if (json_array_size(rules))
		grid_add_all(&grid, (const char *[]){"FLEET RULE", "STATE", "SHARE", "RATE",
						     "DEMAND", "", NULL});
	json_array_foreach(rules, i, rule) {
		grid_add(&grid, "%s", text_at(rule, "name"));
		grid_add(&grid, "%s", text_at(rule, "state"));
		grid_add(&grid, "%.1f%%", 100 * real_at(rule, "share"));
		if (json_object_get(rule, "rate"))
			grid_add(&grid, "%s/s", amount(rule, "rate").text);
		else
			grid_add(&grid, "-");
		grid_add(&grid, "%s/s", amount(rule, "demand").text);
		add_note(&grid, rule);
	}
	grid_print(&grid);
}

static void print_members(const json_t *fleet)
{
	const json_t *members = json_object_get(fleet, "members");
	uint64_t hosts = number_at(fleet, "hosts");
	CLEANUP(bytes_free) bytes line = {0};
	size_t shown = 0;

	bytes_format(&line, "%s host%s", figure_count(hosts).text, hosts == 1 ? "" : "s");
	for (; shown < json_array_size(members) && shown < MAX_MEMBERS_SHOWN; shown++) {
		const json_t *member = json_array_get(members, shown);

		bytes_format(&line, "%s %s", shown ? "," : ":", text_at(member, "name"));
		if (number_at(member, "weight") != 1)
			bytes_format(&line, " (weight %s)",
				     figure_count(number_at(member, "weight")).text);
	}
	if (shown)
		printf("%s%s\n", text_defuse(line.items), shown < hosts ? " and others" : "");
}

void print_fleet_deadline(const json_t *in_force)
{
	if (json_is_integer(json_object_get(in_force, "confirm_in")))
		printf("what is not confirmed in the fleet goes back in %s; `weir confirm --fleet` "
		       "keeps it\n",
		       figure_seconds(number_at(in_force, "confirm_in")).text);
}

void print_fleet(const json_t *fleet)
{
	const json_t *redis = json_object_get(fleet, "redis");
	const json_t *in_force = json_object_get(fleet, "standing");
	AUTO_FREE char *lead = memory_format("fleet: this host is %s; Redis at %s",
					     text_at(fleet, "name"), text_at(redis, "server"));
	uint64_t changes = number_at(in_force, "changes");

	if (!redis)
		return;
	if (json_is_true(json_object_get(redis, "up")))
		printf("\n%s answers in %.2f ms\n", text_defuse(lead),
		       real_at(redis, "latency_ms"));
	else
		printf("\n%s is down\n", text_defuse(lead));
	print_members(fleet);
	print_shares(json_object_get(fleet, "rules"));
	if (changes)
		printf("%s change%s made with --fleet\n", figure_count(changes).text,
		       changes == 1 ? "" : "s");
	print_fleet_deadline(in_force);
}
