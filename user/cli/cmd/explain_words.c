#include "cli/cmd/explain.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "cli/output/print.h"
#include "daemon/control/control.h"
#include "policy/text.h"

struct figure explain_time(const json_t *seconds)
{
	double value = json_number_value(seconds);
	struct figure figure = {"never"};

	if (value >= 60)
		return figure_seconds((uint64_t)ceil(value));
	if (json_is_number(seconds))
		snprintf(figure.text, sizeof(figure.text), "%g s",
			 value < 1 ? value : ceil(value * 10) / 10);
	return figure;
}

char *explain_join(const json_t *strings, const char *between)
{
	char *joined = memory_format("%s", "");
	const json_t *item;
	size_t i;

	json_array_foreach(strings, i, item) {
		AUTO_FREE char *before = joined;

		joined = memory_format("%s%s%s", before, i ? between : "",
				       text_show(json_string_value(item)).text);
	}
	return joined;
}

char *explain_hit(const json_t *hit)
{
	AUTO_FREE char *interfaces = explain_join(json_object_get(hit, "interfaces"), ", ");

	if (*text_at(hit, "prefix"))
		return memory_format("the policy, as part of %s", text_at(hit, "prefix"));
	return memory_format("the file %s%s%s", text_show(text_at(hit, "file")).text,
			     *interfaces ? ", on " : "", interfaces);
}

static char *describe_order(const char *cause, const json_t *order)
{
	const json_t *left = json_object_get(order, "expires_in");

	if (json_is_null(left))
		return memory_format("%s, as %s, with no end", cause, text_at(order, "prefix"));
	return memory_format("%s, as %s, for another %s", cause, text_at(order, "prefix"),
			     explain_time(left).text);
}

char *explain_ban(const json_t *ban)
{
	const char *rule = text_at(ban, "rule");
	const char *by = text_at(ban, "by"), *reason = text_at(ban, "reason");
	AUTO_FREE char *cause = memory_format(*rule ? "rule %s" : "%s", *rule ? rule
									: *by ? by
									      : "`weir ban`");
	AUTO_FREE char *text = describe_order(cause, ban);

	return memory_format("%s%s%s", text, *reason ? "; reason: " : "", text_show(reason).text);
}

char *explain_allow(const json_t *allow)
{
	return describe_order("`weir allow`", allow);
}

static bool says(const json_t *object, const char *key, const char *text)
{
	return !strcmp(text_at(object, key), text);
}

static const json_t *first_hit(const json_t *answer, const char *list, const char *having)
{
	const json_t *hit;
	size_t i;

	json_array_foreach(json_object_get(answer, "lists"), i, hit)
		if (says(hit, "list", list) && (!having || *text_at(hit, having)))
			return hit;
	return NULL;
}

static double wait_of(const json_t *object, const char *key)
{
	const json_t *seconds = json_object_get(object, key);

	return json_is_number(seconds) ? json_number_value(seconds) : INFINITY;
}

static bool is_paused(const json_t *object)
{
	return json_is_number(json_object_get(object, "paused_for"));
}

/* A rule's pause suspends its bans. */
static bool ban_holds(const json_t *answer, const json_t *ban)
{
	const json_t *rule;
	size_t i;

	json_array_foreach(json_object_get(answer, "rules"), i, rule)
		if (says(rule, "name", text_at(ban, "rule")) && is_paused(rule))
			return false;
	return true;
}

static const json_t *longest_ban(const json_t *answer)
{
	const json_t *ban, *longest = NULL;
	size_t i;

	json_array_foreach(json_object_get(answer, "bans"), i, ban)
		if (says(ban, "scope", "all") && ban_holds(answer, ban) &&
		    (!longest || wait_of(ban, "expires_in") > wait_of(longest, "expires_in")))
			longest = ban;
	return longest;
}

/* Of the rules that have nothing left and that do, or do not, refuse for that: the last to mend. */
static const json_t *slowest_rule(const json_t *answer, bool refusing)
{
	const json_t *rule, *slowest = NULL;
	size_t i;

	json_array_foreach(json_object_get(answer, "rules"), i, rule) {
		bool refuses = !is_paused(rule) && !says(rule, "action", "count") &&
			       !says(rule, "action", "mark");

		if (refuses == refusing && json_is_number(json_object_get(rule, "remaining")) &&
		    !says(rule, "state", "ok") &&
		    (!slowest || wait_of(rule, "retry_after") > wait_of(slowest, "retry_after")))
			slowest = rule;
	}
	return slowest;
}

static char *describe_refusal(const json_t *rule)
{
	const json_t *retry = json_object_get(rule, "retry_after");
	const char *name = text_at(rule, "name");

	if (says(rule, "state", "closed"))
		return memory_format("rule %s, which is closed until Redis is back", name);
	if (says(rule, "action", "challenge"))
		return memory_format("rule %s, which challenges it; a real client gets in", name);
	if (json_is_null(retry))
		return memory_format("rule %s, which lets nothing pass", name);
	return memory_format("rule %s; next %s in %s%s", name,
			     says(rule, "unit", "connections") ? "connection passes"
							       : "packet passes",
			     explain_time(retry).text,
			     says(rule, "unit", "connections") ? ", or when one closes" : "");
}

static size_t count_untold(const json_t *answer)
{
	const json_t *rule;
	size_t i, count = 0;

	json_array_foreach(json_object_get(answer, "rules"), i, rule)
		count += says(rule, "state", "untold");
	return count;
}

/* Both take `words`. */
static json_t *conclusion(const char *verdict, char *words)
{
	AUTO_FREE char *taken = words;

	return json_pack("{ss so}", "verdict", verdict, "summary", json_text(taken));
}

static json_t *caused(const char *verdict, char *words)
{
	AUTO_FREE char *taken = words;

	return conclusion(verdict, memory_format("%s by %s", verdict, taken));
}

static json_t *conclude_rules(const json_t *answer)
{
	const json_t *rule = slowest_rule(answer, true);

	if (rule)
		return caused(says(rule, "state", "banned") ? "banned" : "limited",
			      describe_refusal(rule));
	if ((rule = slowest_rule(answer, false)))
		return conclusion("passes",
				  memory_format("over the limit of rule %s, which %s",
						text_at(rule, "name"),
						is_paused(rule)		       ? "is paused"
						: says(rule, "action", "mark") ? "only marks"
									       : "only counts"));
	if (count_untold(answer))
		return conclusion("untold",
				  memory_format("%s", "not limited, as far as can be told "
						      "without more options"));
	return conclusion("passes", memory_format("%s", "not limited"));
}

static json_t *conclude(const json_t *answer)
{
	const json_t *found;

	if ((found = first_hit(answer, "allow", NULL)))
		return caused("allowed", explain_hit(found));
	if ((found = json_array_get(json_object_get(answer, "allows"), 0)))
		return caused("allowed", explain_allow(found));
	if (is_paused(answer))
		return conclusion(
			"passes",
			memory_format("not limited, since weir is paused for another %s",
				      explain_time(json_object_get(answer, "paused_for")).text));
	if ((found = first_hit(answer, "deny", "prefix")))
		return caused("denied", explain_hit(found));
	if ((found = longest_ban(answer)))
		return caused("banned", explain_ban(found));
	if ((found = first_hit(answer, "deny", "file")))
		return caused("denied", explain_hit(found));
	return conclude_rules(answer);
}

void explain_conclude(json_t *answer)
{
	json_object_update_new(answer, conclude(answer));
}
