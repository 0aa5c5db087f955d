#include "daemon/start.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/progress.h"

#include "datapath/maps/pins.h"
#include "store/list_copies.h"
#include "store/record_journal.h"
#include "store/state_file.h"

static bool is_attached(const char *instance)
{
	AUTO_FREE char *pins = NULL;
	struct error ignored;

	return !pins_locate(instance, false, &pins, &ignored) && datapath_is_attached(pins);
}

/* Returns 0 or -ENOENT unless there is a state that cannot be used. */
static int recall(struct committer *committer, struct error *err)
{
	struct clock_anchor now = anchor_now();
	int code = committer->folder
			   ? store_read_history(committer->folder, &now, &committer->history, err)
			   : -ENOENT;

	if (code)
		committer->history.states[STATE_NOW] = state_empty();
	return code;
}

static int open_datapath(struct start *start, struct error *err)
{
	struct committer *committer = start->committer;
	json_auto_t *shares = NULL;
	int code = pins_locate(start->instance, true, &start->pins, err);

	if (code)
		return code;
	start->took_over = datapath_is_attached(start->pins);
	if ((code = datapath_open(start->pins, &committer->datapath, err)))
		return code;
	if ((code = manual_bans_install(committer->bans, committer->datapath, err)))
		return code;
	committer->checkpoint->datapath = committer->datapath;
	checkpoint_restore(committer->checkpoint);
	shares = checkpoint_read_shares(committer->checkpoint);
	committer->fleet = fleet_open(start->base, committer->datapath, start->instance, shares);
	return 0;
}

static void set_aside(struct committer *committer, const struct error *cause)
{
	AUTO_FREE char *aside = store_set_aside(committer->folder);
	AUTO_FREE char *text =
		memory_format("%s. It is kept as %s; the live changes in it are not in force",
			      cause->text, aside);

	health_set(committer->health, PROBLEM_LOST, text);
}

static int enforce_file(struct committer *committer, struct load *load, struct error *err)
{
	AUTO_FREE char *user = process_describe_user(getpid(), getuid());
	AUTO_FREE char *author = memory_format("`weir run` of %s", user);
	CLEANUP(outcome_free) struct outcome outcome = {0};
	int code = load->code;

	if (code) {
		*err = load->error;
		return code;
	}
	code = commit_change(committer, &load->change, author, &outcome, err);
	if (!code && load->store_code) {
		error_wrap(&load->error, 0, "a list has no last good copy");
		health_set(committer->health, PROBLEM_FILE, load->error.text);
	}
	return code;
}

/* `err` says why the file is not enforced. */
static int enforce_last_good(struct committer *committer, struct error *err)
{
	struct error cause;
	int code = commit_current(committer, &cause);

	if (code)
		return error_set(err, code, "%s; and the last good policy fails too: %s", err->text,
				 cause.text);
	error_wrap(err, 0, "enforcing the last good policy");
	health_set(committer->health, PROBLEM_FILE, err->text);
	return 0;
}

struct watchers {
	struct progress *terminal;
	struct service *service;
};

static void on_progress(void *context, uint64_t entries, double fraction)
{
	struct watchers *watchers = context;

	progress_update(watchers->terminal, entries, fraction);
	service_starting(watchers->service);
}

static void load_file(struct start *start, struct load *load)
{
	struct progress progress = progress_start("list entries");

	load_prepare(load, start->committer->folder, &start->committer->history);
	load_run(load, on_progress, &(struct watchers){&progress, start->service});
	progress_finish(&progress);
	lists_log_headers(&load->change.lists);
}

/* The time may have run out while there was no controller. Such a change never comes back. */
static void revert_if_overdue(struct committer *committer)
{
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct change change = {.kind = CHANGE_REVERT};
	struct history *history = &committer->history;
	uint64_t now_ns = boot_ns();
	struct error ignored;

	if (!history_is_pending(history) || history->deadline_ns > now_ns)
		return;
	history_step(history, &change, now_ns, &outcome, &ignored);
	commit_log(&change, NULL, &outcome);
}

/* Likewise for timed overrides. */
static void expire_overdue(struct committer *committer)
{
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct change change = {.kind = CHANGE_EXPIRE};
	struct error ignored;

	history_step(&committer->history, &change, boot_ns(), &outcome, &ignored);
	commit_log(&change, EXPIRY_AUTHOR, &outcome);
}

static int refuse_takeover(const struct error *unread, int code, struct error *err)
{
	return error_set(err, code,
			 "%s. The kernel goes on enforcing what it has; `weir run --force` sets "
			 "the state aside, and starts from the policy file alone",
			 unread->text);
}

/* What could be read of a damaged journal stays in force. */
static int read_journals(struct start *start, bool may_lose, struct error *err)
{
	struct committer *committer = start->committer;
	struct error unread;
	int code = manual_bans_read(committer->bans, &unread);

	if (code && !may_lose)
		return refuse_takeover(&unread, code, err);
	if (code) {
		journal_set_aside(&committer->bans->journal.file);
		error_set(&unread, code, "%s. It is kept beside it; some bans may not be in force",
			  unread.text);
		health_set(committer->health, PROBLEM_LOST, unread.text);
		record_journal_start_over(committer->record_journal, committer->history.replica);
	} else if (record_journal_read(committer->record_journal, committer->history.replica,
				       &unread))
		log_line("%s; the fleet's bans will be read from Redis again", unread.text);
	return 0;
}

/* The state and the journal are written one after the other, and format 1 had no journal. */
static void settle_tracked_bans(struct committer *committer)
{
	const timed_prefix_list *wanted;
	CLEANUP(history_free) struct history stored = history_copy(&committer->history);

	revert_if_overdue(committer);
	wanted = &state_in_force(committer)->runtime->entries.bans;
	manual_bans_lift_unwanted(committer->bans, &stored, wanted, NULL);
	manual_bans_add_wanted(committer->bans, wanted, NULL);
}

int start_enforcing(struct start *start, struct error *err)
{
	struct committer *committer = start->committer;
	struct load *load = start->load;
	struct error unread;
	int recalled = recall(committer, &unread), code;
	bool is_lost = recalled && recalled != -ENOENT;
	bool may_lose = load->change.force || !is_attached(start->instance);

	if (is_lost && !may_lose)
		return refuse_takeover(&unread, recalled, err);
	if ((code = read_journals(start, may_lose, err)))
		return code;
	expire_overdue(committer);
	settle_tracked_bans(committer);
	load_file(start, load);
	if (load->code && recalled) {
		if (is_lost)
			log_line("%s", unread.text);
		*err = load->error;
		return load->code;
	}
	if ((code = open_datapath(start, err)))
		return code;
	if (is_lost)
		set_aside(committer, &unread);
	if ((code = enforce_file(committer, load, err)) && !recalled)
		code = enforce_last_good(committer, err);
	if (code && recalled == -ENOENT && committer->folder)
		store_tidy(committer->folder, &committer->history);
	return code;
}
