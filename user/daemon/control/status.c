#include "daemon/control/status.h"

#include <unistd.h>

#include "base/log.h"
#include "daemon/control/report.h"
#include "daemon/control/report_overrides.h"

void status_check_kernel(const struct status_sources *sources)
{
	const struct committer *committer = sources->committer;
	struct error err;

	health_set(committer->health, PROBLEM_KERNEL,
		   datapath_mend(committer->datapath, &err) ? err.text : NULL);
}

/* Adds every reason to be degraded. Returns the "fleet" of a status, which the caller owns. */
static json_t *gather_degraded(const struct status_sources *sources, string_list *degraded)
{
	const struct committer *committer = sources->committer;
	json_t *fleet;

	health_report(committer->health, degraded);
	report_degraded(committer->datapath, degraded);
	fleet = fleet_report(committer->fleet, degraded);
	replicator_report(sources->replicator, fleet, degraded);
	return fleet;
}

json_t *status_json(const struct status_sources *sources)
{
	const struct committer *committer = sources->committer;
	CLEANUP(strings_free) string_list degraded = {0};
	json_t *status;

	status_check_kernel(sources);
	status = report_status(committer->datapath, sources->instance);
	json_object_set_new(status, "fleet", gather_degraded(sources, &degraded));
	json_object_set_new(status, "degraded", report_lines(&degraded));
	report_adaptive(status, sources->adaptive);
	incidents_report(sources->incidents, status);
	report_history(status, &committer->history, committer->datapath,
		       manual_bans_expire(committer->bans));
	json_object_set_new(status, "timed_overrides",
			    report_timed_overrides(state_in_force(committer)->snapshot));
	json_object_set_new(status, "controller",
			    json_pack("{si ss so? sI}", "pid", getpid(), "version", WEIR_VERSION,
				      "file", sources->path ? json_text(sources->path) : NULL,
				      "log_dropped", (json_int_t)log_dropped_lines()));
	return status;
}

char *status_summary(const struct status_sources *sources)
{
	const struct policy *policy = &state_in_force(sources->committer)->snapshot->policy;
	CLEANUP(strings_free) string_list degraded = {0};

	json_decref(gather_degraded(sources, &degraded));
	if (degraded.count)
		return memory_format("degraded: %s", degraded.items[0]);
	if (!policy->interfaces.count)
		return memory_format("nothing to limit");
	return memory_format("enforcing %zu rule%s", policy->rules.count,
			     policy->rules.count == 1 ? "" : "s");
}
