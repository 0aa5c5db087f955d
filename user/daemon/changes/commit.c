#include "daemon/changes/commit.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/bans/unban.h"
#include "daemon/changes/host_guard.h"
#include "datapath/compile/classify.h"
#include "state/tracked_bans.h"
#include "store/record_journal.h"
#include "store/state_file.h"

static int enforce(struct committer *committer, const struct state *state, struct list_cache *cache,
		   struct error *err)
{
	const list_set *lists = &state->snapshot->lists;
	AUTO_FREE struct list *lent = memory_copy(lists->items, lists->count, sizeof(*lent));
	struct runtime_entries entries = state->runtime->entries;
	int code;

	for (size_t i = 0; i < lists->count; i++) {
		const struct list *loaded = datapath_has_list(committer->datapath, lent[i].digest)
						    ? NULL
						    : list_cache_find(cache, &lent[i]);

		if (loaded) {
			lent[i] = *loaded;
			lent[i].paths = lists->items[i].paths;
		}
	}
	entries.bans = (timed_prefix_list){0};
	entries.lists = (list_set){.items = lent, .count = lists->count};
	if ((code = datapath_apply(committer->datapath, &state->snapshot->policy, &entries, err)))
		return code;
	fleet_follow(committer->fleet, &state->snapshot->policy);
	return 0;
}

/* The refused state may have got the file's name, if it was only the folder that failed to sync. */
static void store_again(struct committer *committer, const struct clock_anchor *now)
{
	struct error err;

	if (store_write_history(committer->folder, &committer->history, now, &err))
		health_set(committer->health, PROBLEM_DISK, err.text);
}

/* An upper bound, to make room for. */
static size_t count_new_bans(const struct manual_bans *bans, const struct transaction *transaction,
			     const timed_prefix_list *wanted)
{
	size_t count = 0;

	for (size_t i = 0; wanted && i < wanted->count; i++)
		count += !ban_list_find(&bans->list, &wanted->items[i].prefix, &operator_label);
	for (size_t i = 0; transaction->ban_edits && i < transaction->ban_edits->count; i++)
		count += transaction->ban_edits->items[i].kind == BAN_EDIT_SET;
	return count;
}

/*
 * After a crash, a start repairs the tracked bans from the stored state. It cannot repair the
 * others, so their changes go to the journal before the state is stored.
 */
static void change_untracked_bans(struct committer *committer,
				  const struct transaction *transaction,
				  const timed_prefix_list *wanted)
{
	struct ban_changes changes = {transaction->lines, 0};

	if (wanted)
		manual_bans_lift_unwanted(committer->bans, &committer->history, wanted,
					  transaction->next);
	if (transaction->ban_edits)
		manual_bans_edit(committer->bans, transaction->ban_edits, &changes);
	if (transaction->lines)
		lines_add_rest(transaction->lines, changes.count);
	manual_bans_sync(committer->bans);
}

void commit_store_records(struct committer *committer)
{
	struct error err;

	/* A stored record says that its ban is stored. */
	if (committer->health->problems[PROBLEM_BAN_JOURNAL])
		return;
	health_set(committer->health, PROBLEM_RECORDS,
		   record_journal_sync(committer->record_journal, &committer->history.replica, &err)
			   ? err.text
			   : NULL);
}

/*
 * The file is written first, since that is what a full disk refuses. It gets its name last, so a
 * restart never finds a state that the kernel refused.
 */
static int enforce_and_store(struct committer *committer, const struct transaction *transaction,
			     const timed_prefix_list *wanted_bans, struct list_cache *cache,
			     struct error *err)
{
	const struct state *old = state_in_force(committer),
			   *state = &transaction->next->states[STATE_NOW];
	bool differs = !committer->enforcing || !state_same_but_for_bans(old, state);
	CLEANUP(staged_history_free) struct staged_history staged = {0};
	struct clock_anchor now = anchor_now();
	const char *behind;
	struct error disk;
	int code, unstored = 0;

	if (committer->folder)
		unstored = store_stage_history(committer->folder, transaction->next, &now, &staged,
					       &disk);
	if (unstored && transaction->must_be_stored)
		return error_set(err, unstored, "%s; nothing was changed", disk.text);
	if (differs && (code = enforce(committer, state, cache, err)))
		return code;
	change_untracked_bans(committer, transaction, wanted_bans);
	if (!unstored && (behind = committer->health->problems[PROBLEM_BAN_JOURNAL]))
		unstored = error_set(&disk, -EIO, "%s", behind);
	if (!replica_shares_records(committer->history.replica, transaction->next->replica))
		record_journal_remove(committer->record_journal);
	if (committer->folder && !unstored)
		unstored = store_publish_history(&staged, &disk);
	if (unstored && transaction->must_be_stored &&
	    !(differs && enforce(committer, old, cache, err))) {
		store_again(committer, &now);
		return error_set(err, unstored, "%s; nothing was changed", disk.text);
	}
	health_set(committer->health, PROBLEM_DISK, unstored ? disk.text : NULL);
	return 0;
}

void commit_follow_metrics(struct committer *committer)
{
	const struct policy *policy = &state_in_force(committer)->snapshot->policy;
	struct error err;

	health_set(committer->health, PROBLEM_METRICS,
		   metrics_listen(committer->metrics, &policy->metrics, &err) ? err.text : NULL);
}

/* All that can refuse a change before anything is touched. */
static int check(struct committer *committer, const struct transaction *transaction,
		 const struct state *after, struct list_cache *cache, struct error *err)
{
	const struct state *before = state_in_force(committer);
	const struct policy *old = &before->snapshot->policy, *policy = &after->snapshot->policy;
	int code = list_cache_gather(committer->datapath, after->snapshot, cache, err);

	if (!code && !transaction->is_forced)
		code = host_guard_check(before, after, &committer->bans->list,
					&transaction->session, cache, err);
	/* At boot, the interfaces may be yet to come. */
	if (code || !committer->enforcing)
		return code;
	if (!transaction->is_forced &&
	    (code = host_guard_interfaces(&old->interfaces, &policy->interfaces, err)))
		return code;
	return transaction->cannot_wait || datapath_prepare(committer->datapath, policy)
		       ? 0
		       : -EINPROGRESS;
}

/* A port that cannot be had refuses only the file that asks for it. */
static int move_metrics(struct committer *committer, const struct transaction *transaction,
			struct error *err)
{
	const struct listen_address *wanted =
		&transaction->next->states[STATE_NOW].snapshot->policy.metrics;

	if (!transaction->must_be_stored ||
	    listen_equal(&state_in_force(committer)->snapshot->policy.metrics, wanted) ||
	    !metrics_listen(committer->metrics, wanted, err))
		return 0;
	return error_set(err, -EADDRINUSE, "%s; nothing was changed", err->text);
}

static void finish_unban(struct committer *committer, const struct transaction *transaction)
{
	if (!transaction->unbanned || !transaction->unbanned->count)
		return;
	unban_finish(committer->datapath, transaction->unbanned,
		     &(struct unban_report){&committer->bans->list,
					    &state_in_force(committer)->snapshot->policy,
					    transaction->were_banned, transaction->lines});
	checkpoint_store_bans(committer->checkpoint);
}

static int replace_history(struct committer *committer, const struct transaction *transaction,
			   const timed_prefix_list *wanted_bans, struct list_cache *cache,
			   struct error *err)
{
	struct history *next = transaction->next;
	int code;

	if (wanted_bans && !committer->health->problems[PROBLEM_BAN_JOURNAL])
		history_untrack_bans(next, &committer->bans->list);
	if ((code = move_metrics(committer, transaction, err)) ||
	    (code = enforce_and_store(committer, transaction, wanted_bans, cache, err)))
		return code;
	if (wanted_bans) {
		manual_bans_lift_unwanted(committer->bans, &committer->history, wanted_bans, NULL);
		manual_bans_add_wanted(committer->bans, wanted_bans, transaction->label);
		manual_bans_sync(committer->bans);
	}
	history_free(&committer->history);
	committer->history = *next;
	*next = (struct history){0};
	commit_store_records(committer);
	committer->enforcing = true;
	committer->on_commit(committer->context);
	return 0;
}

static int advance(struct committer *committer, const struct transaction *transaction,
		   bool even_if_same, struct error *err)
{
	CLEANUP(list_cache_free)
	struct list_cache cache = {.folder = committer->folder, .fresh = transaction->lists};
	CLEANUP(state_release) struct state wanted = {0};
	struct history *next = transaction->next;
	const timed_prefix_list *wanted_bans = NULL; /* unless the tracked bans change */
	int code;

	state_assign(&wanted, &next->states[STATE_NOW]);
	if (!committer->enforcing || !history_shares_bans(&committer->history, next))
		wanted_bans = &wanted.runtime->entries.bans;
	if ((code = check(committer, transaction, &wanted, &cache, err)) ||
	    (code = manual_bans_reserve(committer->bans,
					count_new_bans(committer->bans, transaction, wanted_bans),
					committer->enforcing ? MAX_BANS : SIZE_MAX, err)))
		return code;
	history_match_replica(next);
	if (even_if_same || !history_same(&committer->history, next)) {
		code = replace_history(committer, transaction, wanted_bans, &cache, err);
		commit_follow_metrics(committer);
		metrics_expire(committer->metrics);
	} else {
		change_untracked_bans(committer, transaction, wanted_bans);
	}
	if (!code)
		finish_unban(committer, transaction);
	return code;
}

int commit(struct committer *committer, const struct transaction *transaction, struct error *err)
{
	return advance(committer, transaction, !committer->enforcing, err);
}

void commit_log(const struct change *change, const char *author, const struct outcome *outcome)
{
	author = author ? author : "weir, as it was not confirmed in time";
	for (size_t i = 0; i < outcome->changes.count; i++)
		log_line("%s by %s: %s", change_name(change), author, outcome->changes.items[i]);
	for (size_t i = 0; i < outcome->undone.count; i++)
		log_line("%s by %s: undid the live change %s", change_name(change), author,
			 outcome->undone.items[i]);
}

/* The operator's own are lifted through the history, so that `undo` restores them. */
static ban_edit_list lifts_of_other_owners(const struct ban_list *list, const prefix_list *prefixes)
{
	ban_edit_list edits = {0};

	for (size_t i = 0; i < prefixes->count; i++)
		if (ban_list_next(list, &prefixes->items[i], NULL))
			*vector_add(&edits) =
				(struct ban_edit){BAN_EDIT_LIFT, prefixes->items[i], NULL, 0};
	return edits;
}

static void note_longer_bans(const struct ban_list *list, const struct change *change,
			     uint64_t now_ns, string_list *lines)
{
	struct ban_changes longer = {lines, 0};

	for (size_t i = 0; change->for_ns && i < change->prefixes.count; i++) {
		const struct manual_ban *ban =
			ban_list_find(list, &change->prefixes.items[i], &operator_label);

		if (ban && ban->until_ns > now_ns + change->for_ns)
			manual_bans_note_longer(ban, &longer);
	}
	lines_add_rest(lines, longer.count);
}

int commit_change(struct committer *committer, struct change *change, const char *author,
		  struct outcome *outcome, struct error *err)
{
	const struct ban_list *list = &committer->bans->list;
	bool is_ban = change->kind == CHANGE_BAN, is_unban = change->kind == CHANGE_UNBAN;
	CLEANUP(ban_label_release)
	struct ban_label *label = is_ban ? ban_label_new(ORIGIN_ROOT, NULL, change->reason) : NULL;
	CLEANUP(prefixes_free) prefix_list were_banned = {0};
	CLEANUP(ban_edits_free) ban_edit_list edits = {0};
	CLEANUP(history_free) struct history next = {0};
	struct transaction transaction = {
		.next = &next,
		.lists = &change->lists,
		.ban_edits = &edits,
		.label = label,
		.session = change->session,
		.is_forced = change->force || change->kind >= CHANGE_REVERT,
		/* Whoever applies a file can try again. A cure for an incident must not wait. */
		.must_be_stored = change->snapshot && committer->enforcing,
		.lines = &outcome->changes,
	};
	uint64_t now_ns = boot_ns();
	int code;

	if (is_unban) {
		unban_expand(change, list);
		were_banned = unban_find_banned(list, &change->prefixes);
		edits = lifts_of_other_owners(list, &change->prefixes);
		transaction.unbanned = &change->prefixes;
		transaction.were_banned = change->is_sweeping ? NULL : &were_banned;
	}
	if (is_ban || is_unban)
		history_track_bans(&committer->history, list, &change->prefixes);
	next = history_copy(&committer->history);
	if ((code = history_step(&next, change, now_ns, outcome, err)) ||
	    (code = commit(committer, &transaction, err)))
		return code;
	if (is_ban && change->reason && outcome->changes.count)
		lines_add(&outcome->changes, "reason: %s", change->reason);
	if (is_ban)
		note_longer_bans(list, change, now_ns, &outcome->changes);
	commit_log(change, author, outcome);
	return 0;
}

int commit_rehearse(struct committer *committer, const struct change *change, struct state *after,
		    struct error *err)
{
	const struct transaction transaction = {.session = change->session,
						.is_forced = change->force};
	CLEANUP(list_cache_free) struct list_cache cache = {.folder = committer->folder};
	const struct state *now = state_in_force(committer);
	int code;

	state_assign(after, now);
	if (change->kind >= CHANGE_UNDO)
		return 0;
	if ((code = change_check(change, now, boot_ns(), err)) ||
	    (code = change_apply(change, after, boot_ns(), err)) ||
	    (after->snapshot != now->snapshot &&
	     (code = classify_check(&after->snapshot->policy, err))))
		return code;
	return check(committer, &transaction, after, &cache, err);
}

int commit_dry_run(struct committer *committer, const struct change *change,
		   struct outcome *outcome, struct error *err)
{
	CLEANUP(history_free) struct history next = history_copy(&committer->history);
	CLEANUP(list_cache_free)
	struct list_cache cache = {.folder = committer->folder, .fresh = &change->lists};
	/* With cannot_wait, check() starts no programs. */
	const struct transaction transaction = {
		.session = change->session, .is_forced = change->force, .cannot_wait = true};
	const struct state *after = &next.states[STATE_NOW];
	int code;

	if ((code = history_step(&next, change, boot_ns(), outcome, err)) ||
	    (code = classify_check(&after->snapshot->policy, err)))
		return code;
	return check(committer, &transaction, after, &cache, err);
}

int commit_current(struct committer *committer, struct error *err)
{
	CLEANUP(history_free) struct history next = history_copy(&committer->history);

	state_prune(&next.states[STATE_NOW], boot_ns());
	return advance(committer,
		       &(struct transaction){.next = &next, .is_forced = true, .cannot_wait = true},
		       true, err);
}
