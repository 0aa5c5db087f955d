#include "daemon/replication/earned_queue.h"

#include <inttypes.h>
#include <string.h>

#include "weir/ban.h"

#define SAME_END_NS NS_PER_SECOND

void earned_queue_add(earned_ban_list *queue, const struct prefix *prefix, const char *rule,
		      uint64_t until_ns)
{
	struct earned_ban *ban;

	if (queue->count == MAX_EARNED_BANS)
		return;
	ban = vector_add(queue);
	*ban = (struct earned_ban){.prefix = *prefix, .until_ns = until_ns};
	snprintf(ban->rule, sizeof(ban->rule), "%s", rule);
}

bool earned_queue_take(earned_ban_list *queue, uint64_t now_ns, struct change *change)
{
	json_auto_t *prefixes = json_array(), *request = NULL;
	struct earned_ban first = {0};
	size_t kept = 0;

	for (size_t i = 0; i < queue->count; i++) {
		const struct earned_ban *ban = &queue->items[i];

		if (ban->until_ns <= now_ns + NS_PER_MS)
			continue;
		if (!first.until_ns)
			first = *ban;
		if (!strcmp(ban->rule, first.rule) && ban->until_ns < first.until_ns + SAME_END_NS)
			json_array_append_new(prefixes,
					      json_string(prefix_format(&ban->prefix).text));
		else
			queue->items[kept++] = *ban;
	}
	queue->count = kept;
	if (!first.until_ns)
		return false;
	request = json_pack(
		"{ss sO ss so sb}", "command", "ban", "prefixes", prefixes, "rule", first.rule,
		"for",
		json_sprintf("%" PRIu64 "ms", (uint64_t)((first.until_ns - now_ns) / NS_PER_MS)),
		"fleet", true);
	if (!change_read(request, change, &(struct error){""}))
		return true;
	change_free(change);
	return false;
}
