/* Version 1 has no parts: it holds bans, allows, overrides and the fleet's changes as JSON. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/json.h"
#include "policy/override.h"
#include "policy/rule.h"
#include "store/parts.h"
#include "store/state_file.h"
#include "store/store.h"

struct reading {
	const char *folder;
	struct clock_anchor then;
	const struct clock_anchor *now;
	struct history *history;
	struct error *err;
};

static void translate(const struct reading *reading, uint64_t *time_ns)
{
	*time_ns = anchor_translate(&reading->then, reading->now, *time_ns);
}

static uint64_t time_of(const json_t *value)
{
	return json_is_null(value) ? FOREVER_NS : (uint64_t)json_integer_value(value);
}

static int take_timed(const struct reading *reading, json_t *json, timed_prefix_list *list)
{
	const char *name;
	json_t *value;

	if (!json_is_object(json) &&
	    part_read(reading->folder, &timed_part, json, list, reading->err))
		return -EBADMSG;
	json_object_foreach(json, name, value) {
		struct timed_prefix *entry = vector_add(list);

		entry->until_ns = time_of(value);
		if (prefix_parse(name, &entry->prefix, reading->err))
			return -EBADMSG;
	}
	for (size_t i = 0; i < list->count; i++)
		translate(reading, &list->items[i].until_ns);
	timed_sort(list);
	return 0;
}

static int take_runtime(const struct reading *reading, json_t *json, struct state *state)
{
	CLEANUP(runtime_entries_free) struct runtime_entries entries = {0};
	const char *name;
	json_t *value;

	for (size_t kind = 0; kind < TIMED_KINDS; kind++)
		if (take_timed(reading, json_object_get(json, timed_kinds[kind].stored_name),
			       timed_list(&entries, kind)))
			return -EBADMSG;
	json_object_foreach(json_object_get(json, "pauses"), name, value) {
		struct pause *pause = vector_add(&entries.pauses);

		snprintf(pause->rule, sizeof(pause->rule), "%s", name);
		pause->until_ns = time_of(value);
		translate(reading, &pause->until_ns);
	}
	state_set_entries(state, &entries);
	return 0;
}

/*
 * An earlier state's rule of this name, if it has the same overrides, so that they are held once.
 */
static void share_overrides(const struct reading *reading, struct rule *rule)
{
	for (enum state_id id = 0; id < STATE_COUNT; id++) {
		const struct snapshot *earlier = reading->history->states[id].snapshot;
		const struct rule *twin =
			earlier ? policy_find_rule(snapshot_lasting(earlier), rule->name) : NULL;

		if (twin && twin->overrides.digest == rule->overrides.digest) {
			overrides_release(&rule->overrides);
			rule->overrides = overrides_share(&twin->overrides);
		}
	}
}

static int take_overrides(const struct reading *reading, const json_t *name, struct rule *rule)
{
	CLEANUP(overrides_release) struct override_list overrides = {0};
	struct fault fault = NO_FAULT;

	if (part_read(reading->folder, &override_part, name, &overrides, reading->err) ||
	    overrides.count > RULE_MAX_OVERRIDES)
		return -EBADMSG;
	if (rule_attach_overrides(rule, &overrides, &fault)) {
		*reading->err = fault.error;
		return -EBADMSG;
	}
	share_overrides(reading, rule);
	return 0;
}

static int take_timed_overrides(const struct reading *reading, const json_t *name,
				struct snapshot *snapshot)
{
	CLEANUP(timed_overrides_free) timed_override_list timed = {0};
	struct error ignored;

	if (name && part_read(reading->folder, &timed_override_part, name, &timed, reading->err))
		return -EBADMSG;
	for (size_t i = 0; i < timed.count; i++)
		translate(reading, &timed.items[i].until_ns);
	snapshot_lay_timed(snapshot, &timed, &ignored);
	return 0;
}

static int take_snapshot(const struct reading *reading, const json_t *json,
			 struct snapshot **snapshot)
{
	AUTO_FREE char *text = json_dumps(json_object_get(json, "policy"), JSON_COMPACT);
	CLEANUP(policy_free) struct policy policy = {0};

	if (!text || policy_parse(text, strlen(text), "its policy", &policy, reading->err))
		return -EBADMSG;
	for (size_t i = 0; i < policy.rules.count; i++) {
		struct rule *rule = &policy.rules.items[i];
		const json_t *part =
			json_object_get(json_object_get(json, "overrides"), rule->name);

		if (part && take_overrides(reading, part, rule))
			return -EBADMSG;
	}
	if (snapshot_make(&policy, NULL, snapshot, reading->err))
		return -EBADMSG;
	for (size_t i = 0; i < (*snapshot)->lists.count; i++) {
		struct list *list = &(*snapshot)->lists.items[i];
		const char *digest;
		json_int_t entries;

		if (json_unpack(json_array_get(json_object_get(json, "lists"), i), "{sssI}",
				"digest", &digest, "entries", &entries))
			return -EBADMSG;
		list->digest = strtoull(digest, NULL, 16);
		list->entries = (uint64_t)entries;
	}
	return take_timed_overrides(reading, json_object_get(json, "timed_overrides"), *snapshot);
}

static int take_rule_undos(const struct reading *reading, const json_t *array)
{
	for (size_t i = 0; i < json_array_size(array); i++) {
		const json_t *json = json_array_get(array, i);
		const json_t *fallback = json_object_get(json, "fallback");
		struct rule_undo *record = vector_add(&reading->history->rule_undos);

		if (!record_from_json(rule_undo_fields, record, json) ||
		    take_snapshot(reading, json_object_get(json, "before"), &record->before) ||
		    (fallback && take_snapshot(reading, fallback, &record->fallback)))
			return -EBADMSG;
	}
	return 0;
}

/* The state before `id` that `half` names, or NULL. */
static const struct state *named_by(const struct reading *reading, const json_t *half,
				    enum state_id id)
{
	for (enum state_id other = 0; json_is_string(half) && other < id; other++)
		if (!strcmp(json_string_value(half), state_names[other]) &&
		    reading->history->states[other].snapshot)
			return &reading->history->states[other];
	return NULL;
}

static int take_state(const struct reading *reading, const json_t *json, enum state_id id)
{
	json_t *snapshot = json_object_get(json, "plan"),
	       *runtime = json_object_get(json, "measures");
	struct state *state = &reading->history->states[id];
	const struct state *other = named_by(reading, runtime, id);

	if (other) {
		state_assign(state, other);
		snapshot_release(&state->snapshot);
	} else if (take_runtime(reading, runtime, state)) {
		return -EBADMSG;
	}
	if (!(other = named_by(reading, snapshot, id)))
		return take_snapshot(reading, snapshot, &state->snapshot);
	state->snapshot = snapshot_hold(other->snapshot);
	return 0;
}

static int take_replica(const struct reading *reading, const json_t *json)
{
	const json_t *entries = json_object_get(json, "decrees");
	struct replica *replica = reading->history->replica = replica_new(NULL);
	bool is_whole = record_from_json(replica_fields, replica, json) && replica->prefix;

	if (!json_is_array(entries) &&
	    part_read(reading->folder, &replica_part, entries, &replica->entries, reading->err))
		return -EBADMSG;
	/* weir 0.1 read past the records that it refused, such as named bans. */
	if (json_is_array(entries))
		replica->cursor.position = 0;
	for (size_t i = 0; i < json_array_size(entries); i++)
		is_whole &= record_from_json(replica_entry_fields, vector_add(&replica->entries),
					     json_array_get(entries, i));
	for (size_t i = 0; i < replica->entries.count; i++)
		is_whole &= replica->entries.items[i].item.log_key &&
			    replica->entries.items[i].item.text;
	return is_whole ? 0 : -EBADMSG;
}

static int take_history(struct reading *reading, json_t *json)
{
	struct history *history = reading->history;
	const json_t *fleet = json_object_get(json, "fleet");

	if (!record_from_json(anchor_fields, &reading->then, json) ||
	    !record_from_json(history_fields, history, json))
		return -EBADMSG;
	translate(reading, &history->deadline_ns);
	translate(reading, &history->undo_deadline_ns);
	for (enum state_id id = 0; id < STATE_COUNT; id++) {
		const json_t *state = json_object_get(json, state_names[id]);

		if ((state || id == STATE_NOW || id == STATE_FILE) &&
		    take_state(reading, state, id))
			return -EBADMSG;
	}
	if (take_rule_undos(reading, json_object_get(json, "rule_undo")))
		return -EBADMSG;
	if (!fleet)
		return 0;
	history->redis_offset_ms = number_at(json, "redis_ms") +
				   anchor_passed_ns(&reading->then, reading->now) / NS_PER_MS -
				   reading->now->boot_ns / NS_PER_MS;
	return take_replica(reading, fleet);
}

static bool checksum_holds(const bytes *contents, const json_t *json)
{
	const char *written = json_string_value(json_object_get(json, "checksum"));
	const char *rest = strchrnul(contents->items, '\n');

	return written && *rest++ &&
	       strtoull(written, NULL, 16) ==
		       checksum_of(rest, contents->count - (size_t)(rest - contents->items));
}

int store_read_history(const char *folder, const struct clock_anchor *now, struct history *history,
		       struct error *err)
{
	AUTO_FREE char *path = memory_format("%s/" STATE_NAME, folder);
	struct reading reading = {.folder = folder, .now = now, .history = history, .err = err};
	CLEANUP(bytes_free) bytes contents = {0};
	json_auto_t *json = NULL;
	int code = bytes_read_file(&contents, path, SIZE_MAX);

	*history = (struct history){0};
	if (code)
		return error_system(err, code == -ENOTDIR ? -ENOENT : code, "cannot read %s", path);
	json = json_loadb(contents.items, contents.count, 0, NULL);
	code = store_check_version(folder, STATE_NAME, number_at(json, "version"), err);
	if (code)
		return code;
	error_set(err, 0, "its contents are not as they were written");
	if (checksum_holds(&contents, json) && !take_history(&reading, json))
		return 0;
	history_free(history);
	return error_wrap(err, -EBADMSG, "%s is damaged", path);
}
