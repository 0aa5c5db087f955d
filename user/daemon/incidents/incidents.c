#include "daemon/incidents/incidents.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/json.h"
#include "daemon/incidents/archive.h"
#include "daemon/incidents/evidence.h"
#include "daemon/incidents/trigger.h"
#include "daemon/incidents/wording.h"
#include "datapath/inspect/events.h"

/* A crash loses at most this much of an open incident. */
#define ARCHIVE_PERIOD_NS (10 * NS_PER_SECOND)

struct followed_rule {
	char name[RULE_NAME_MAX + 1];
	struct trigger trigger;
	struct evidence *evidence; /* during an episode */
	json_t *heading;	   /* of the open incident: what was fixed when it opened */
	uint64_t utc_offset_ns;	   /* as it was then, so that a step of UTC moves no time */
	uint64_t archived_ns;
	uint64_t count; /* of its incidents, since this controller started */
};

struct incidents {
	const struct committer *committer;
	const struct adaptive *adaptive;
	const char *instance;
	incident_handler *handler;
	void *context;
	VECTOR(struct followed_rule) rules; /* in the policy's order */
	struct archive archive;
	bool has_ticked;
};

static struct followed_rule *find_rule(const struct incidents *incidents, const char *name)
{
	for (size_t i = 0; name && i < incidents->rules.count; i++)
		if (!strcmp(incidents->rules.items[i].name, name))
			return &incidents->rules.items[i];
	return NULL;
}

static double rounded_seconds(uint64_t time_ns)
{
	return round(1e3 * seconds_of(time_ns)) / 1e3;
}

static void set_text(json_t *incident)
{
	AUTO_FREE char *sentence = incident_sentence(incident);

	json_object_set_new(incident, "text", json_text(sentence));
}

/* The rule's open incident as it stands, with its frames. */
static json_t *incident_json(const struct followed_rule *rule, bool has_ended)
{
	const struct episode *episode = &rule->trigger.episode;
	const struct reading *first = &episode->before, *last = &episode->last;
	uint64_t limited = last->limited.packets - first->limited.packets;
	uint64_t by_signature = MIN(last->by_signature - first->by_signature, limited);
	json_t *incident = json_copy(rule->heading);

	json_object_update_new(
		incident,
		json_pack("{sf so sf sb s{sf sf} s{sI sI} sI sI sI}", "start",
			  rounded_seconds(episode->start_ns + rule->utc_offset_ns), "end",
			  has_ended ? json_real(rounded_seconds(last->at_ns + rule->utc_offset_ns))
				    : json_null(),
			  "seconds", rounded_seconds(last->at_ns - episode->start_ns),
			  "interrupted", false, "peak", "pps", round(episode->peak_pps), "bps",
			  round(episode->peak_bps), "limited", "packets", (json_int_t)limited,
			  "bytes", (json_int_t)(last->limited.bytes - first->limited.bytes),
			  "dropped", (json_int_t)(last->dropped - first->dropped), "challenged",
			  (json_int_t)(last->challenged - first->challenged), "no_signature",
			  (json_int_t)(limited - by_signature)));
	json_object_update_new(incident,
			       evidence_report(rule->evidence, limited, rule->utc_offset_ns));
	set_text(incident);
	return incident;
}

static json_t *without_frames(json_t *incident)
{
	json_t *copy = json_copy(incident);

	json_object_del(copy, "frames");
	return copy;
}

/* Takes the reference. */
static void announce(struct incidents *incidents, json_t *incident)
{
	json_auto_t *told = without_frames(incident);

	archive_put(&incidents->archive, incident);
	incidents->handler(incidents->context, told);
}

static void open_incident(struct incidents *incidents, size_t position, uint64_t now_ns)
{
	const struct datapath *datapath = incidents->committer->datapath;
	const struct rule *keys = &datapath_policy(datapath)->rules.items[position];
	struct followed_rule *rule = &incidents->rules.items[position];
	char host[HOST_NAME_MAX + 1] = "";

	gethostname(host, sizeof(host) - 1);
	rule->heading = json_pack("{si sI so ss ss so ss ss}", "version", INCIDENT_VERSION, "id",
				  (json_int_t)++incidents->archive.last_id, "host", json_text(host),
				  "instance", incidents->instance, "rule", rule->name, "limit",
				  json_text(datapath_rule_limit(datapath, position)), "action",
				  rule_action_name(keys), "direction",
				  keys->direction == INBOUND ? "in" : "out");
	rule->utc_offset_ns = utc_ns() - boot_ns();
	rule->archived_ns = now_ns;
	rule->count++;
	announce(incidents, incident_json(rule, false));
}

static void end_episode(struct incidents *incidents, struct followed_rule *rule)
{
	if (rule->heading)
		announce(incidents, incident_json(rule, true));
	json_decref(TAKE(rule->heading));
	evidence_close(TAKE(rule->evidence));
}

/* Ends what the last controller left open, at the time when that last stored it. */
static void end_interrupted(struct incidents *incidents)
{
	json_auto_t *all = incidents_list(incidents);
	const json_t *listed;
	size_t i;

	json_array_foreach(all, i, listed) {
		json_t *incident =
			json_is_null(json_object_get(listed, "end"))
				? archive_get(&incidents->archive, number_at(listed, "id"))
				: NULL;

		if (!incident)
			continue;
		json_object_set_new(
			incident, "end",
			json_real(real_at(listed, "start") + real_at(listed, "seconds")));
		json_object_set_new(incident, "interrupted", json_true());
		set_text(incident);
		announce(incidents, incident);
	}
}

void incidents_follow(struct incidents *incidents)
{
	const struct policy *policy = datapath_policy(incidents->committer->datapath);
	__typeof__(incidents->rules) rules = {0};

	for (size_t i = 0; i < policy->rules.count; i++) {
		struct followed_rule *old = find_rule(incidents, policy->rules.items[i].name);
		struct followed_rule *rule = vector_add(&rules);

		*rule = old ? *old : (struct followed_rule){0};
		memcpy(rule->name, policy->rules.items[i].name, sizeof(rule->name));
		if (old)
			*old = (struct followed_rule){0};
	}
	for (size_t i = 0; i < incidents->rules.count; i++)
		end_episode(incidents, &incidents->rules.items[i]);
	free(incidents->rules.items);
	incidents->rules = rules;
}

struct incidents *incidents_open(const struct committer *committer, const struct adaptive *adaptive,
				 const char *instance, incident_handler *handler, void *context)
{
	struct incidents *incidents = memory_zeroed(1, sizeof(*incidents));

	*incidents = (struct incidents){
		.committer = committer,
		.adaptive = adaptive,
		.instance = instance,
		.handler = handler,
		.context = context,
		.archive = {.folder = committer->folder, .health = committer->health},
	};
	archive_load(&incidents->archive);
	incidents_follow(incidents);
	return incidents;
}

void incidents_close(struct incidents *incidents)
{
	for (size_t i = 0; i < incidents->rules.count; i++) {
		struct followed_rule *rule = &incidents->rules.items[i];

		if (rule->heading)
			archive_put(&incidents->archive, incident_json(rule, false));
		json_decref(rule->heading);
		evidence_close(rule->evidence);
	}
	archive_close(&incidents->archive);
	free(incidents->rules.items);
	free(incidents);
}

static bool drops_excess(const struct committer *committer, size_t position, uint64_t now_ns)
{
	const struct rule *rule = &datapath_policy(committer->datapath)->rules.items[position];
	const struct runtime_entries *entries = &state_in_force(committer)->runtime->entries;

	for (size_t i = 0; i < entries->pauses.count; i++) {
		const struct pause *pause = &entries->pauses.items[i];

		if (pause->until_ns > now_ns && (!*pause->rule || !strcmp(pause->rule, rule->name)))
			return false;
	}
	return rule->action != ACTION_COUNT && rule->action != ACTION_MARK;
}

static void tick_rule(struct incidents *incidents, size_t position, uint64_t now_ns)
{
	const struct committer *committer = incidents->committer;
	struct rule_counters counters = datapath_rule_counters(committer->datapath, position);
	struct followed_rule *rule = &incidents->rules.items[position];
	enum trigger_change change = trigger_step(
		&rule->trigger, &counters, drops_excess(committer, position, now_ns), now_ns);
	uint64_t heavy_at_ns = rule->trigger.episode.last.at_ns;

	if (!trigger_has_episode(&rule->trigger)) {
		end_episode(incidents, rule);
		return;
	}
	if (!rule->evidence)
		rule->evidence = evidence_open();
	if (heavy_at_ns == now_ns) {
		json_auto_t *adaptive = adaptive_report(incidents->adaptive, rule->name);

		evidence_add_signatures(rule->evidence, json_object_get(adaptive, "signatures"));
	}
	if (change == TRIGGER_OPENED) {
		open_incident(incidents, position, now_ns);
	} else if (rule->heading && heavy_at_ns > rule->archived_ns &&
		   now_ns - rule->archived_ns >= ARCHIVE_PERIOD_NS) {
		rule->archived_ns = now_ns;
		archive_put(&incidents->archive, incident_json(rule, false));
	}
}

bool incidents_tick(struct incidents *incidents, uint64_t now_ns)
{
	bool is_busy = false;

	if (!incidents->has_ticked)
		end_interrupted(incidents);
	incidents->has_ticked = true;
	for (size_t i = 0; i < incidents->rules.count; i++) {
		tick_rule(incidents, i, now_ns);
		is_busy |= trigger_is_busy(&incidents->rules.items[i].trigger, now_ns);
	}
	archive_store_next(&incidents->archive, now_ns);
	return is_busy;
}

bool incidents_want_samples(const struct incidents *incidents)
{
	for (size_t i = 0; i < incidents->rules.count; i++)
		if (incidents->rules.items[i].evidence)
			return true;
	return false;
}

void incidents_add_sample(struct incidents *incidents, const struct sample_record *sample)
{
	struct followed_rule *rule;

	if (!sample->event.rule || sample->other)
		return;
	rule = find_rule(incidents,
			 events_cause(incidents->committer->datapath, sample->event.rule, 0));
	if (rule && rule->evidence)
		evidence_add(rule->evidence, sample);
}

/* The archive's copy of an open incident is some seconds old. This is NULL for an ended one. */
static json_t *current_json(const struct incidents *incidents, uint64_t id)
{
	for (size_t i = 0; i < incidents->rules.count; i++) {
		const struct followed_rule *rule = &incidents->rules.items[i];

		if (rule->heading && number_at(rule->heading, "id") == id)
			return incident_json(rule, false);
	}
	return NULL;
}

json_t *incidents_list(const struct incidents *incidents)
{
	json_t *list = json_array();

	for (size_t i = 0; i < incidents->archive.entries.count; i++) {
		json_t *kept = incidents->archive.entries.items[i].incident;
		json_auto_t *current = current_json(incidents, number_at(kept, "id"));

		json_array_append_new(list, without_frames(current ?: kept));
	}
	return list;
}

json_t *incidents_get(const struct incidents *incidents, uint64_t id)
{
	return current_json(incidents, id) ?: archive_get(&incidents->archive, id);
}

void incidents_report(const struct incidents *incidents, json_t *status)
{
	json_t *open = json_array(), *row;
	size_t i;

	json_array_foreach(json_object_get(status, "rules"), i, row) {
		const struct followed_rule *rule = find_rule(incidents, text_at(row, "name"));
		json_auto_t *incident = rule && rule->heading ? incident_json(rule, false) : NULL;

		json_object_set_new(row, "incidents",
				    json_pack("{sb sI}", "open", !!incident, "count",
					      (json_int_t)(rule ? rule->count : 0)));
		if (incident)
			json_array_append_new(open, without_frames(incident));
	}
	json_object_set_new(status, "incidents", open);
}
