#include "daemon/telemetry/event_log.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "policy/values/units.h"
#include "policy/values/values.h"

#define LONGEST_GAP_NS (60 * NS_PER_SECOND)

/* A rule that has been quiet for a while starts afresh, and another may take its place. */
static struct sample_pace *pace_of(struct event_log *record, const char *rule, uint64_t now_ns)
{
	struct sample_pace *pace = NULL;

	for (size_t i = 0; i < record->paces.count; i++) {
		struct sample_pace *other = &record->paces.items[i];

		if (other->due_ns + LONGEST_GAP_NS < now_ns)
			pace = other;
		else if (!strcmp(other->rule, rule))
			return other;
	}
	pace = pace ? pace : vector_add(&record->paces);
	*pace = (struct sample_pace){.gap_ns = NS_PER_SECOND / 2};
	snprintf(pace->rule, sizeof(pace->rule), "%s", rule);
	return pace;
}

static char *describe_traffic(const struct packet_event *event)
{
	AUTO_FREE char *proto = proto_name(event->proto);

	return event->has_ports ? memory_format("%s port %u", proto, event->port)
				: memory_format("proto %s", proto);
}

void event_log_write(struct event_log *record, const struct packet_event *event)
{
	AUTO_FREE char *traffic = describe_traffic(event);
	uint64_t now_ns = boot_ns(), left_s = seconds_until(event->until_ns, now_ns);
	struct sample_pace *pace;

	if (event->kind == EVENT_BANNED) {
		log_line("rule %s banned %s, %s, %s%s", event->rule,
			 prefix_format(&event->remote).text, traffic,
			 left_s ? "for " : "for a time that is over",
			 left_s ? duration_format(left_s * NS_PER_SECOND).text : "");
		return;
	}
	pace = pace_of(record, event->rule, now_ns);
	if (now_ns < pace->due_ns)
		return;
	pace->due_ns = now_ns + pace->gap_ns;
	pace->gap_ns = MIN(2 * pace->gap_ns, LONGEST_GAP_NS);
	log_line("rule %s limited %s%s, %s", event->rule,
		 event->direction == OUTBOUND ? "traffic to " : "",
		 prefix_format(&event->remote).text, traffic);
}

void event_log_missed_bans(uint64_t missed)
{
	if (missed)
		log_line("%" PRIu64
			 " more automatic bans came too fast to log; `weir bans` lists them",
			 missed);
}
