/*
 * Takes the controller from one history to the next. Every change goes this way, whether it comes
 * from a command, the fleet or a timer: it is guarded, enforced and stored, or else changes
 * nothing.
 */
#pragma once

#include "daemon/bans/manual_bans.h"
#include "daemon/checkpoint.h"
#include "daemon/telemetry/metrics.h"
#include "state/history.h"

#define EXPIRY_AUTHOR "weir, as the time of --for was up"

/* The controller owns what this points to. */
struct committer {
	struct history history; /* in force */
	const char *folder;	/* of the stored state; NULL for a trial */
	struct datapath *datapath;
	struct fleet *fleet;
	struct metrics *metrics;
	struct checkpoint *checkpoint;
	struct health *health;
	struct manual_bans *bans;
	struct journal *record_journal; /* of the replica's prefix_records */

	void (*on_commit)(void *context);
	void *context;

	bool enforcing; /* this process has put a state in force */
};

struct transaction {
	struct history *next;	     /* made from a copy of the history in force; it is used up */
	const list_set *lists;	     /* that were read for it, or NULL */
	const prefix_list *unbanned; /* whose earned bans are to be lifted, sorted; or NULL */
	const prefix_list *were_banned; /* as in struct unban_report */
	const ban_edit_list *ban_edits; /* or NULL */
	struct ban_label *label;	/* for the operator's new bans, or NULL */
	struct ssh_session session;	/* the caller's, if it has one */
	bool is_forced;			/* past the guards */
	bool must_be_stored;		/* else a full disk only makes the controller degraded */
	bool cannot_wait;		/* for new programs, so the loop waits for the verifier */
	string_list *lines; /* gets what there is to tell besides the difference, or NULL */
};

/*
 * -EINPROGRESS means that new programs are being verified for it. Nothing has changed then; make it
 * again when datapath_prepared_fd() has been readable.
 */
int commit(struct committer *committer, const struct transaction *transaction, struct error *err);

/* Commits one command, and logs it. `author` is NULL for a revert. */
int commit_change(struct committer *committer, struct change *change, const char *author,
		  struct outcome *outcome, struct error *err);
void commit_log(const struct change *change, const char *author, const struct outcome *outcome);

/*
 * Checks a change as commit_change() would, -EINPROGRESS included, and gives the state that it
 * would make.
 */
int commit_rehearse(struct committer *committer, const struct change *change, struct state *after,
		    struct error *err);

/* Checks an `apply` as commit_change() would, and says what it would do. Changes nothing. */
int commit_dry_run(struct committer *committer, const struct change *change,
		   struct outcome *outcome, struct error *err);

/* Enforces and stores the state in force again, less what has ended. */
int commit_current(struct committer *committer, struct error *err);

/* Moves the replica's settled bans and allows to their journal. */
void commit_store_records(struct committer *committer);

/* Listens for Prometheus where the policy in force says, or else makes the controller degraded. */
void commit_follow_metrics(struct committer *committer);

static inline const struct state *state_in_force(const struct committer *committer)
{
	return &committer->history.states[STATE_NOW];
}
