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
static const char *measures_text(struct measures *measures)
{
	const struct runtime_entries *orders = &measures->orders;
	bytes out = {0};

	if (measures->text)
		return measures->text;
	bytes_format(&out, "{\"bans\":{");
	put_timed(&out, &orders->bans);
	bytes_format(&out, "},\"allows\":{");
	put_timed(&out, &orders->allows);
	bytes_format(&out, "},\"pauses\":{");
	for (size_t i = 0; i < orders->pauses.count; i++)
		put_term(&out, i, orders->pauses.items[i].rule, orders->pauses.items[i].until_ns);
	bytes_format(&out, "}}");
	return measures->text = out.items;
}

/* Formatting would copy these long texts several times. */
static void put_member(bytes *out, const char *lead, const char *json)
{
	bytes_add(out, lead, strlen(lead));
	bytes_add(out, json, strlen(json));
}

static void put_plan(bytes *out, const struct plan *plan)
{
	put_member(out, "{\"policy\":", plan->text);
	bytes_format(out, ",\"lists\":[");
	for (size_t i = 0; i < plan->lists.count; i++)
		bytes_format(out, "%s{\"digest\":\"%016" PRIx64 "\",\"entries\":%" PRIu64 "}",
			     i ? "," : "", plan->lists.items[i].digest,
			     plan->lists.items[i].entries);
	bytes_format(out, "]}");
}

/* A half that an earlier state has too is written as that state's name. */
static void put_state(bytes *out, const struct state *states, enum state_id id)
{
	enum state_id plan = 0, measures = 0;

	while (states[plan].plan != states[id].plan)
		plan++;
	while (states[measures].measures != states[id].measures)
		measures++;
	bytes_format(out, ",\n\"%s\":{\"plan\":", state_names[id]);
	if (plan == id)
		put_plan(out, states[id].plan);
	else
		bytes_format(out, "\"%s\"", state_names[plan]);
	if (measures == id)
		put_member(out, ",\"measures\":", measures_text(states[id].measures));
	else
		bytes_format(out, ",\"measures\":\"%s\"", state_names[measures]);
	bytes_format(out, "}");
}

int store_stage_history(const char *folder, const struct history *history, const struct stamp *now,
			struct error *err)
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
		if (history->states[id].plan)
			put_state(&out, history->states, id);
	if (history->ledger)
		bytes_format(&out, ",\n\"redis_ms\":%" PRIu64 ",\"fleet\":%s",
			     history_redis_ms(history, now->boot_ns), ledger_text(history->ledger));
	bytes_format(&out, "}\n");
	first = memory_format(FIRST_LINE, STORE_VERSION,
			      checksum_of(out.items + start, out.count - start));
	memcpy(out.items, first, start);
	return store_stage(folder, STATE_NAME, &out, err);
}

struct reading {
	struct stamp then;
	const struct stamp *now;
	struct history *history;
	struct error *err;
};

static uint64_t time_of(const struct reading *reading, const json_t *value)
{
	return stamp_translate(&reading->then, reading->now,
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

static int take_measures(const struct reading *reading, json_t *json, struct state *state)
{
	CLEANUP(runtime_entries_free) struct runtime_entries orders = {0};
	json_t *bans, *allows, *pauses, *value;
	const char *name;

	if (json_unpack(json, "{sososo}", "bans", &bans, "allows", &allows, "pauses", &pauses) ||
	    take_timed(reading, bans, &orders.bans) || take_timed(reading, allows, &orders.allows))
		return -EBADMSG;
	json_object_foreach(pauses, name, value) {
		struct pause *pause = vector_add(&orders.pauses);

		snprintf(pause->rule, sizeof(pause->rule), "%s", name);
		pause->until_ns = time_of(reading, value);
	}
	state_set_orders(state, &orders);
	return 0;
}

static int take_plan(const struct reading *reading, const json_t *json, struct state *state)
{
	AUTO_FREE char *text = json_dumps(json_object_get(json, "policy"), JSON_COMPACT);
	struct policy policy;

	if (!text || policy_parse(text, strlen(text), "its policy", &policy, reading->err) ||
	    plan_make(&policy, NULL, &state->plan, reading->err))
		return -EBADMSG;
	for (size_t i = 0; i < state->plan->lists.count; i++) {
		struct list *list = &state->plan->lists.items[i];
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
		    reading->history->states[other].plan)
			return &reading->history->states[other];
	return NULL;
}

static int take_state(const struct reading *reading, const json_t *json, enum state_id id)
{
	json_t *plan = json_object_get(json, "plan"), *measures = json_object_get(json, "measures");
	struct state *state = &reading->history->states[id];
	const struct state *other = named_by(reading, measures, id);

	if (other) {
		state_assign(state, other);
		plan_release(&state->plan);
	} else if (take_measures(reading, measures, state)) {
		return -EBADMSG;
	}
	if (!(other = named_by(reading, plan, id)))
		return take_plan(reading, plan, state);
	state->plan = plan_hold(other->plan);
	return 0;
}

static int take_ledger(const struct reading *reading, const json_t *json)
{
	uint64_t then_ms = (uint64_t)json_integer_value(json_object_get(json, "redis_ms"));
	uint64_t passed_ns = stamp_passed_ns(&reading->then, reading->now);
	json_t *fleet = json_object_get(json, "fleet");
	struct history *history = reading->history;

	if (!fleet)
		return 0;
	history->redis_offset_ms =
		then_ms + passed_ns / NS_PER_MS - reading->now->boot_ns / NS_PER_MS;
	history->ledger = ledger_parse(fleet);
	return history->ledger ? 0 : -EBADMSG;
}

static int take_history(struct reading *reading, json_t *json)
{
	json_int_t then_boot_ns, then_utc_ns;
	const char *boot_id;

	if (json_unpack(json, "{sssIsI}", "boot_id", &boot_id, "boot_ns", &then_boot_ns, "utc_ns",
			&then_utc_ns))
		return -EBADMSG;
	reading->then = (struct stamp){"", (uint64_t)then_boot_ns, (uint64_t)then_utc_ns};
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
	return take_ledger(reading, json);
}

static bool checksum_holds(const bytes *contents, const json_t *json)
{
	const char *written = json_string_value(json_object_get(json, "checksum"));
	const char *rest = strchrnul(contents->items, '\n');

	return written && *rest++ &&
	       strtoull(written, NULL, 16) ==
		       checksum_of(rest, contents->count - (size_t)(rest - contents->items));
}

int store_read_history(const char *folder, const struct stamp *now, struct history *history,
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
