/* Incidents for people: a table of all, and the report of one. */
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <time.h>

#include "cli/output/figure.h"
#include "cli/output/grid.h"
#include "cli/output/print.h"
#include "daemon/incidents/wording.h"

static struct figure local_time(const json_t *incident, const char *key)
{
	struct figure figure = {"?"};
	struct tm local;

	if (localtime_r(&(time_t){(time_t)real_at(incident, key)}, &local))
		strftime(figure.text, sizeof(figure.text), "%F %T", &local);
	return figure;
}

static struct figure duration_of(const json_t *incident)
{
	return figure_seconds((uint64_t)llround(real_at(incident, "seconds")));
}

static struct figure peak_of(const json_t *incident, const char *unit)
{
	return figure_rate(real_at(json_object_get(incident, "peak"), unit));
}

static bool is_open(const json_t *incident)
{
	return json_is_null(json_object_get(incident, "end"));
}

void print_incidents(const json_t *incidents)
{
	static const char *const headings[] = {"ID",	"START",   "LASTED", "RULE", "PACKETS/s",
					       "BIT/s", "DROPPED", "TARGET", NULL};
	struct grid grid = {.alignments = "rlllrrrl"};
	const json_t *incident;
	size_t i;

	if (!json_array_size(incidents)) {
		puts("no incidents");
		return;
	}
	grid_add_all(&grid, headings);
	json_array_foreach(incidents, i, incident) {
		AUTO_FREE char *target = incident_target(incident);

		grid_add(&grid, "%" PRIu64, number_at(incident, "id"));
		grid_add(&grid, "%s", local_time(incident, "start").text);
		grid_add(&grid, "%s%s", duration_of(incident).text,
			 is_open(incident) ? ", open" : "");
		grid_add(&grid, "%s", text_at(incident, "rule"));
		grid_add(&grid, "%s", peak_of(incident, "pps").text);
		grid_add(&grid, "%s", peak_of(incident, "bps").text);
		grid_add(&grid, "%s", figure_count(number_at(incident, "dropped")).text);
		grid_add(&grid, "%s", target);
	}
	grid_print(&grid);
}

static void add_times(struct grid *grid, const json_t *incident)
{
	grid_add(grid, "start");
	grid_add(grid, "%s", local_time(incident, "start").text);
	grid_add(grid, "end");
	grid_add(grid, "%s, after %s%s",
		 is_open(incident) ? "still open" : local_time(incident, "end").text,
		 duration_of(incident).text,
		 json_is_true(json_object_get(incident, "interrupted"))
			 ? "; cut short by a restart of the controller"
			 : "");
}

static void add_counts(struct grid *grid, const json_t *incident)
{
	const json_t *limited = json_object_get(incident, "limited");
	double packets = fmax(real_at(limited, "packets"), 1);

	grid_add(grid, "peak");
	grid_add(grid, "%s packets/s, %sbit/s", peak_of(incident, "pps").text,
		 peak_of(incident, "bps").text);
	grid_add(grid, "limited");
	grid_add(grid, "%s packets, %s", figure_count(number_at(limited, "packets")).text,
		 figure_bytes(number_at(limited, "bytes")).text);
	grid_add(grid, "dropped");
	grid_add(grid, "%s of them", figure_count(number_at(incident, "dropped")).text);
	if (number_at(incident, "challenged")) {
		grid_add(grid, "challenged");
		grid_add(grid, "%s of them", figure_count(number_at(incident, "challenged")).text);
	}
	grid_add(grid, "maybe real");
	grid_add(grid, "%s of them (%.1f%%) fit no signature",
		 figure_count(number_at(incident, "no_signature")).text,
		 100 * real_at(incident, "no_signature") / packets);
}

static void add_signatures(struct grid *grid, const json_t *signatures)
{
	const json_t *signature;
	size_t i;

	json_array_foreach(signatures, i, signature) {
		grid_add(grid, "signature");
		grid_add(grid, "%s", text_at(signature, "words"));
		if (!*text_at(signature, "keys"))
			continue;
		grid_add(grid, "  %s",
			 json_is_true(json_object_get(signature, "exact")) ? "keys" : "wider keys");
		grid_add(grid, "%s", text_at(signature, "keys"));
	}
}

static void add_sources(struct grid *grid, const json_t *sources)
{
	const json_t *source;
	size_t i;

	if (!json_array_size(sources))
		grid_add_all(grid, (const char *[]){"sources", "none stands out", NULL});
	json_array_foreach(sources, i, source) {
		grid_add(grid, "%s", i ? "" : "sources");
		grid_add(grid, "%-15s %5.1f%%, about %s packets", text_at(source, "source"),
			 100 * real_at(source, "share"),
			 figure_count(number_at(source, "packets")).text);
	}
}

void print_incident(const json_t *incident)
{
	AUTO_FREE char *target = incident_target(incident);
	struct grid grid = {.alignments = "ll"};

	grid_add(&grid, "incident");
	grid_add(&grid, "%" PRIu64 " on %s", number_at(incident, "id"), text_at(incident, "host"));
	grid_add(&grid, "rule");
	grid_add(&grid, "%s: %s", text_at(incident, "rule"), text_at(incident, "limit"));
	add_times(&grid, incident);
	grid_add_all(&grid, (const char *[]){"target", target, NULL});
	add_counts(&grid, incident);
	add_signatures(&grid, json_object_get(incident, "signatures"));
	add_sources(&grid, json_object_get(incident, "sources"));
	grid_add(&grid, "samples");
	grid_add(&grid, "%" PRIu64 "%s", number_at(incident, "samples"),
		 number_at(incident, "samples") ? "; --pcap FILE saves them" : "");
	grid_print(&grid);
}
