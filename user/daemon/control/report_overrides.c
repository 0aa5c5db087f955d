#include "daemon/control/report_overrides.h"

#include "base/bytes.h"
#include "base/json.h"
#include "policy/override.h"
#include "policy/rule.h"
#include "policy/values/units.h"

json_t *report_timed_overrides(const struct snapshot *snapshot)
{
	json_t *rows = json_array();
	uint64_t now_ns = boot_ns();

	for (size_t i = 0; i < snapshot->timed.count; i++) {
		const struct timed_override *timed = &snapshot->timed.items[i];
		const struct rule *rule = policy_find_rule(&snapshot->policy, timed->rule);
		const struct override *in_force = override_find(rule, &timed->override.prefix);
		AUTO_FREE char *limit = NULL;

		if (!in_force || !timed_override_is_top(&snapshot->timed, i))
			continue;
		limit = override_describe(rule, in_force);
		json_array_append_new(
			rows, json_pack("{ss ss ss sI}", "rule", timed->rule, "prefix",
					prefix_format(&in_force->prefix).text, "limit", limit,
					"expires_in",
					(json_int_t)seconds_until(timed->until_ns, now_ns)));
	}
	return rows;
}

char *report_policy_text(const struct snapshot *snapshot)
{
	AUTO_FREE char *yaml = policy_to_yaml(snapshot_lasting(snapshot));
	json_auto_t *rows = report_timed_overrides(snapshot);
	const json_t *row;
	bytes out = {0};
	size_t i;

	bytes_format(&out, "%s", yaml);
	if (json_array_size(rows))
		bytes_format(&out,
			     "# Timed overrides, which are in force but not in this policy:\n");
	json_array_foreach(rows, i, row)
		bytes_format(&out, "#   rule %s, %s: %s, for %s more\n", text_at(row, "rule"),
			     text_at(row, "prefix"), text_at(row, "limit"),
			     duration_format(number_at(row, "expires_in") * NS_PER_SECOND).text);
	return out.items;
}
