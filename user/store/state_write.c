#include <glob.h>
#include <inttypes.h>
#include <libgen.h>
#include <string.h>

#include "base/clock.h"
#include "store/parts.h"
#include "store/state_file.h"
#include "store/store.h"

const char *const state_names[STATE_COUNT] = {
	[STATE_NOW] = "now",   [STATE_FALLBACK] = "fallback",
	[STATE_UNDO] = "undo", [STATE_UNDO_FALLBACK] = "undo_fallback",
	[STATE_FILE] = "file",
};

const struct stored_field history_fields[] = {
	STORED(struct history, deadline_ns, "deadline_ns", STORED_NUMBER),
	STORED(struct history, undo_deadline_ns, "undo_deadline_ns", STORED_NUMBER),
	{0},
};

const struct stored_field rule_undo_fields[] = {
	STORED(struct rule_undo, rule, "rule", STORED_TEXT),
	STORED(struct rule_undo, next, "next", STORED_TEXT),
	STORED(struct rule_undo, position, "position", STORED_NUMBER),
	{0},
};

static json_t *runtime_json(struct part_writer *parts, struct runtime *runtime)
{
	const struct runtime_entries *entries = &runtime->entries;
	json_t *pauses = json_object(), *json = json_pack("{so}", "pauses", pauses);

	for (size_t i = 0; i < entries->pauses.count; i++)
		json_object_set_new(pauses, entries->pauses.items[i].rule,
				    json_integer((json_int_t)entries->pauses.items[i].until_ns));
	for (size_t kind = 0; kind < TIMED_KINDS; kind++) {
		const timed_prefix_list *list = timed_list(entries, kind);

		json_object_set_new(json, timed_kinds[kind].stored_name,
				    part_write(parts, &timed_part, list->items, list->count,
					       runtime->stored_digests[kind]));
		runtime->stored_digests[kind] =
			part_digest(json_object_get(json, timed_kinds[kind].stored_name));
	}
	return json;
}

static json_t *snapshot_json(struct part_writer *parts, const struct snapshot *snapshot)
{
	json_t *lists = json_array(), *overrides = json_object();

	for (size_t i = 0; i < snapshot->lists.count; i++) {
		const struct list *list = &snapshot->lists.items[i];

		json_array_append_new(lists, json_pack("{so sI}", "digest",
						       json_sprintf("%016" PRIx64, list->digest),
						       "entries", (json_int_t)list->entries));
	}
	for (size_t i = 0; i < snapshot->policy.rules.count; i++) {
		const struct rule *rule = &snapshot_lasting(snapshot)->rules.items[i];

		if (rule->overrides.count)
			json_object_set_new(overrides, rule->name,
					    part_write(parts, &override_part, rule->overrides.items,
						       rule->overrides.count,
						       rule->overrides.digest));
	}
	return json_pack("{sO so so so}", "policy", snapshot->json, "lists", lists, "overrides",
			 overrides, "timed_overrides",
			 part_write(parts, &timed_override_part, snapshot->timed.items,
				    snapshot->timed.count, 0));
}

static json_t *rule_undos_json(struct part_writer *parts, const rule_undo_list *records)
{
	json_t *array = json_array();

	for (size_t i = 0; i < records->count; i++) {
		const struct rule_undo *record = &records->items[i];
		json_t *json = json_pack(
			"{so so*}", "before", snapshot_json(parts, record->before), "fallback",
			record->fallback ? snapshot_json(parts, record->fallback) : NULL);

		record_to_json(rule_undo_fields, record, json);
		json_array_append_new(array, json);
	}
	return array;
}

/* A snapshot or a runtime that an earlier state has too is written as that state's name. */
static json_t *state_json(struct part_writer *parts, const struct state *states, enum state_id id)
{
	enum state_id snapshot = 0, runtime = 0;

	while (states[snapshot].snapshot != states[id].snapshot)
		snapshot++;
	while (states[runtime].runtime != states[id].runtime)
		runtime++;
	return json_pack("{so so}", "plan",
			 snapshot == id ? snapshot_json(parts, states[id].snapshot)
					: json_string(state_names[snapshot]),
			 "measures",
			 runtime == id ? runtime_json(parts, states[id].runtime)
				       : json_string(state_names[runtime]));
}

static json_t *replica_json(struct part_writer *parts, const struct replica *replica)
{
	json_t *json = json_pack("{so}", "decrees",
				 part_write(parts, &replica_part, replica->entries.items,
					    replica->entries.count, 0));

	record_to_json(replica_fields, replica, json);
	return json;
}

static char *history_text(struct part_writer *parts, const struct history *history,
			  const struct clock_anchor *now)
{
	json_auto_t *json = json_object();

	record_to_json(anchor_fields, now, json);
	record_to_json(history_fields, history, json);
	for (enum state_id id = 0; id < STATE_COUNT; id++)
		if (history->states[id].snapshot)
			json_object_set_new(json, state_names[id],
					    state_json(parts, history->states, id));
	json_object_set_new(json, "rule_undo", rule_undos_json(parts, &history->rule_undos));
	if (history->replica)
		json_object_update_new(
			json, json_pack("{sI so}", "redis_ms",
					(json_int_t)history_redis_ms(history, now->boot_ns),
					"fleet", replica_json(parts, history->replica)));
	return json_dumps(json, JSON_COMPACT);
}

int store_stage_history(const char *folder, const struct history *history,
			const struct clock_anchor *now, struct staged_history *staged,
			struct error *err)
{
	struct part_writer parts = {.folder = folder};
	AUTO_FREE char *text = history_text(&parts, history, now);
	CLEANUP(bytes_free) bytes file = {0};

	*staged = (struct staged_history){folder, parts.names};
	if (parts.code) {
		*err = parts.error;
		return parts.code;
	}
	/* The first line opens the object, and has the checksum of all that follows. */
	bytes_format(&file, "{\"version\":%d,\"checksum\":\"%016" PRIx64 "\",\n%s", STORE_VERSION,
		     checksum_of(text + 1, strlen(text + 1)), text + 1);
	return store_stage(folder, STATE_NAME, &file, err);
}

static bool is_among(const char *name, const void *names)
{
	return strings_have(names, name);
}

int store_publish_history(const struct staged_history *staged, struct error *err)
{
	int code = store_publish(staged->folder, STATE_NAME, err);

	if (!code)
		store_remove_unneeded(staged->folder, PART_PATTERN, is_among, &staged->parts);
	return code;
}

void staged_history_free(struct staged_history *staged)
{
	if (staged->folder)
		store_discard(staged->folder, STATE_NAME);
	strings_free(&staged->parts);
}

int store_write_history(const char *folder, const struct history *history,
			const struct clock_anchor *now, struct error *err)
{
	CLEANUP(staged_history_free) struct staged_history staged = {0};
	int code = store_stage_history(folder, history, now, &staged, err);

	return code ? code : store_publish_history(&staged, err);
}

char *store_set_aside(const char *folder)
{
	uint64_t now_ms = utc_ns() / NS_PER_MS;
	AUTO_FREE char *path = memory_format("%s/" STATE_NAME, folder);
	AUTO_FREE char *aside = memory_format("%s.aside-%" PRIu64, path, now_ms);
	AUTO_FREE char *pattern = memory_format("%s/" PART_PATTERN, folder);
	glob_t parts = {0};

	glob(pattern, 0, NULL, &parts);
	for (size_t i = 0; i < parts.gl_pathc; i++) {
		AUTO_FREE char *kept = memory_format("%s/aside-%" PRIu64 ".%s", folder, now_ms,
						     basename(parts.gl_pathv[i]));

		rename(parts.gl_pathv[i], kept);
	}
	globfree(&parts);
	return rename(path, aside) ? TAKE(path) : TAKE(aside);
}
