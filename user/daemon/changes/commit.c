#include "daemon/changes/commit.h"

#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/changes/host_guard.h"
#include "daemon/control/explain.h"
#include "datapath/compile/classify.h"
#include "datapath/maps/bans.h"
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

/*
 * The file is written first, since that is what a full disk refuses. It gets its name last, so a
 * restart never finds a state that the kernel refused.
 */
static int enforce_and_store(struct committer *committer, const struct transaction *transaction,
			     struct list_cache *cache, struct error *err)
{
	const struct state *old = state_in_force(committer),
			   *state = &transaction->next->states[STATE_NOW];
	bool differs = !committer->enforcing || !state_same(old, state);
	CLEANUP(staged_history_free) struct staged_history staged = {0};
	struct clock_anchor now = anchor_now();
	struct error disk;
	int code, unstored = 0;

	if (committer->folder)
		unstored = store_stage_history(committer->folder, transaction->next, &now, &staged,
					       &disk);
	if (unstored && transaction->must_be_stored)
		return error_set(err, unstored, "%s; nothing was changed", disk.text);
	if (differs && (code = enforce(committer, state, cache, err)))
		return code;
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

static void describe_unban(const struct committer *committer, const struct prefix *prefix,
			   const struct state *before, size_t lifted, string_list *lines)
{
	const struct state *now = state_in_force(committer);
	const struct timed_prefix *own = timed_find(&before->runtime->entries.bans, prefix);
	const struct timed_prefix *wider =
		timed_covering(&now->runtime->entries.bans, prefix, boot_ns());
	const struct prefix *denied = prefixes_covering(&now->snapshot->policy.deny, prefix);
	struct prefix_text name = prefix_format(prefix);

	if (lifted)
		lines_add(lines, "ban %s: %zu automatic -> none", name.text, lifted);
	else if (!own || own->until_ns <= boot_ns())
		lines_add(lines, "%s: no ban was there; its buckets were refilled", name.text);
	if (wider)
		lines_add(lines, "%s is still covered by the ban of %s", name.text,
			  prefix_format(&wider->prefix).text);
	if (denied)
		lines_add(lines, "%s is still denied by the policy, as part of %s", name.text,
			  prefix_format(denied).text);
	explain_denials(committer->datapath, prefix, lines);
}

static void lift_earned_bans(struct committer *committer, const struct transaction *transaction,
			     const struct state *before)
{
	if (!transaction->unbanned || !transaction->unbanned->count)
		return;
	for (size_t i = 0; i < transaction->unbanned->count; i++) {
		const struct prefix *prefix = &transaction->unbanned->items[i];
		size_t lifted = bans_lift(committer->datapath, prefix);

		if (transaction->lines)
			describe_unban(committer, prefix, before, lifted, transaction->lines);
	}
	checkpoint_store_bans(committer->checkpoint);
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
		code = host_guard_check(before, after, &transaction->session, cache, err);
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

static int advance(struct committer *committer, const struct transaction *transaction,
		   bool even_if_same, struct error *err)
{
	CLEANUP(list_cache_free)
	struct list_cache cache = {.folder = committer->folder, .fresh = transaction->lists};
	CLEANUP(state_release) struct state before = {0};
	struct history *next = transaction->next;
	int code = check(committer, transaction, &next->states[STATE_NOW], &cache, err);

	if (code)
		return code;
	state_assign(&before, state_in_force(committer));
	history_match_replica(next);
	if (even_if_same || !history_same(&committer->history, next)) {
		if (!(code = move_metrics(committer, transaction, err)) &&
		    !(code = enforce_and_store(committer, transaction, &cache, err))) {
			history_free(&committer->history);
			committer->history = *next;
			*next = (struct history){0};
			committer->enforcing = true;
			committer->on_commit(committer->context, &before);
		}
		commit_follow_metrics(committer);
		metrics_expire(committer->metrics);
	}
	if (!code)
		lift_earned_bans(committer, transaction, &before);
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

int commit_change(struct committer *committer, struct change *change, const char *author,
		  struct outcome *outcome, struct error *err)
{
	CLEANUP(history_free) struct history next = history_copy(&committer->history);
	/* Whoever applies a file can try again, but a cure for an incident must not wait for a
	 * disk. */
	const struct transaction transaction = {
		.next = &next,
		.lists = &change->lists,
		.unbanned = change->kind == CHANGE_UNBAN ? &change->prefixes : NULL,
		.session = change->session,
		.is_forced = change->force || change->kind >= CHANGE_REVERT,
		.must_be_stored = change->snapshot && committer->enforcing,
		.lines = &outcome->changes,
	};
	int code = history_step(&next, change, boot_ns(), outcome, err);

	if (!code && !(code = commit(committer, &transaction, err)))
		commit_log(change, author, outcome);
	return code;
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
