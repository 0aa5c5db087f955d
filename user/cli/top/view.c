/* Lays a snapshot out: a title, the rules, the sources, the kinds of traffic, and the keys. */
#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"
#include "cli/output/figure.h"
#include "cli/output/print.h"
#include "cli/top/top.h"
#include "daemon/incidents/wording.h"

#define NAME_WIDTH	24 /* the longest /64 */
#define SHARE_CELLS	10
#define KIND_WIDTH	20
#define PRINTED_SOURCES 20
#define OFFER_ROWS	2

/* The title, the notice, three headings, two gaps, the offer and the footer. */
#define FIXED_ROWS (8 + OFFER_ROWS)

static const char *const help[][2] = {
	{"up, down", "select a source; also k and j, Page Up, Page Down and Home"},
	{"s", "sort by packets, limited, passed, bits or new TCP connections"},
	{"/", "filter by address, rule or cause; Esc clears it"},
	{"b", "ban the selected source for " TOP_BAN_FOR ", after asking"},
	{"?", "this help; any key closes it"},
	{"q", "quit"},
	{"", ""},
	{"rules", "exact rates of the last second; a history of a column a second"},
	{"TABLE", "how full the rule's table is; ! while it evicts keys"},
	{"sources", "estimated from samples of the last five seconds; IPv6 by /64"},
	{"CAUSE", "the rule that limited it, or banned or denied"},
};

/* A terminal cuts a long name; a pipe has room for it. */
static int name_width(const struct top *top)
{
	const json_t *rule;
	size_t width = NAME_WIDTH, i;

	json_array_foreach(json_object_get(top->snapshot, "rules"), i, rule)
		width = MAX(width, strlen(text_at(rule, "name")));
	return top->is_live ? NAME_WIDTH : (int)width;
}

static void put_rate(struct canvas *canvas, enum style style, const json_t *row, const char *key)
{
	double rate = real_at(row, key);

	canvas_put(canvas, rate > 0 ? style : STYLE_FAINT, "%8s", figure_rate(rate).text);
}

static void put_row(struct canvas *canvas, int width, const char *name, const json_t *row)
{
	canvas_put(canvas, STYLE_PLAIN, " %-*.*s", width, width, name);
	put_rate(canvas, STYLE_PASSED, row, "passed_pps");
	canvas->column += 2;
	put_rate(canvas, STYLE_LIMITED, row, "limited_pps");
	put_rate(canvas, STYLE_PLAIN, row, "bps");
}

static void put_heading(struct canvas *canvas, int width, const char *name, size_t shown,
			size_t count)
{
	AUTO_FREE char *text = shown < count ? memory_format("%s (%zu of %zu)", name, shown, count)
					     : memory_format("%s", name);

	canvas_put(canvas, STYLE_HEADING, " %-*s%8s%10s%8s", width, text, "PASSED/s", "LIMITED/s",
		   "BIT/s");
}

static void draw_title(const struct top *top, struct canvas *canvas)
{
	const json_t *interfaces = json_object_get(top->snapshot, "interfaces");
	const json_t *total = json_object_get(top->snapshot, "total");
	const json_t *first = json_array_get(interfaces, 0);
	uint64_t bans = number_at(top->snapshot, "bans");
	AUTO_FREE char *totals = memory_format("  in %s/s, %sbit/s   limited %s/s   %s ban%s ",
					       figure_rate(real_at(total, "pps")).text,
					       figure_rate(real_at(total, "bps")).text,
					       figure_rate(real_at(total, "limited_pps")).text,
					       figure_count(bans).text, bans == 1 ? "" : "s");

	canvas_put(canvas, STYLE_BAR, " weir   ");
	if (first)
		canvas_put(canvas, STYLE_BAR, "%s %s", text_at(first, "name"),
			   text_at(first, "mode"));
	else
		canvas_put(canvas, STYLE_BAR, "not attached");
	if (json_array_size(interfaces) > 1)
		canvas_put(canvas, STYLE_BAR, " +%zu", json_array_size(interfaces) - 1);
	if (top->is_live)
		canvas->column = MAX(canvas->width - (int)strlen(totals), 0);
	canvas_put(canvas, STYLE_BAR, "%s", totals);
	canvas_paint_row(canvas, STYLE_BAR);
	canvas_next_row(canvas);
}

static void put_fleet(struct canvas *canvas, const json_t *fleet)
{
	const json_t *redis = json_object_get(fleet, "redis"), *rule;
	size_t i;

	canvas_put(canvas, STYLE_FAINT, " fleet of %s, Redis ",
		   figure_count(number_at(fleet, "hosts")).text);
	if (json_is_true(json_object_get(redis, "up")))
		canvas_put(canvas, STYLE_FAINT, "%.1f ms", real_at(redis, "latency_ms"));
	else
		canvas_put(canvas, STYLE_WARNING, "down");
	json_array_foreach(json_object_get(fleet, "rules"), i, rule)
		canvas_put(canvas, STYLE_FAINT, "%s %s %.0f%%",
			   i ? "," : "; shares:", text_at(rule, "name"),
			   100 * real_at(rule, "share"));
}

static void put_incident(struct canvas *canvas, const json_t *incident)
{
	const json_t *signatures = json_object_get(incident, "signatures");
	size_t count = json_array_size(signatures);
	AUTO_FREE char *target = incident_target(incident);

	canvas_put(canvas, STYLE_LIMITED, " incident %" PRIu64 ": rule %s, to %s",
		   number_at(incident, "id"), text_at(incident, "rule"), target);
	if (count)
		canvas_put(canvas, STYLE_LIMITED, "; %s",
			   text_at(json_array_get(signatures, count - 1), "words"));
	canvas->column++;
}

static void draw_notice(const struct top *top, struct canvas *canvas)
{
	const json_t *degraded = json_array_get(json_object_get(top->snapshot, "degraded"), 0);
	const json_t *fleet = json_object_get(top->snapshot, "fleet"), *pause, *incident;
	size_t i;

	if (*top->problem.text)
		canvas_put(canvas, STYLE_WARNING, " waiting: %s ", top->problem.text);
	json_array_foreach(json_object_get(top->snapshot, "paused"), i, pause)
		canvas_put(canvas, STYLE_WARNING, " paused: %s ",
			   *text_at(pause, "rule") ? text_at(pause, "rule") : "everything");
	if (degraded)
		canvas_put(canvas, STYLE_WARNING, " degraded: %s ", json_string_value(degraded));
	json_array_foreach(json_object_get(top->snapshot, "incidents"), i, incident)
		put_incident(canvas, incident);
	if (json_is_object(fleet))
		put_fleet(canvas, fleet);
	canvas_next_row(canvas);
}

static void put_history(struct canvas *canvas, const json_t *past, size_t width)
{
	size_t count = json_array_size(past), first = count > width ? count - width : 0;
	double peak = 1;

	for (size_t i = first; i < count; i++)
		peak = fmax(peak, real_at(json_array_get(past, i), "pps"));
	canvas->column += (int)(width - (count - first));
	for (size_t i = first; i < count; i++) {
		const json_t *rates = json_array_get(past, i);

		canvas_level(canvas, real_at(rates, "limited_pps") ? STYLE_LIMITED : STYLE_PASSED,
			     real_at(rates, "pps") / peak);
	}
}

static void put_table(struct canvas *canvas, const json_t *rule)
{
	const json_t *table = json_object_get(rule, "table");
	bool evicts = real_at(rule, "evictions_per_second") > 0;

	if (number_at(table, "slots"))
		canvas_put(canvas, evicts ? STYLE_WARNING : STYLE_PLAIN, "%6.0f%%%s",
			   100 * real_at(table, "used") / real_at(table, "slots"),
			   evicts ? "! " : "  ");
	else
		canvas_put(canvas, STYLE_FAINT, "%7s  ", "-");
}

static void put_challenges(struct canvas *canvas, const json_t *rule, int width)
{
	AUTO_FREE char *text = memory_format("%s/s proven, %s/s challenged",
					     figure_rate(real_at(rule, "proven_per_second")).text,
					     figure_rate(real_at(rule, "challenged_pps")).text);

	canvas_put(canvas, STYLE_PLAIN, "%-*s", width, text);
}

/* While sources are ranked by new connections, that rate takes the place of their share. */
static bool ranks_by_syns(const struct top *top)
{
	return !strcmp(sort_orders[top->order].key, "syn_pps");
}

/* If the rules do not all fit on the screen, drops those that rank lowest by the sort key. */
static void keep_heaviest(json_t *rules, size_t room, const char *key)
{
	while (json_array_size(rules) > room) {
		size_t lightest = 0;

		for (size_t i = 0; i < json_array_size(rules); i++)
			if (real_at(json_array_get(rules, i), key) <=
			    real_at(json_array_get(rules, lightest), key))
				lightest = i;
		json_array_remove(rules, lightest);
	}
}

static void draw_rules(const struct top *top, struct canvas *canvas, json_t *rules, size_t room)
{
	size_t count = json_array_size(json_object_get(top->snapshot, "rules")), i;
	int width = name_width(top);
	int history = top->is_live ? MIN(MAX(canvas->width - 61, 0), TOP_HISTORY) : 0;
	bool has_limits = !top->is_live || canvas->width >= 110;
	const json_t *rule;

	history = has_limits ? MIN(history, canvas->width - 90) : history;
	keep_heaviest(rules, room, ranks_by_syns(top) ? "pps" : sort_orders[top->order].key);
	put_heading(canvas, width, "RULE", json_array_size(rules), count);
	canvas_put(canvas, STYLE_HEADING, "  TABLE  %-*s%s", history, history ? "HISTORY" : "",
		   has_limits ? " LIMIT" : "");
	canvas_next_row(canvas);
	json_array_foreach(rules, i, rule) {
		put_row(canvas, width, text_at(rule, "name"), rule);
		put_table(canvas, rule);
		/* While a rule challenges, that takes the place of its history. */
		if (real_at(rule, "challenged_pps") || real_at(rule, "proven_per_second"))
			put_challenges(canvas, rule, history);
		else
			put_history(canvas, json_object_get(top->history, text_at(rule, "name")),
				    (size_t)history);
		if (has_limits)
			canvas_put(canvas, STYLE_FAINT, " %s", text_at(rule, "limit"));
		canvas_next_row(canvas);
	}
	canvas_next_row(canvas);
}

/* Draws a source's row. A source that sends `peak` packets a second gets a full bar. */
static void put_source(struct canvas *canvas, int width, const json_t *source, double peak,
		       bool shows_syns)
{
	int cells = (int)ceil(SHARE_CELLS * real_at(source, "pps") / peak);
	int passed = (int)round(SHARE_CELLS * real_at(source, "passed_pps") / peak);

	put_row(canvas, width, text_at(source, "source"), source);
	if (shows_syns)
		canvas_put(canvas, STYLE_PLAIN, "%7s  ",
			   figure_rate(real_at(source, "syn_pps")).text);
	else
		canvas_put(canvas, STYLE_PLAIN, "%6.1f%%  ", 100 * real_at(source, "share"));
	passed = real_at(source, "limited_pps") ? MIN(passed, cells - 1) : cells;
	canvas_bar(canvas, STYLE_PASSED, passed);
	canvas_bar(canvas, STYLE_LIMITED, cells - passed);
	canvas->column += SHARE_CELLS - cells;
	canvas_put(canvas, STYLE_PLAIN, " %s", text_at(source, "cause"));
}

static const char *why_no_sources(const struct top *top)
{
	if (*top->filter)
		return "none matches the filter";
	if (!real_at(top->snapshot, "sampled_seconds"))
		return "measuring";
	return real_at(json_object_get(top->snapshot, "total"), "pps") ? "no source stands out"
								       : "no traffic";
}

static void draw_sources(const struct top *top, struct canvas *canvas, size_t room)
{
	json_auto_t *sources = top_rows(top, "sources");
	size_t count = json_array_size(sources), selection = top_selection(top, sources);
	size_t first = selection < room ? 0 : selection + 1 - room;
	int width = name_width(top);
	double peak = 0.01;

	for (size_t i = 0; i < count; i++)
		peak = fmax(peak, real_at(json_array_get(sources, i), "pps"));
	put_heading(canvas, width, "SOURCE", MIN(room, count), count);
	canvas_put(canvas, STYLE_HEADING, "  %s  %*s CAUSE", ranks_by_syns(top) ? "NEW/s" : "SHARE",
		   SHARE_CELLS, "");
	canvas_next_row(canvas);
	if (!count)
		canvas_put(canvas, STYLE_FAINT, " %s", why_no_sources(top));
	for (size_t i = first; i < first + room; i++) {
		if (i < count)
			put_source(canvas, width, json_array_get(sources, i), peak,
				   ranks_by_syns(top));
		if (i < count && i == selection && top->is_live) {
			canvas->column = 0;
			canvas_put(canvas, STYLE_SELECTED, ">%-*s", width,
				   text_at(json_array_get(sources, i), "source"));
		}
		canvas_next_row(canvas);
	}
	canvas_next_row(canvas);
}

static void draw_kinds(const struct top *top, struct canvas *canvas, int rows)
{
	static const char *const kinds[][3] = {
		{"PROTOCOL", "protocols", "syn"},
		{"PORT", "ports", "port"},
		{"SOURCE PORT", "source_ports", "source_port"},
		{"LENGTH", "lengths", "length"},
	};
	int top_row = canvas->row;

	for (int kind = 0; kind < (int)ARRAY_SIZE(kinds); kind++) {
		const json_t *ranking = json_object_get(top->snapshot, kinds[kind][1]);

		canvas->row = top_row;
		canvas->column = kind * KIND_WIDTH;
		canvas_put(canvas, STYLE_HEADING, " %s", kinds[kind][0]);
		if (!json_array_size(ranking)) {
			canvas->row++;
			canvas->column = kind * KIND_WIDTH;
			canvas_put(canvas, STYLE_FAINT, " none stands out");
		}
		for (size_t i = 0; i < MIN((size_t)rows, json_array_size(ranking)); i++) {
			const json_t *row = json_array_get(ranking, i);
			const json_t *value = json_object_get(row, kinds[kind][2]);

			canvas->row++;
			canvas->column = kind * KIND_WIDTH;
			canvas_put(canvas, STYLE_PLAIN, " %s %s", text_at(row, "proto"),
				   json_is_true(value) ? "syn" : "");
			if (json_is_integer(value))
				canvas_put(canvas, STYLE_PLAIN, "%d",
					   (int)json_integer_value(value));
			canvas->column = kind * KIND_WIDTH + 12;
			canvas_put(canvas,
				   real_at(row, "share") > 0.5 ? STYLE_WARNING : STYLE_FAINT,
				   "%4.0f%%", 100 * real_at(row, "share"));
		}
	}
	canvas->row = top_row + rows;
	canvas_next_row(canvas);
}

/*
 * Draws the suggested `weir add` command, wrapped with a backslash so that it can be pasted. It is
 * never truncated, since a part of it would add a different rule.
 */
static void draw_offer(const struct top *top, struct canvas *canvas)
{
	static const char lead[] = " to cap it: ";
	const char *offer = text_at(top->snapshot, "offer");
	int length = (int)strlen(offer), cut = canvas->width - (int)sizeof(lead) - 1;

	if (!length)
		return;
	while (cut > 0 && cut < length && offer[cut] != ' ')
		cut--;
	if (cut >= length)
		canvas_next_row(canvas);
	canvas_put(canvas, STYLE_FAINT, "%s", lead);
	if (cut >= length) {
		canvas_put(canvas, STYLE_WARNING, "%s", offer);
	} else if (cut <= 0 || length - cut > canvas->width) {
		canvas_put(canvas, STYLE_FAINT, "see `weir top --for 2s`, or widen the window");
	} else {
		canvas_put(canvas, STYLE_WARNING, "%.*s \\", cut, offer);
		canvas_next_row(canvas);
		canvas_put(canvas, STYLE_WARNING, "%s", offer + cut);
	}
}

static void draw_footer(const struct top *top, struct canvas *canvas)
{
	size_t length = strlen(top->footer.text), width = (size_t)MAX(canvas->width - 2, 1);
	size_t rows = length ? (length - 1) / width + 1 : 1;

	canvas->row = MAX(canvas->height - (int)rows, 0);
	canvas->column = 0;
	for (size_t i = 0; length && i < rows; i++) {
		canvas_put(canvas, STYLE_SELECTED, " %-*.*s ", (int)width, (int)width,
			   top->footer.text + i * width);
		canvas_next_row(canvas);
	}
	if (length)
		return;
	canvas_put(canvas, STYLE_BAR, " s sort: %-7s   / filter%s%s   b ban   ? help   q quit",
		   sort_orders[top->order].name, *top->filter ? ": " : "", top->filter);
	canvas_paint_row(canvas, STYLE_BAR);
}

static void draw_help(struct canvas *canvas)
{
	for (size_t i = 0; i < ARRAY_SIZE(help); i++) {
		canvas_put(canvas, STYLE_HEADING, " %-11s", help[i][0]);
		canvas_put(canvas, STYLE_PLAIN, "%s", help[i][1]);
		canvas_next_row(canvas);
	}
}

void top_draw(const struct top *top, struct canvas *canvas)
{
	json_auto_t *rules = top_rows(top, "rules");
	int kind_rows = canvas->height >= 32 ? 5 : canvas->height >= 22 ? 3 : 1;
	size_t room = (size_t)MAX(canvas->height - FIXED_ROWS - kind_rows, 2);
	size_t rule_room = MIN(json_array_size(rules), top->is_live ? room / 2 : SIZE_MAX);

	draw_title(top, canvas);
	draw_notice(top, canvas);
	if (top->shows_help) {
		draw_help(canvas);
	} else {
		draw_rules(top, canvas, rules, rule_room);
		draw_sources(top, canvas, top->is_live ? room - rule_room : PRINTED_SOURCES);
		draw_kinds(top, canvas, kind_rows);
		draw_offer(top, canvas);
	}
	if (top->is_live)
		draw_footer(top, canvas);
}
