/* The output of `weir bans`. */
#include "cli/output/figure.h"
#include "cli/output/grid.h"
#include "cli/output/print.h"

static const char *or_dash(const json_t *entry, const char *name)
{
	return *text_at(entry, name) ? text_at(entry, name) : "-";
}

static void print_rows(struct ban_printer *printer, const json_t *bans)
{
	bool had_labels = printer->has_labels;
	struct grid grid = {0};
	const json_t *entry;
	size_t i;

	json_array_foreach(bans, i, entry)
		printer->has_labels |= *text_at(entry, "by") || *text_at(entry, "reason");
	grid.alignments = printer->has_labels ? "lllllll" : "lllll";
	if (json_array_size(bans) && (!printer->rows || printer->has_labels != had_labels))
		grid_add_all(&grid,
			     (const char *[]){"BANNED", "KIND", "RULE", "SCOPE", "LEFT",
					      printer->has_labels ? "BY" : NULL, "REASON", NULL});
	json_array_foreach(bans, i, entry) {
		grid_add(&grid, "%s", text_at(entry, "prefix"));
		grid_add(&grid, "%s", text_at(entry, "kind"));
		grid_add(&grid, "%s", or_dash(entry, "rule"));
		grid_add(&grid, "%s", text_at(entry, "scope"));
		grid_add(&grid, "%s", figure_time_left(entry).text);
		if (printer->has_labels)
			grid_add_all(&grid, (const char *[]){or_dash(entry, "by"),
							     or_dash(entry, "reason"), NULL});
	}
	grid_print(&grid);
	printer->rows += json_array_size(bans);
}

static void print_allows(const json_t *allows)
{
	struct grid grid = {.alignments = "ll"};
	const json_t *entry;
	size_t i;

	if (!json_array_size(allows))
		return;
	putchar('\n');
	grid_add_all(&grid, (const char *[]){"ALLOWED", "LEFT", NULL});
	json_array_foreach(allows, i, entry) {
		grid_add(&grid, "%s", text_at(entry, "prefix"));
		grid_add(&grid, "%s", figure_time_left(entry).text);
	}
	grid_print(&grid);
}

/* Each on a line, as the next items of an array that has `count` so far. */
static void print_json_items(const json_t *items, size_t *count)
{
	const json_t *item;
	size_t i;

	json_array_foreach(items, i, item) {
		fputs((*count)++ ? ",\n    " : "\n    ", stdout);
		json_dumpf(item, stdout, 0);
	}
}

static void print_json_page(struct ban_printer *printer, const json_t *page, bool is_last)
{
	size_t allows = 0;

	if (!printer->pages++)
		fputs("{\n  \"bans\": [", stdout);
	print_json_items(json_object_get(page, "bans"), &printer->rows);
	if (!is_last)
		return;
	printf("%s],\n  \"allows\": [", printer->rows ? "\n  " : "");
	print_json_items(json_object_get(page, "allows"), &allows);
	printf("%s]\n}\n", allows ? "\n  " : "");
}

void print_bans_page(struct ban_printer *printer, const json_t *page)
{
	bool is_last = !json_object_get(page, "next");

	if (printer->is_json) {
		print_json_page(printer, page, is_last);
		return;
	}
	print_rows(printer, json_object_get(page, "bans"));
	if (is_last && !printer->rows)
		puts("no bans");
	print_allows(json_object_get(page, "allows"));
}
