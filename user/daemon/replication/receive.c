#include "daemon/replication/receive.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"

#include "base/json.h"
#include "policy/edit.h"
#include "policy/text.h"
#include "state/replica/apply.h"
#include "state/tracked_bans.h"

#define MAX_REFUSED_SHOWN 16
#define DAY_MS		  (NS_PER_DAY / NS_PER_MS)

/* A reply, sorted out. */
struct updates {
	const struct change_log_reply *reply;
	log_record_list fresh;
	string_list outdated; /* log keys on which Redis is behind this host */
	size_t room, room_in_policy;
};

static void updates_free(struct updates *updates)
{
	log_records_free(&updates->fresh);
	strings_free(&updates->outdated);
}

static void note_missing(struct replica *replica, const char *log_key, bool missing)
{
	const struct replica_entry *entry = replica_find(replica, log_key);

	if (entry && entry->missing != missing)
		replica_insert(replica, log_key)->missing = missing;
}

static void note_updates(struct replica *replica, const struct updates *updates)
{
	const struct change_log_reply *reply = updates->reply;

	if (reply->cursor.epoch != replica->cursor.epoch) {
		for (size_t i = 0; i < replica->entries.count; i++)
			replica->entries.items[i].missing = true;
		prefix_records_mark_missing(replica->settled);
		replica->cursor.resync_position = 0;
	}
	for (size_t i = 0; i < reply->items.count; i++)
		note_missing(replica, reply->items.items[i].log_key, false);
	for (size_t i = 0; i < updates->outdated.count; i++)
		note_missing(replica, updates->outdated.items[i], true);
	replica->cursor.epoch = reply->cursor.epoch;
	replica->cursor.position = reply->cursor.position;
	if (reply->verdict == CHANGE_LOG_DONE)
		replica->synced_ms = reply->now_ms;
}

static void log_batch(const struct replica_batch *batch, const struct snapshot *before,
		      const struct snapshot *now)
{
	CLEANUP(strings_free) string_list lines = {0};

	for (size_t i = 0; i < batch->log.count; i++)
		log_line("%s", batch->log.items[i]);
	if (now != before)
		lines = policy_diff(&before->policy, &now->policy);
	for (size_t i = 0; i < lines.count; i++)
		log_line("from the fleet: %s", lines.items[i]);
}

/* The fleet's `unban` lifts the operator's own ban too. Returns a copy of the history to change. */
static struct history track_bans(struct committer *committer, const struct replica_batch *batch)
{
	CLEANUP(prefixes_free) prefix_list prefixes = {0};
	struct prefix prefix;

	for (size_t i = 0; i < batch->count; i++)
		if (log_key_read_plain_ban(batch->items[i].log_key, &prefix))
			*vector_add(&prefixes) = prefix;
	prefixes_sort(&prefixes);
	history_track_bans(&committer->history, &committer->bans->list, &prefixes);
	return history_copy(&committer->history);
}

/* `updates` may be NULL. */
static int take_together(struct committer *committer, struct replica_batch wanted,
			 const struct updates *updates, string_list *lines, bool cannot_wait,
			 struct error *err)
{
	CLEANUP(history_free) struct history next = track_bans(committer, &wanted);
	CLEANUP(state_release) struct state before = {0};

	CLEANUP(replica_batch_free) struct replica_batch batch = wanted;
	CLEANUP(strings_free) string_list told = {0};
	int code;

	state_assign(&before, &next.states[STATE_NOW]);
	if ((code = replica_apply(&next, &batch, boot_ns(), err)))
		return code;
	if (lines)
		told = state_diff(&before, &next.states[STATE_NOW], boot_ns());
	if (updates)
		note_updates(replica_own(&next.replica), updates);
	/* Before the new epoch is stored, or a restart would put nothing back. */
	if (next.replica->settled->is_rewritten)
		commit_store_records(committer);
	code = commit(committer,
		      &(struct transaction){.next = &next,
					    .unbanned = &batch.unbanned,
					    .ban_edits = &batch.ban_edits,
					    .lines = lines ? &told : NULL,
					    .is_forced = !batch.is_guarded,
					    .cannot_wait = cannot_wait},
		      err);
	if (code)
		return code;
	log_batch(&batch, before.snapshot, state_in_force(committer)->snapshot);
	for (size_t i = 0; lines && i < told.count; i++)
		*vector_add(lines) = TAKE(told.items[i]);
	return 0;
}

/*
 * If a guard or the kernel refuses, it takes ever fewer at a time to find which are at fault. False
 * if the rest must wait for programs.
 */
static bool take(struct committer *committer, const log_record_list *items,
		 const struct updates *updates, string_list *lines, bool cannot_wait)
{
	size_t done = 0, size = items->count;

	do {
		size_t count = size < items->count - done ? size : items->count - done;
		struct replica_batch part = {.items = count ? items->items + done : NULL,
					     .count = count};
		const struct updates *last = done + count == items->count ? updates : NULL;
		struct error refusal, err;
		int code = take_together(committer, part, last, lines, cannot_wait, &refusal);

		if (code == -EINPROGRESS)
			return false;
		if (code && count > 1) {
			size = count / 2;
			continue;
		}
		part.refusal = refusal.text;
		if (code && take_together(committer, part, last, NULL, true, &err))
			log_line("%s", err.text);
		done += count;
		size = 2 * count;
	} while (done < items->count);
	return true;
}

static int find_room(struct updates *updates, const char *log_key, struct error *err)
{
	bool in_policy = log_key_is_in_policy(log_key);

	if (!updates->room || (in_policy && !updates->room_in_policy))
		return error_set(err, -E2BIG, "there are too many");
	updates->room--;
	updates->room_in_policy -= in_policy;
	return 0;
}

/* Equal versions, which only a Redis that lost data lets by, go by their text on every host. */
static int sort_record(const struct replica *replica, const struct log_record *item,
		       struct updates *updates, struct error *err)
{
	const struct replica_entry *held = replica_find(replica, item->log_key);
	CLEANUP(replicated_free) struct replicated_change replicated = {0};
	int order = 1;

	if (held && !strcmp(item->text, held->item.text))
		return 0;
	if (replicated_read(item, updates->reply->now_ms, &replicated, err))
		return -EINVAL;
	if (!held && replicated_kept_until(&replicated) <= updates->reply->now_ms)
		return 0;
	if (!held && find_room(updates, item->log_key, err))
		return -E2BIG;
	if (held)
		order = replicated.version == held->version  ? strcmp(item->text, held->item.text)
			: replicated.version > held->version ? 1
							     : -1;
	if (order > 0)
		log_records_add(&updates->fresh, item->log_key, item->text, 0);
	else
		lines_add(&updates->outdated, "%s", item->log_key);
	return 0;
}

static void note_refused(json_t *refused, const char *log_key, const struct error *err)
{
	struct shown name = text_quote(log_key);
	AUTO_FREE char *text = NULL;

	json_object_del(refused, name.text);
	if (!err || json_object_size(refused) >= MAX_REFUSED_SHOWN)
		return;
	text = memory_format("what Redis has for %s is refused: %s", name.text, err->text);
	log_line("degraded: %s", text);
	json_object_set_new(refused, name.text, json_text(text));
}

/* Twice the limit, since Redis may forget what has ended a little before this host does. */
static size_t room_left(size_t used, size_t limit)
{
	return used < 2 * limit ? 2 * limit - used : 0;
}

/* Once a day it is news that there is none, so that a later controller can tell its absence. */
static bool has_updates(const struct replica *replica, const struct change_log_reply *reply)
{
	return reply->items.count || reply->cursor.epoch != replica->cursor.epoch ||
	       reply->cursor.position != replica->cursor.position ||
	       (replica_count(replica) && reply->now_ms / DAY_MS != replica->synced_ms / DAY_MS);
}

int receive_start_over(struct receiver *receiver, struct error *err)
{
	CLEANUP(history_free) struct history next = history_copy(&receiver->committer->history);
	int code;

	replica_release(&next.replica);
	history_match_replica(&next);
	if (!(code = commit(
		      receiver->committer,
		      &(struct transaction){.next = &next, .is_forced = true, .cannot_wait = true},
		      err)))
		log_line(
			"this host has been away from the fleet for over 30 days; changes that the "
			"fleet has dropped since are now its own, in `weir bans` and `weir "
			"status`");
	return code;
}

bool receive_reply(struct receiver *receiver, const struct change_log_reply *reply)
{
	const struct replica *replica = receiver->committer->history.replica;
	CLEANUP(updates_free) struct updates updates = {.reply = reply};
	json_t *refused = receiver->refused;
	struct error err;

	if (!has_updates(replica, reply))
		return true;
	if (reply->cursor.epoch != replica->cursor.epoch)
		json_object_clear(refused);
	updates.room = room_left(replica_count(replica), CHANGE_LOG_MAX_KEYS);
	updates.room_in_policy = room_left(replica_count_in_policy(replica), REPLICA_MAX_IN_POLICY);
	for (size_t i = 0; i < reply->items.count; i++) {
		const struct log_record *item = &reply->items.items[i];

		note_refused(refused, item->log_key,
			     sort_record(replica, item, &updates, &err) ? &err : NULL);
	}
	return take(receiver->committer, &updates.fresh, &updates, NULL, false);
}

void receive_own(struct receiver *receiver, const log_record_list *items, string_list *lines)
{
	take(receiver->committer, items, NULL, lines, true);
}

static int set_cursor(struct committer *committer, struct change_log_cursor cursor,
		      struct error *err)
{
	CLEANUP(history_free) struct history next = history_copy(&committer->history);

	replica_own(&next.replica)->cursor = cursor;
	return commit(committer,
		      &(struct transaction){.next = &next, .is_forced = true, .cannot_wait = true},
		      err);
}

/* The marks are stored first, or a restart would take the records for ones that Redis still has. */
int receive_gap(struct receiver *receiver, struct change_log_cursor head, struct error *err)
{
	prefix_records_mark_missing(receiver->committer->history.replica->settled);
	commit_store_records(receiver->committer);
	log_line("this host has missed removals that the fleet no longer keeps; reading all its "
		 "changes again");
	return set_cursor(receiver->committer,
			  (struct change_log_cursor){head.epoch, 0, head.position}, err);
}

int receive_finish_resync(struct receiver *receiver, struct error *err)
{
	struct committer *committer = receiver->committer;
	uint64_t now_ms = history_redis_ms(&committer->history, boot_ns());
	struct change_log_cursor cursor = committer->history.replica->cursor;
	CLEANUP(log_records_free) log_record_list gone = {0}, removals = {0};

	prefix_records_gather_missing(committer->history.replica->settled, now_ms, &gone);
	for (size_t i = 0; i < gone.count; i++) {
		AUTO_FREE char *text = replicated_missed_removal(&gone.items[i], now_ms);

		if (text)
			log_records_add(&removals, gone.items[i].log_key, text, 0);
		prefix_records_forget(committer->history.replica->settled, gone.items[i].log_key);
	}
	take(committer, &removals, NULL, NULL, true);
	cursor.resync_position = 0;
	return gone.count ? 0 : set_cursor(committer, cursor, err);
}

void receive_due(struct receiver *receiver)
{
	const struct state *now = &receiver->committer->history.states[STATE_NOW];
	const struct replica *replica = receiver->committer->history.replica;
	uint64_t now_ms = history_redis_ms(&receiver->committer->history, boot_ns());
	struct state *tried = &receiver->tried;
	bool again = tried->snapshot != now->snapshot || tried->runtime != now->runtime;
	CLEANUP(log_records_free) log_record_list due = {0};

	prefix_records_sweep(replica->settled, now_ms);
	for (size_t i = 0; i < replica->entries.count; i++) {
		const struct replica_entry *entry = &replica->entries.items[i];

		if ((entry->deadline_ms && entry->deadline_ms <= now_ms) ||
		    (entry->failure && (again || entry->item.ends_ms <= now_ms)))
			log_records_add(&due, entry->item.log_key, entry->item.text, 0);
	}
	if (!due.count || take(receiver->committer, &due, NULL, NULL, false))
		state_assign(tried, now);
}
