#include "daemon/bans/listing.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/control/report.h"
#include "datapath/maps/bans.h"

static const char *const origin_names[ORIGIN_COUNT] = {"root", "ban-group", "fleet"};

typedef VECTOR(const struct manual_ban *) ban_choice;

static const char *or_null(const char *text)
{
	return text && *text ? text : NULL;
}

static json_t *ban_json(const struct earned_ban *ban, const struct ban_label *label,
			uint64_t now_ns)
{
	return json_pack("{ss ss ss? ss so ss? ss? ss?}", "prefix",
			 prefix_format(&ban->prefix).text, "kind", label ? "manual" : "automatic",
			 "rule", or_null(ban->rule), "scope",
			 ban->scope == BAN_ALL ? "all" : "rule", "expires_in",
			 report_seconds_left(ban->until_ns, now_ns), "by",
			 label ? or_null(label->name) : NULL, "reason",
			 label ? or_null(label->reason) : NULL, "via",
			 label ? origin_names[label->origin] : NULL);
}

static int compare_bans(const void *a, const void *b)
{
	const struct manual_ban *first = *(const struct manual_ban *const *)a;
	const struct manual_ban *second = *(const struct manual_ban *const *)b;

	return prefix_compare(&first->prefix, &second->prefix)
		       ?: strcmp(first->label->name, second->label->name);
}

/* Frees the choice. */
static json_t *report_of(ban_choice *choice, uint64_t now_ns)
{
	json_t *bans = json_array();

	if (choice->count)
		qsort(choice->items, choice->count, sizeof(void *), compare_bans);
	for (size_t i = 0; i < choice->count; i++) {
		const struct manual_ban *ban = choice->items[i];

		json_array_append_new(bans, ban_json(&(struct earned_ban){ban->prefix, "", BAN_ALL,
									  ban->until_ns},
						     ban->label, now_ns));
	}
	free(choice->items);
	return json_pack("{so s[]}", "bans", bans, "allows");
}

static bool is_wanted(const struct prefix *prefix, uint64_t until_ns, const struct prefix *address,
		      uint64_t now_ns)
{
	return until_ns > now_ns && (!address || prefix_contains(prefix, address));
}

static void add_earned_and_allows(json_t *report, const struct ban_sources *sources,
				  const struct prefix *address, uint64_t now_ns)
{
	earned_ban_list earned = bans_earned(sources->datapath);

	for (size_t i = 0; i < earned.count; i++)
		if (is_wanted(&earned.items[i].prefix, earned.items[i].until_ns, address, now_ns))
			json_array_append_new(json_object_get(report, "bans"),
					      ban_json(&earned.items[i], NULL, now_ns));
	free(earned.items);
	for (size_t i = 0; i < sources->allows->count; i++) {
		const struct timed_prefix *allow = &sources->allows->items[i];

		if (is_wanted(&allow->prefix, allow->until_ns, address, now_ns))
			json_array_append_new(
				json_object_get(report, "allows"),
				json_pack("{ss so}", "prefix", prefix_format(&allow->prefix).text,
					  "expires_in",
					  report_seconds_left(allow->until_ns, now_ns)));
	}
}

json_t *report_bans_covering(const struct ban_sources *sources, const struct prefix *address)
{
	uint64_t now_ns = boot_ns();
	ban_choice choice = {0};
	json_t *report;

	for (unsigned int length = 0; length <= address->length; length++) {
		const struct prefix wider = prefix_shortened(address, length);

		for (const struct manual_ban *ban = NULL;
		     (ban = ban_list_next(sources->manual, &wider, ban));)
			if (ban->until_ns > now_ns)
				*vector_add(&choice) = ban;
	}
	report = report_of(&choice, now_ns);
	add_earned_and_allows(report, sources, address, now_ns);
	return report;
}

json_t *report_bans(const struct ban_sources *sources, const struct ban_query *query)
{
	const struct ban_list *list = sources->manual;
	uint64_t now_ns = boot_ns(), at = query->from;
	ban_choice choice = {0};
	json_t *report;

	for (; at < list->bans.count && choice.count < query->most; at++) {
		const struct manual_ban *ban = &list->bans.items[at];

		if (ban->until_ns > now_ns &&
		    (!query->by || !strcmp(query->by, ban->label->name)) &&
		    (!query->only_group || ban->label->origin == ORIGIN_GROUP))
			*vector_add(&choice) = ban;
	}
	report = report_of(&choice, now_ns);
	if (at < list->bans.count && !query->is_only_page)
		json_object_set_new(report, "next", json_integer((json_int_t)at));
	else if (!query->by && !query->only_group)
		add_earned_and_allows(report, sources, NULL, now_ns);
	return report;
}

int report_bans_asked(const struct ban_sources *sources, const json_t *request, bool only_group,
		      json_t **page, struct error *err)
{
	struct ban_query query = {.most = BANS_A_PAGE, .only_group = only_group};
	const char *command;
	json_int_t from = 0;

	if (json_unpack((json_t *)request, "{ss s?s s?I !}", "command", &command, "by", &query.by,
			"from", &from) ||
	    from < 0)
		return error_set(err, -EINVAL,
				 "bans takes only \"by\", a name, and \"from\", a number");
	if (query.by && ban_name_check(query.by, err))
		return -EINVAL;
	query.from = (uint64_t)from;
	*page = report_bans(sources, &query);
	return 0;
}
