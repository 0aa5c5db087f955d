#include "daemon/health.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"

void health_set(struct health *health, enum problem problem, const char *text)
{
	char **held = &health->problems[problem];

	if (text && (!*held || strcmp(*held, text) != 0))
		log_line("degraded: %s", text);
	free(*held);
	*held = text ? memory_format("%s", text) : NULL;
}

void health_report(const struct health *health, string_list *degraded)
{
	for (enum problem problem = 0; problem < PROBLEM_COUNT; problem++)
		if (health->problems[problem] && !strings_have(degraded, health->problems[problem]))
			lines_add(degraded, "%s", health->problems[problem]);
}

void health_free(struct health *health)
{
	for (enum problem problem = 0; problem < PROBLEM_COUNT; problem++)
		free(health->problems[problem]);
}

const char *health_not_stored(const struct health *health)
{
	return health->problems[PROBLEM_DISK] ?: health->problems[PROBLEM_BAN_JOURNAL] ?: health->problems[PROBLEM_RECORDS];
}
