/* The controller: one event loop that owns the datapath and answers the control socket. */
#pragma once

#include <sys/queue.h>

#include "daemon/changes/loader.h"
#include "daemon/control/control.h"
#include "daemon/replication/replicator.h"
#include "daemon/systemd.h"
#include "daemon/telemetry/metrics.h"
#include "daemon/telemetry/watch.h"
#include "datapath/datapath.h"
#include "fleet/fleet.h"

/* What can be amiss while the controller goes on. */
enum problem {
	TROUBLE_FILE,	 /* the policy file or a list was refused */
	TROUBLE_LOST,	 /* the stored state could not be read */
	TROUBLE_DISK,	 /* what is in force is not stored */
	TROUBLE_REVERT,	 /* an unconfirmed change could not be taken back */
	TROUBLE_METRICS, /* its port cannot be had */
	TROUBLE_BANS,	 /* these three are what has been learnt, and is not stored */
	TROUBLE_KNOWN,
	TROUBLE_SHARES,
	TROUBLE_COUNT,
};

/* When what the kernel has learnt was last stored. */
struct checkpoint {
	uint64_t bans_version;
	uint64_t bans_due_ns;
	uint64_t known_checksum;
	uint64_t known_due_ns;
	uint64_t shares_checksum;
	uint64_t shares_due_ns;
};

struct controller {
	const char *instance;
	const char *path; /* of the policy file; NULL for a trial from the command line */
	char *folder;	  /* of the stored state; NULL for a trial */
	struct history history;
	uint64_t stored_offset_ns; /* UTC less the boot clock, in the stored state */
	uint64_t prune_due_ns;
	bool untidy; /* controller_tidy() has work to do */
	struct checkpoint checkpoint;
	struct replicator replicator;
	struct service service;
	char *degraded[TROUBLE_COUNT];

	TAILQ_HEAD(, job) jobs; /* changes that wait for the loader, which has the first */
	struct loader *loader;
	TAILQ_HEAD(, job)
	ready; /* changes that wait until the first has the programs that it needs */

	char *pins;
	struct datapath *datapath;
	struct fleet *fleet; /* NULL once the controller is ending */
	bool enforcing;	     /* this controller has put a state in force */
	struct event_base *base;
	struct event *deadline;
	struct control *control;
	struct watch *watch;	 /* NULL until the loop runs */
	struct metrics *metrics; /* NULL while it listens nowhere */
	bool detach_at_exit;
};

/*
 * Runs until a signal or `detach` ends it. Takes `first`, a reload: with a path it is of that file,
 * and with a snapshot instead it is a trial.
 */
int controller_run(const char *instance, struct change *first, struct error *err);

void controller_stop(struct controller *controller, bool detach);

/* Sets or, with NULL, clears a reason to be degraded. Logs it if it is news. */
void controller_trouble(struct controller *controller, enum problem problem, const char *text);

/* Adds every reason to be degraded. Returns the "fleet" of a status, which the caller owns. */
json_t *controller_health(const struct controller *controller, string_list *degraded);

/* Gives back the memory and the files that changes have left unused. */
void controller_tidy(struct controller *controller);

/* start.c: puts in force what the stored state and the file say. */
int start_enforcing(struct controller *controller, struct load *load, struct error *err);

/* requests.c: the handler of the control socket. */
void requests_handle(void *context, struct client *client, const json_t *request);

/* All of `status --json`. The caller owns it. */
json_t *requests_status(const struct controller *controller);

/* queue.c: makes changes, one at a time. `client` is NULL for a SIGHUP. Takes the change. */
void queue_submit(struct controller *controller, struct change *change, struct client *client);

/* Call when the datapath has finished preparing. */
void queue_resume(struct controller *controller);
void queue_close(struct controller *controller);

/*
 * commit.c: checks a change, enforces it, stores it and logs it; or else changes nothing. With
 * -EINPROGRESS the datapath is preparing programs for it, and it is to be tried again after that.
 */
int commit_change(struct controller *controller, struct change *change, const char *author,
		  struct outcome *outcome, struct error *err);

/* `author` is NULL for a revert. */
void commit_log(const struct change *change, const char *author, const struct outcome *outcome);

/* Checks a change as commit_change() would, and gives the state that it would make. */
int commit_rehearse(struct controller *controller, const struct change *change, struct state *after,
		    struct error *err);

/* Enforces and stores what enact() has made of a copy of the history; or else changes nothing. */
int commit_replicated(struct controller *controller, struct history *next, bool is_guarded,
		      struct error *err);

/* Enforces and stores the state as it stands, less what has ended. */
int commit_current(struct controller *controller, struct error *err);

/* Takes back the changes that wait for `confirm`, if their time is up. */
void commit_deadline(struct controller *controller);

/* learnt.c: carries earned bans, known sources and fleet shares across a reboot. */
void checkpoint_open_fleet(struct controller *controller);
void checkpoint_restore_known(struct controller *controller);
void checkpoint_restore_bans(struct controller *controller);
/* Has the next checkpoint_store() write bans and known sources, changed or not. */
void checkpoint_outdate(struct controller *controller);
void checkpoint_store_bans(struct controller *controller);
void checkpoint_store(struct controller *controller, bool only_if_due);
