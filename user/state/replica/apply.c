#include "state/replica/apply.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"

#include "policy/overwrite.h"

/* Redis refuses a write that comes later than this after it was made. */
#define WRITE_DELAY_MS 2000

struct applying {
	struct replica_batch *batch;
	struct replica *replica;
	const struct policy *file;
	rule_undo_list *rule_undos;
	struct editor editors[STATE_FILE]; /* with no state where the history has none */
	uint64_t now_ns;
	uint64_t now_ms;
};

struct parsed_record {
	const struct log_record *item;
	struct replicated_change replicated;
};

/* When a change that was made at `made_ms` ends here, or 0 if it has. */
static uint64_t end_here(const struct applying *in, const struct change *change, uint64_t made_ms)
{
	uint64_t passed_ms = in->now_ms > made_ms ? in->now_ms - made_ms : 0;

	if (!change->for_ns)
		return FOREVER_NS;
	return passed_ms <= (change->for_ns - 1) / NS_PER_MS
		       ? in->now_ns + change->for_ns - passed_ms * NS_PER_MS
		       : 0;
}

/*
 * The fleet's bans have an owner of their own, so they neither shorten this host's nor go with its
 * undo.
 */
static void add_ban_edit(struct applying *in, enum ban_edit_kind kind, const struct change *change,
			 uint64_t until_ns)
{
	bool is_of_all = kind == BAN_EDIT_LIFT && !change->by;

	*vector_add(&in->batch->ban_edits) = (struct ban_edit){
		kind, change->prefixes.items[0],
		is_of_all ? NULL
			  : ban_label_new(ORIGIN_FLEET, change->by ?: change->rule, change->reason),
		until_ns};
}

/* Applies a change to every state of the history. Only an error in the state in force counts. */
static int apply(struct applying *in, const struct change *change, uint64_t made_ms,
		 struct error *err)
{
	uint64_t until_ns = end_here(in, change, made_ms);
	struct error ignored;
	int code;

	if ((code = editor_apply(&in->editors[STATE_NOW], change, until_ns, err)))
		return code;
	for (enum state_id id = STATE_NOW + 1; id < STATE_FILE; id++)
		if (in->editors[id].state)
			editor_apply(&in->editors[id], change, until_ns, &ignored);
	rule_undos_follow(in->rule_undos, change, until_ns, in->now_ns);
	return 0;
}

/* Applies a request that log_key_capture() made on this host, and releases it. */
static int apply_captured(struct applying *in, json_t *request, uint64_t made_ms, struct error *err)
{
	CLEANUP(change_free) struct change change = {0};
	int code = change_read(request, &change, err);

	json_decref(request);
	return code ? code : apply(in, &change, made_ms, err);
}

/* Applies what save_revert_request() saved: one request, or an array of them. */
static int revert(struct applying *in, const struct replica_entry *entry, struct error *err)
{
	json_auto_t *back = json_loads(entry->back, 0, NULL);
	int code = 0;

	if (!json_is_array(back))
		return apply_captured(in, json_incref(back), entry->back_made_ms, err);
	for (size_t i = 0; !code && i < json_array_size(back); i++)
		code = apply_captured(in, json_incref(json_array_get(back, i)), entry->back_made_ms,
				      err);
	return code;
}

static int return_to_file(struct applying *in, const struct change *change, struct error *err)
{
	return apply_captured(
		in, log_key_capture(change, in->file, &(struct runtime_entries){0}, 0), 0, err);
}

/*
 * Whether this host missed an `undo` of the rule. Each `set` repeats the rule keys of the one
 * before it, so a `set` that lacks some must have come after an `undo`.
 */
static bool follows_missed_undo(const struct change *change, const struct replicated_change *held)
{
	if (!held->json || change->kind != CHANGE_SET || change->source.count ||
	    held->change.kind == CHANGE_UNDO)
		return false;
	for (size_t i = 0; i < held->change.arguments.count; i++)
		if (!arguments_have(&change->arguments,
				    argument_key(held->change.arguments.items[i])))
			return true;
	return held->change.kind != CHANGE_SET;
}

static int apply_replicated(struct applying *in, const char *log_key,
			    const struct replicated_change *replicated, struct error *err)
{
	CLEANUP(replicated_free)
	struct replicated_change held = replica_in_force(in->replica, log_key, in->now_ms);
	const struct change *change = &replicated->change;
	int code;

	if (change->kind == CHANGE_UNDO)
		return return_to_file(in, change, err);
	if (follows_missed_undo(change, &held) && (code = return_to_file(in, change, err)))
		return code;
	if (change->kind == CHANGE_BAN) {
		add_ban_edit(in, change->rule ? BAN_EDIT_EARNED : BAN_EDIT_SET, change,
			     end_here(in, change, replicated->made_ms));
		return 0;
	}
	if (change->kind == CHANGE_UNBAN) {
		add_ban_edit(in, BAN_EDIT_LIFT, change, 0);
		if (change->by)
			return 0;
		*vector_add(&in->batch->unbanned) = change->prefixes.items[0];
	}
	return apply(in, change, replicated->made_ms, err);
}

static void save_revert_request(struct applying *in, struct replica_entry *entry,
				const struct change *change)
{
	const struct editor *now = &in->editors[STATE_NOW];
	json_auto_t *request =
		log_key_kind(change) == LOG_KEY_TIMED_OVERRIDE
			? log_key_capture_all_timed(change, editor_timed(now), in->now_ns)
			: log_key_capture(change, editor_policy(now), editor_entries(now),
					  in->now_ns);

	entry->back = json_dumps(request, JSON_COMPACT);
	entry->back_made_ms = in->now_ms;
}

/*
 * An unban lifts the bans of all owners, so it must act only once. This host meets one again when a
 * change that waited is settled, and when it reads the whole log again.
 */
static bool is_repeated_unban(const struct applying *in, const struct replica_entry *entry,
			      const struct replicated_change *replicated)
{
	if (replicated->change.kind != CHANGE_UNBAN || entry->failure)
		return false;
	return entry->deadline_ms ? replicated->made_ms <= entry->version
				  : !entry->version && replicated->version + WRITE_DELAY_MS <
							       in->replica->synced_ms;
}

static int apply_record(struct applying *in, struct replica_entry *entry,
			const struct replicated_change *replicated, struct error *err)
{
	CLEANUP(replicated_free)
	struct replicated_change in_force = replicated_in_force(replicated, in->now_ms);
	const char *log_key = entry->item.log_key;
	bool waits = replicated->deadline_ms > in->now_ms;
	int code;

	/* A fleet ban, and the lifting of a named one, leave the states alone. */
	if (waits && !entry->back && replicated->change.kind != CHANGE_BAN &&
	    !replicated->change.by)
		save_revert_request(in, entry, &replicated->change);
	if (!waits && replicated->deadline_ms && (entry->back || entry->deadline_ms)) {
		if (entry->back && (code = revert(in, entry, err)))
			return code;
		lines_add(&in->batch->log, "revert for the fleet, as it was not confirmed: %s",
			  log_key);
	}
	if (!waits)
		free(TAKE(entry->back));
	if (!waits && replicated->deadline_ms && log_key_kind(&replicated->change) == LOG_KEY_BAN)
		add_ban_edit(in, BAN_EDIT_SET, &replicated->change, 0);
	if (!in_force.json)
		return 0;
	if (is_repeated_unban(in, entry, &in_force)) {
		add_ban_edit(in, BAN_EDIT_SET, &in_force.change, 0);
		return 0;
	}
	if ((code = apply_replicated(in, log_key, &in_force, err)))
		return code;
	in->batch->is_guarded |= !in_force.change.force;
	if (!in_force.change.prefixes.count || in->batch->prefix_count++ < MOST_PREFIX_LINES)
		*vector_add(&in->batch->log) = replicated_describe(&in_force);
	return 0;
}

static void receive_record(struct applying *in, const struct parsed_record *parsed)
{
	struct replica_entry *entry = replica_insert(in->replica, parsed->item->log_key);
	const struct replicated_change *replicated = &parsed->replicated;
	const char *failure = in->batch->refusal;
	bool is_new = strcmp(entry->item.text, parsed->item->text) != 0;
	struct error err;

	if (!failure && apply_record(in, entry, replicated, &err))
		failure = err.text;
	if (failure && (is_new || !entry->failure || strcmp(entry->failure, failure) != 0)) {
		AUTO_FREE char *line = replicated_describe(replicated);

		lines_add(&in->batch->log, "degraded: cannot apply %s: %s", line, failure);
	}
	free(entry->failure);
	entry->failure = failure ? memory_format("%s", failure) : NULL;
	free(entry->item.text);
	entry->item.text = memory_format("%s", parsed->item->text);
	entry->item.ends_ms = replicated_kept_until(replicated);
	entry->item.spare_ms = replicated_spare_from(replicated);
	entry->version = replicated->version;
	entry->deadline_ms = replicated->deadline_ms > in->now_ms ? replicated->deadline_ms : 0;
}

/* Rules come before the overrides and pauses that need them. */
static int compare_records(const void *a, const void *b)
{
	const struct replicated_change *first = &((const struct parsed_record *)a)->replicated;
	const struct replicated_change *second = &((const struct parsed_record *)b)->replicated;
	int order = (int)log_key_kind(&first->change) - (int)log_key_kind(&second->change);

	return order ? order
		     : (first->version > second->version) - (first->version < second->version);
}

static void receive_batch(struct applying *in)
{
	const struct replica_batch *batch = in->batch;
	AUTO_FREE struct parsed_record *records = memory_zeroed(batch->count, sizeof(*records));
	struct error ignored;
	size_t count = 0;

	for (size_t i = 0; i < batch->count; i++) {
		records[count].item = &batch->items[i];
		if (replicated_read(records[count].item, CHANGE_LOG_FOREVER_MS,
				    &records[count].replicated, &ignored))
			replicated_free(&records[count].replicated);
		else
			count++;
	}
	qsort(records, count, sizeof(*records), compare_records);
	for (size_t i = 0; i < count; i++) {
		receive_record(in, &records[i]);
		replicated_free(&records[i].replicated);
	}
}

int replica_apply(struct history *history, struct replica_batch *batch, uint64_t now_ns,
		  struct error *err)
{
	struct state *states = history->states;
	struct applying in = {.batch = batch,
			      .replica = replica_own(&history->replica),
			      .file = &states[STATE_FILE].snapshot->policy,
			      .rule_undos = &history->rule_undos,
			      .now_ns = now_ns,
			      .now_ms = history_redis_ms(history, now_ns)};
	int code = 0;

	for (enum state_id id = 0; batch->count && id < STATE_FILE; id++)
		if (states[id].snapshot)
			in.editors[id] = (struct editor){.state = &states[id], .overwrites = true};
	receive_batch(&in);
	lines_add_rest(&batch->log, batch->prefix_count);
	prefixes_sort(&batch->unbanned);
	replica_forget_ended(in.replica, in.now_ms);
	for (enum state_id id = 0; id < STATE_FILE; id++) {
		if (!code && in.editors[id].state)
			code = editor_finish(&in.editors[id], now_ns, err);
		editor_free(&in.editors[id]);
		for (enum state_id other = 0; states[id].snapshot && other < id; other++)
			state_share(&states[id], &states[other]);
	}
	return code;
}

/*
 * Changes that failed before are left out, so that they cannot make the kernel refuse the whole
 * snapshot. They are retried later.
 */
int replica_apply_over(struct history *history, struct snapshot *snapshot, uint64_t now_ns,
		       struct snapshot **result, struct error *err)
{
	CLEANUP(history_free) struct history bare = {.redis_offset_ms = history->redis_offset_ms};
	CLEANUP(replica_batch_free) struct replica_batch batch = {0};
	CLEANUP(log_records_free) log_record_list items = {0};
	struct state *state = &bare.states[STATE_NOW];
	int code;

	if (!replica_belongs(history->replica, &snapshot->policy) ||
	    !replica_count_in_policy(history->replica)) {
		*result = snapshot_hold(snapshot);
		return 0;
	}
	bare.replica = replica_hold(history->replica);
	replica_forget_ended(replica_own(&bare.replica), history_redis_ms(history, now_ns));
	for (size_t i = 0; i < bare.replica->entries.count; i++) {
		struct replica_entry *entry = &bare.replica->entries.items[i];

		/* Timed overrides stay in force under a new policy, and need not be made again. */
		if (!log_key_is_in_policy(entry->item.log_key) ||
		    log_key_is_timed(entry->item.log_key))
			continue;
		free(TAKE(entry->back));
		if (!entry->failure)
			log_records_add(&items, entry->item.log_key, entry->item.text, 0);
	}
	*state = state_empty();
	state_set_snapshot(state, snapshot_hold(snapshot));
	state_assign(&bare.states[STATE_FILE], state);
	batch = (struct replica_batch){.items = items.items, .count = items.count};
	if ((code = replica_apply(&bare, &batch, now_ns, err)))
		return code;
	replica_release(&history->replica);
	history->replica = TAKE(bare.replica);
	*result = snapshot_hold(state->snapshot);
	return 0;
}

void replica_batch_free(struct replica_batch *batch)
{
	strings_free(&batch->log);
	free(batch->unbanned.items);
	ban_edits_free(&batch->ban_edits);
}
