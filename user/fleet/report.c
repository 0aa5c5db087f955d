/* The fleet's part of `status`. */
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "fleet/private.h"

/* Redis's own words are in some of these strings, and need not be UTF-8. */
static json_t *describe_redis(const struct fleet *fleet)
{
	struct redis_health health = {.server = "", .failure = ""};
	const char *failure;

	if (fleet->redis)
		health = redis_health(fleet->redis);
	failure = *health.failure ? health.failure : fleet->failure.text;
	return json_pack("{sb so so sf sI sI}", "up", health.up, "server", json_text(health.server),
			 "failure", *failure ? json_text(failure) : json_null(), "latency_ms",
			 (double)health.latency_ns / NS_PER_MS, "requests",
			 (json_int_t)health.requests, "errors", (json_int_t)health.errors);
}

static int by_name(const void *a, const void *b)
{
	return strcmp(json_string_value(json_object_get(*(json_t *const *)a, "name")),
		      json_string_value(json_object_get(*(json_t *const *)b, "name")));
}

static json_t *list_members(const json_t *members)
{
	size_t count = json_array_size(members);
	AUTO_FREE json_t **sorted = memory_zeroed(count, sizeof(json_t *));
	json_t *list = json_array();

	for (size_t i = 0; i < count; i++)
		sorted[i] = json_array_get(members, i);
	qsort(sorted, count, sizeof(json_t *), by_name);
	for (size_t i = 0; i < count; i++)
		json_array_append(list, sorted[i]);
	return list;
}

static void add_degraded(const struct fleet *fleet, const json_t *redis, string_list *degraded)
{
	const char *failure = json_string_value(json_object_get(redis, "failure"));

	if (fleet->failure.text[0])
		lines_add(degraded, "out of step with the fleet, through Redis: %s%s", failure,
			  fleet->leases.count
				  ? "; until that is mended, this host adds at most its "
				    "on-outage share to each fleet limit"
				  : "");
	if (fleet->has_namesake)
		lines_add(degraded,
			  "another host in the fleet is named %s too; each has its own "
			  "share, and redis.host-name tells them apart",
			  fleet->name);
	for (size_t i = 0; i < fleet->leases.count; i++) {
		const struct lease *lease = &fleet->leases.items[i];

		if (lease->disagreement)
			lines_add(degraded, "hosts disagree about rule %s: %s", lease->name,
				  lease->disagreement);
	}
}

json_t *fleet_report(const struct fleet *fleet, string_list *degraded)
{
	json_t *redis, *rules;

	if (!fleet->settings)
		return json_null();
	redis = describe_redis(fleet);
	rules = json_array();
	add_degraded(fleet, redis, degraded);
	for (size_t i = 0; i < fleet->leases.count; i++)
		json_array_append_new(
			rules, lease_describe(&fleet->leases.items[i], fleet->failure.text[0]));
	return json_pack("{ss so sI so so}", "name", fleet->name, "redis", redis, "hosts",
			 (json_int_t)fleet->hosts, "members", list_members(fleet->members), "rules",
			 rules);
}
