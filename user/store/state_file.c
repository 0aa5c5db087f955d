/*
 * state.json. It is pieced together from the text that each half of a state keeps, so that a `set`
 * does not spell out 100,000 bans again, nor a `ban` the policy.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "store/store.h"

/* The checksum is of all that follows the first line. */
#define FIRST_LINE "{\"version\":%d,\"checksum\":\"%016" PRIx64 "\",\n"

static const char *const state_names[STATE_COUNT] = {
	[STATE_NOW] = "now",   [STATE_FALLBACK] = "fallback",
	[STATE_UNDO] = "undo", [STATE_UNDO_FALLBACK] = "undo_fallback",
	[STATE_FILE] = "file",
};

static void put_term(bytes *out, size_t position, const char *name, uint64_t until_ns)
{
	if (until_ns == FOREVER_NS)
		bytes_format(out, "%s\"%s\":null", position ? "," : "", name);
	else
		bytes_format(out, "%s\"%s\":%" PRIu64, position ? "," : "", name, until_ns);
}

static void put_timed(bytes *out, const timed_prefix_list *list)
{
	for (size_t i = 0; i < list->count; i++)
		put_term(out, i, prefix_format(&list->items[i].prefix).text,
			 list->items[i].until_ns);
}

/* Neither prefixes nor the names of rules have characters that JSON must escape. */
static const char *runtime_text(struct runtime *runtime)
{
	const struct runtime_entries *entries = &runtime->entries;
	bytes out = {0};

	if (runtime->text)
		return runtime->text;
	bytes_format(&out, "{\"bans\":{");
	put_timed(&out, &entries->bans);
	bytes_format(&out, "},\"allows\":{");
	put_timed(&out, &entries->allows);
	bytes_format(&out, "},\"pauses\":{");
	for (size_t i = 0; i < entries->pauses.count; i++)
		put_term(&out, i, entries->pauses.items[i].rule, entries->pauses.items[i].until_ns);
	bytes_format(&out, "}}");
	return runtime->text = out.items;
}

/* Formatting would copy these long texts several times. */
static void put_member(bytes *out, const char *lead, const char *json)
{
	bytes_add(out, lead, strlen(lead));
	bytes_add(out, json, strlen(json));
}

static void put_snapshot(bytes *out, const struct snapshot *snapshot)
{
	put_member(out, "{\"policy\":", snapshot->text);
	bytes_format(out, ",\"lists\":[");
	for (size_t i = 0; i < snapshot->lists.count; i++)
		bytes_format(out, "%s{\"digest\":\"%016" PRIx64 "\",\"entries\":%" PRIu64 "}",
			     i ? "," : "", snapshot->lists.items[i].digest,
			     snapshot->lists.items[i].entries);
	bytes_format(out, "]}");
}

/* A half that an earlier state has too is written as that state's name. */
static void put_state(bytes *out, const struct state *states, enum state_id id)
{
	enum state_id snapshot = 0, runtime = 0;

	while (states[snapshot].snapshot != states[id].snapshot)
		snapshot++;
	while (states[runtime].runtime != states[id].runtime)
		runtime++;
	bytes_format(out, ",\n\"%s\":{\"plan\":", state_names[id]);
	if (snapshot == id)
		put_snapshot(out, states[id].snapshot);
	else
		bytes_format(out, "\"%s\"", state_names[snapshot]);
	if (runtime == id)
		put_member(out, ",\"measures\":", runtime_text(states[id].runtime));
	else
		bytes_format(out, ",\"measures\":\"%s\"", state_names[runtime]);
	bytes_format(out, "}");
}

int store_stage_history(const char *folder, const struct history *history,
			const struct clock_anchor *now, struct error *err)
{
	CLEANUP(bytes_free) bytes out = {0};
	AUTO_FREE char *first = NULL;
	size_t start;

	bytes_format(&out, FIRST_LINE, STORE_VERSION, UINT64_C(0));
	start = out.count;
	bytes_format(&out,
		     "\"boot_id\":\"%s\",\"boot_ns\":%" PRIu64 ",\"utc_ns\":%" PRIu64
		     ",\"deadline_ns\":%" PRIu64 ",\"undo_deadline_ns\":%" PRIu64,
		     now->boot_id, now->boot_ns, now->utc_ns, history->deadline_ns,
		     history->undo_deadline_ns);
	for (enum state_id id = 0; id < STATE_COUNT; id++)
		if (history->states[id].snapshot)
			put_state(&out, history->states, id);
	if (history->replica)
		bytes_format(&out, ",\n\"redis_ms\":%" PRIu64 ",\"fleet\":%s",
			     history_redis_ms(history, now->boot_ns),
			     replica_text(history->replica));
	bytes_format(&out, "}\n");
	first = memory_format(FIRST_LINE, STORE_VERSION,
			      checksum_of(out.items + start, out.count - start));
	memcpy(out.items, first, start);
	return store_stage(folder, STATE_NAME, &out, err);
}

struct reading {
	struct clock_anchor then;
	const struct clock_anchor *now;
	struct history *history;
	struct error *err;
};

static uint64_t time_of(const struct reading *reading, const json_t *value)
{
	return anchor_translate(&reading->then, reading->now,
				json_is_null(value) ? FOREVER_NS
						    : (uint64_t)json_integer_value(value));
}

static int take_timed(const struct reading *reading, json_t *terms, timed_prefix_list *list)
{
	const char *name;
	json_t *value;

	json_object_foreach(terms, name, value) {
		struct timed_prefix *entry = vector_add(list);

		entry->until_ns = time_of(reading, value);
		if (prefix_parse(name, &entry->prefix, reading->err))
			return -EBADMSG;
	}
	timed_sort(list);
	return 0;
}

static int take_runtime(const struct reading *reading, json_t *json, struct state *state)
{
	CLEANUP(runtime_entries_free) struct runtime_entries entries = {0};
	json_t *bans, *allows, *pauses, *value;
	const char *name;

	if (json_unpack(json, "{sososo}", "bans", &bans, "allows", &allows, "pauses", &pauses) ||
	    take_timed(reading, bans, &entries.bans) ||
	    take_timed(reading, allows, &entries.allows))
		return -EBADMSG;
	json_object_foreach(pauses, name, value) {
		struct pause *pause = vector_add(&entries.pauses);

		snprintf(pause->rule, sizeof(pause->rule), "%s", name);
		pause->until_ns = time_of(reading, value);
	}
	state_set_entries(state, &entries);
	return 0;
}

static int take_snapshot(const struct reading *reading, const json_t *json, struct state *state)
{
	AUTO_FREE char *text = json_dumps(json_object_get(json, "policy"), JSON_COMPACT);
	struct policy policy;

	if (!text || policy_parse(text, strlen(text), "its policy", &policy, reading->err) ||
	    snapshot_make(&policy, NULL, &state->snapshot, reading->err))
		return -EBADMSG;
	for (size_t i = 0; i < state->snapshot->lists.count; i++) {
		struct list *list = &state->snapshot->lists.items[i];
		const char *digest;
		json_int_t entries;

		if (json_unpack(json_array_get(json_object_get(json, "lists"), i), "{sssI}",
				"digest", &digest, "entries", &entries))
			return -EBADMSG;
		list->digest = strtoull(digest, NULL, 16);
		list->entries = (uint64_t)entries;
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
		return take_snapshot(reading, snapshot, state);
	state->snapshot = snapshot_hold(other->snapshot);
	return 0;
}

static int take_replica(const struct reading *reading, const json_t *json)
{
	uint64_t then_ms = (uint64_t)json_integer_value(json_object_get(json, "redis_ms"));
	uint64_t passed_ns = anchor_passed_ns(&reading->then, reading->now);
	json_t *fleet = json_object_get(json, "fleet");
	struct history *history = reading->history;

	if (!fleet)
		return 0;
	history->redis_offset_ms =
		then_ms + passed_ns / NS_PER_MS - reading->now->boot_ns / NS_PER_MS;
	history->replica = replica_parse(fleet);
	return history->replica ? 0 : -EBADMSG;
}

static int take_history(struct reading *reading, json_t *json)
{
	json_int_t then_boot_ns, then_utc_ns;
	const char *boot_id;

	if (json_unpack(json, "{sssIsI}", "boot_id", &boot_id, "boot_ns", &then_boot_ns, "utc_ns",
			&then_utc_ns))
		return -EBADMSG;
	reading->then = (struct clock_anchor){"", (uint64_t)then_boot_ns, (uint64_t)then_utc_ns};
	snprintf(reading->then.boot_id, sizeof(reading->then.boot_id), "%s", boot_id);
	reading->history->deadline_ns = time_of(reading, json_object_get(json, "deadline_ns"));
	reading->history->undo_deadline_ns =
		time_of(reading, json_object_get(json, "undo_deadline_ns"));
	for (enum state_id id = 0; id < STATE_COUNT; id++) {
		const json_t *state = json_object_get(json, state_names[id]);

		if ((state || id == STATE_NOW || id == STATE_FILE) &&
		    take_state(reading, state, id))
			return -EBADMSG;
	}
	return take_replica(reading, json);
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
	struct reading reading = {.now = now, .history = history, .err = err};
	CLEANUP(bytes_free) bytes contents = {0};
	json_auto_t *json = NULL;
	int code = bytes_read_file(&contents, path, SIZE_MAX);

	*history = (struct history){0};
	if (code)
		return error_system(err, code == -ENOTDIR ? -ENOENT : code, "cannot read %s", path);
	json = json_loadb(contents.items, contents.count, 0, NULL);
	code = store_check_version(folder, STATE_NAME,
				   (uint64_t)json_integer_value(json_object_get(json, "version")),
				   err);
	if (code)
		return code;
	error_set(err, 0, "its contents are not as they were written");
	if (checksum_holds(&contents, json) && !take_history(&reading, json))
		return 0;
	history_free(history);
	return error_wrap(err, -EBADMSG, "%s is damaged", path);
}
