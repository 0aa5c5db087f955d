#include "suggest/advice.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/clock.h"

#define COMMENT_WIDTH 96

static const char *const period_units[PERIOD_COUNT] = {"s", "min"};
static const int period_seconds[PERIOD_COUNT] = {1, 60};

/* Wraps at spaces. */
__attribute__((format(printf, 3, 4))) static void comment(bytes *out, const char *indent,
							  const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	va_list args;

	va_start(args, format);
	text = memory_vformat(format, args);
	va_end(args);
	for (const char *line = text; *line;) {
		const char *end =
			strlen(line) > COMMENT_WIDTH ? memrchr(line, ' ', COMMENT_WIDTH) : NULL;
		size_t length = end ? (size_t)(end - line) : strlen(line);

		bytes_format(out, "%s# %.*s\n", indent, (int)length, line);
		line += length + (end != NULL);
	}
}

static void write_heading(bytes *out, const struct advice *advice)
{
	const struct survey *survey = advice->survey;

	comment(out, "",
		"Suggested from %" PRIu64 " packets in %.1f s. The limits are sized by %" PRIu64
		" inbound ones, from about %" PRIu64 " sources. Left out are %" PRIu64
		" that the host sent, and %" PRIu64 " replies to it.",
		survey->packets, seconds_of(survey->duration_ns), survey->counted,
		distinct_count(&survey->signs.sources), survey->outbound,
		survey->replies + survey->established);
	comment(out, "",
		"Each peak is about %.0f%% of its limit. Each burst covers the worst seen at that "
		"rate with the same room, and at least a quarter of the peak period's packets.",
		100 * PEAK_SHARE);
	if (advice->host_guessed)
		comment(out, "", "No --host was given, so the host is the busiest address, %s.",
			prefix_format(survey->hosts->items).text);
	for (size_t i = 0; i < advice->warnings.count; i++)
		comment(out, "", "WARNING: %s.", advice->warnings.items[i]);
	bytes_format(out, "#\n# To try it: weir replay -c FILE CAPTURE");
	for (size_t i = 0; i < survey->hosts->count; i++)
		bytes_format(out, " --host %s", prefix_format(&survey->hosts->items[i]).text);
	bytes_format(out, "\n\n");
}

static void write_settings(bytes *out, const struct advice *advice)
{
	json_auto_t *name = advice->interface ? json_string(advice->interface) : NULL;
	AUTO_FREE char *quoted = name ? json_dumps(name, JSON_ENCODE_ANY) : NULL;

	if (quoted)
		bytes_format(out, "interfaces: [%s]\n", quoted);
	else
		bytes_format(out, "# Name yours before `weir run`:\n# interfaces: [eth0]\n");
	if (advice->max_flows)
		bytes_format(out,
			     "# Room for the exemptions of the %" PRIu64 " or so flows seen.\n"
			     "max-flows: %" PRIu64 "\n",
			     distinct_count(&advice->survey->flows), advice->max_flows);
}

static void write_rule(bytes *out, const struct advised_rule *rule)
{
	const struct sizing *sizing = &rule->sizing;
	const char *unit = period_units[sizing->period];

	if (!rule->total || rule->about)
		bytes_format(out, "\n");
	if (rule->about)
		comment(out, "  ", "%s", rule->about);
	comment(out, "  ",
		"%s peaked at %.0f/%s, %.0f%% of this rate, and needed a burst of %" PRIu64 ".%s",
		rule->total ? "All sources together" : "The heaviest source", sizing->peak_rate,
		unit, 100 * sizing->peak_rate / (double)sizing->rate, sizing->needed_burst,
		sizing->raised ? " The rate allows for sources that were not told apart." : "");
	bytes_format(out, "  - {name: %s, %s%srate: %" PRIu64 "/%s, burst: %" PRIu64, rule->name,
		     rule->match, rule->total ? "per: total, " : "", sizing->rate, unit,
		     sizing->burst);
	if (rule->exempt)
		bytes_format(out, ",\n     %s%sexempt: [%s]", rule->total ? "adaptive: true, " : "",
			     rule->challenges ? "action: challenge, " : "", rule->exempt);
	bytes_format(out, "}\n");
}

char *advice_to_yaml(const struct advice *advice)
{
	bytes out = {0};

	write_heading(&out, advice);
	write_settings(&out, advice);
	bytes_format(
		&out,
		"\n# A total cap holds back forged sources. `exempt` lets returning "
		"clients go round it,\n# and `challenge` new ones. `adaptive` drops first what "
		"looks like the flood.\nrules:");
	for (size_t i = 0; i < advice->rules.count; i++)
		write_rule(&out, &advice->rules.items[i]);
	return out.items;
}

static json_t *rule_figures(const struct advised_rule *rule)
{
	const struct sizing *sizing = &rule->sizing;

	return json_pack("{ss sI si sI sI sI sI}", "name", rule->name, "packets",
			 (json_int_t)rule->packets, "period", period_seconds[sizing->period],
			 "peak", (json_int_t)llround(sizing->peak_rate), "rate",
			 (json_int_t)sizing->rate, "needed_burst", (json_int_t)sizing->needed_burst,
			 "burst", (json_int_t)sizing->burst);
}

static json_t *total_figures(const struct survey *survey)
{
	return json_pack("{sI sI sI sI sI sI sI sI}", "packets", (json_int_t)survey->packets,
			 "duration_ns", (json_int_t)survey->duration_ns, "counted",
			 (json_int_t)survey->counted, "sources",
			 (json_int_t)distinct_count(&survey->signs.sources), "outbound",
			 (json_int_t)survey->outbound, "replies",
			 (json_int_t)survey->replies + (json_int_t)survey->established, "not_ip",
			 (json_int_t)survey->not_ip, "malformed", (json_int_t)survey->malformed);
}

json_t *advice_to_json(const struct advice *advice)
{
	const prefix_list *addresses = advice->survey->hosts;
	json_t *hosts = json_array(), *rules = json_array(), *warnings = json_array();

	for (size_t i = 0; i < addresses->count; i++)
		json_array_append_new(hosts, json_string(prefix_format(&addresses->items[i]).text));
	for (size_t i = 0; i < advice->rules.count; i++)
		json_array_append_new(rules, rule_figures(&advice->rules.items[i]));
	for (size_t i = 0; i < advice->warnings.count; i++)
		json_array_append_new(warnings, json_string(advice->warnings.items[i]));
	return json_pack("{so sb so so ss? so}", "hosts", hosts, "host_guessed",
			 advice->host_guessed, "totals", total_figures(advice->survey), "rules",
			 rules, "flood", advice->flood, "warnings", warnings);
}
