/* A rule's limit in a few words, for people. */
#include <string.h>

#include "algo/algorithm.h"
#include "policy/rule.h"
#include "policy/values/rule_values.h"
#include "policy/values/values.h"

char *rule_describe_rate(const struct rule *rule, const struct rate *rate, uint64_t burst)
{
	if (!rate->count)
		return memory_format("refuses all");
	return rule_ops(rule)->describe(&(struct allowance){*rate, burst, rule});
}

const char *rule_action_name(const struct rule *rule)
{
	return word_name(keys_find(&rule_keys, "action")->words, rule->action);
}

/* "per source, port and interface". */
static void describe_per(unsigned int per, char *text, size_t size)
{
	const struct word *words = keys_find(&rule_keys, "per")->words;
	const char *lead = " ";

	snprintf(text, size, per ? "per" : "in total");
	while (per) {
		size_t used = strlen(text);

		snprintf(text + used, size - used, "%s%s", lead, word_name(words, per & -per));
		per &= per - 1;
		lead = per & (per - 1) ? ", " : " and ";
	}
}

char *rule_describe_limit(const struct rule *rule)
{
	AUTO_FREE char *rate = rule_describe_rate(rule, &rule->rate, rule->burst);
	size_t count = rule->overrides.count;
	char overrides[40] = "", bans[128] = "", action[128] = "", per[64];

	describe_per(rule->per, per, sizeof(per));
	if (rule->action == ACTION_REJECT || rule->action == ACTION_CHALLENGE)
		snprintf(action, sizeof(action), ", %s", rule_action_name(rule));
	if (rule->action == ACTION_MARK)
		snprintf(action, sizeof(action), ", mark %s", rule_format_mark(rule).text);
	if (count)
		snprintf(overrides, sizeof(overrides), ", %zu override%s", count,
			 count > 1 ? "s" : "");
	if (rule->ban_after.count)
		snprintf(bans, sizeof(bans), ", ban after %s", rate_format(&rule->ban_after).text);
	if (!rule->rate.count)
		return memory_format("%s%s%s%s", rate, action, overrides, bans);
	return memory_format("%s, %s%s%s%s%s", rate, per,
			     rule->scope == SCOPE_FLEET ? " across the fleet" : "", action,
			     overrides, bans);
}

char *override_describe(const struct rule *rule, const struct override *override)
{
	AUTO_FREE char *rate = NULL;

	if (override->unlimited)
		return memory_format("unlimited");
	rate = rule_describe_rate(rule, &override->rate, override->burst);
	return memory_format("%s%s%s", rate, override->group[0] ? ", group " : "", override->group);
}
