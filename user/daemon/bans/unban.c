#include "daemon/bans/unban.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/bytes.h"
#include "datapath/inspect/explain.h"
#include "datapath/maps/bans.h"
#include "policy/text.h"

#define EXAMPLES 3

void unban_expand(struct change *change, const struct ban_list *list)
{
	if (!change->within.count)
		return;
	for (size_t i = 0; i < list->bans.count; i++) {
		const struct manual_ban *ban = &list->bans.items[i];

		if (ban->label && prefixes_covering(&change->within, &ban->prefix) &&
		    (!change->by || !strcmp(change->by, ban->label->name)))
			*vector_add(&change->prefixes) = ban->prefix;
	}
	/* For the automatic bans in them. */
	for (size_t i = 0; !change->by && i < change->within.count; i++)
		*vector_add(&change->prefixes) = change->within.items[i];
	change->is_sweeping = true;
	change->within.count = 0;
	prefixes_sort(&change->prefixes);
}

prefix_list unban_find_banned(const struct ban_list *list, const prefix_list *prefixes)
{
	prefix_list banned = {0};

	for (size_t i = 0; i < MIN(prefixes->count, MOST_PREFIX_LINES); i++)
		if (ban_list_until(list, &prefixes->items[i]) > boot_ns())
			*vector_add(&banned) = prefixes->items[i];
	return banned;
}

/* False if there are none. */
static bool tell_of_bans_within(const struct unban_report *report, const struct prefix *prefix)
{
	CLEANUP(bytes_free) bytes examples = {0};
	struct prefix_text name = prefix_format(prefix);
	uint64_t now_ns = boot_ns();
	size_t count = 0;

	for (size_t i = 0;
	     prefix->length < family_bits(prefix->family) && i < report->list->bans.count; i++) {
		const struct manual_ban *ban = &report->list->bans.items[i];

		if (ban->until_ns > now_ns && prefix_contains(prefix, &ban->prefix) &&
		    count++ < EXAMPLES)
			bytes_format(&examples, "%s%s", examples.count ? ", " : "",
				     prefix_format(&ban->prefix).text);
	}
	if (count)
		lines_add(
			report->lines,
			"%s still has %zu ban%s within it: %s%s; `weir unban --within %s` lifts %s",
			name.text, count, count == 1 ? "" : "s", examples.items,
			count > EXAMPLES ? " and more" : "", name.text, count == 1 ? "it" : "them");
	return count;
}

static void tell_of_files(const struct datapath *datapath, const struct prefix *prefix,
			  string_list *lines)
{
	struct question question = {
		.remote = {prefix->address, prefix->family, family_bits(prefix->family)}};
	file_hit_list hits = explain_files(datapath, &question);

	for (size_t i = 0; i < hits.count && hits.items[0].denies; i++)
		lines_add(lines, "%s is still denied by the file %s",
			  prefix_format(&question.remote).text, text_show(hits.items[i].path).text);
	free(hits.items);
}

static void tell(const struct datapath *datapath, const struct unban_report *report,
		 const struct prefix *prefix, size_t lifted)
{
	const struct manual_ban *wider = ban_list_covering(report->list, prefix, boot_ns());
	const struct prefix *denied = prefixes_covering(&report->policy->deny, prefix);
	struct prefix_text name = prefix_format(prefix);
	bool had_own = !report->were_banned;

	for (size_t i = 0; !had_own && i < report->were_banned->count; i++)
		had_own = !prefix_compare(prefix, &report->were_banned->items[i]);
	if (lifted)
		lines_add(report->lines, "ban %s: %zu automatic -> none", name.text, lifted);
	/* That takes a pass over all bans, so it is only for an unban that seems to have missed. */
	if (!had_own && !tell_of_bans_within(report, prefix) && !lifted)
		lines_add(report->lines, "%s: no ban was there; its buckets were refilled",
			  name.text);
	if (wider)
		lines_add(report->lines, "%s is still covered by the ban of %s", name.text,
			  prefix_format(&wider->prefix).text);
	if (denied)
		lines_add(report->lines, "%s is still denied by the policy, as part of %s",
			  name.text, prefix_format(denied).text);
	tell_of_files(datapath, prefix, report->lines);
}

void unban_finish(struct datapath *datapath, const prefix_list *prefixes,
		  const struct unban_report *report)
{
	AUTO_FREE size_t *lifted = memory_zeroed(prefixes->count, sizeof(*lifted));

	bans_lift(datapath, prefixes, lifted);
	for (size_t i = 0; report->lines && i < MIN(prefixes->count, MOST_PREFIX_LINES); i++)
		tell(datapath, report, &prefixes->items[i], lifted[i]);
}
