/* What a new controller makes of the stored state, the policy file and what the kernel has. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/process.h"
#include "base/progress.h"
#include "daemon/controller.h"
#include "datapath/maps/pins.h"
#include "store/store.h"

static bool is_attached(const struct controller *controller)
{
	AUTO_FREE char *pins = NULL;
	struct error ignored;

	return !pins_locate(controller->instance, false, &pins, &ignored) &&
	       datapath_is_attached(pins);
}

/* Returns 0 or -ENOENT unless there is a state that cannot be used. */
static int recall(struct controller *controller, struct error *err)
{
	struct clock_anchor now = anchor_now();
	int code = controller->folder
			   ? store_read_history(controller->folder, &now, &controller->history, err)
			   : -ENOENT;

	if (code)
		controller->history.states[STATE_NOW] = state_empty();
	return code;
}

static int open_datapath(struct controller *controller, struct error *err)
{
	int code = pins_locate(controller->instance, true, &controller->pins, err);

	if (code)
		return code;
	controller->detach_at_exit = !datapath_is_attached(controller->pins);
	if ((code = datapath_open(controller->pins, &controller->datapath, err)))
		return code;
	checkpoint_restore_known(controller);
	checkpoint_restore_bans(controller);
	checkpoint_open_fleet(controller);
	return 0;
}

static void set_aside(struct controller *controller, const struct error *cause)
{
	AUTO_FREE char *aside = store_set_aside(controller->folder, STATE_NAME);
	AUTO_FREE char *text = memory_format(
		"%s. It is kept as %s; the live changes and bans in it are not in force",
		cause->text, aside);

	controller_trouble(controller, TROUBLE_LOST, text);
}

static int enforce_file(struct controller *controller, struct load *load, struct error *err)
{
	AUTO_FREE char *user = process_describe_user(getpid(), getuid());
	AUTO_FREE char *author = memory_format("`weir run` of %s", user);
	CLEANUP(outcome_free) struct outcome outcome = {0};
	int code = load->code;

	if (code) {
		*err = load->error;
		return code;
	}
	code = commit_change(controller, &load->change, author, &outcome, err);
	if (!code && load->store_code) {
		error_wrap(&load->error, 0, "a list has no last good copy");
		controller_trouble(controller, TROUBLE_FILE, load->error.text);
	}
	return code;
}

/* `err` says why the file is not enforced. */
static int enforce_last_good(struct controller *controller, struct error *err)
{
	struct error cause;
	int code = commit_current(controller, &cause);

	if (code)
		return error_set(err, code, "%s; and the last good policy fails too: %s", err->text,
				 cause.text);
	error_wrap(err, 0, "enforcing the last good policy");
	controller_trouble(controller, TROUBLE_FILE, err->text);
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

static void load_file(struct controller *controller, struct load *load)
{
	CLEANUP(progress_finish) struct progress progress = progress_start("list entries");

	load_prepare(load, controller->folder, &controller->history);
	load_run(load, on_progress, &(struct watchers){&progress, &controller->service});
}

/* The time may have run out while there was no controller. Such a change never comes back. */
static void revert_if_overdue(struct controller *controller)
{
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct change change = {.kind = CHANGE_REVERT};
	struct history *history = &controller->history;
	uint64_t now_ns = boot_ns();
	struct error ignored;

	if (!history_is_pending(history) || history->deadline_ns > now_ns)
		return;
	history_step(history, &change, now_ns, &outcome, &ignored);
	commit_log(&change, NULL, &outcome);
}

int start_enforcing(struct controller *controller, struct load *load, struct error *err)
{
	struct error unread;
	int recalled = recall(controller, &unread), code;
	bool is_lost = recalled && recalled != -ENOENT;

	if (is_lost && !load->change.force && is_attached(controller))
		return error_set(
			err, recalled,
			"%s. The kernel goes on enforcing what it has; `weir run --force` sets "
			"the state aside, and starts from the policy file alone",
			unread.text);
	revert_if_overdue(controller);
	load_file(controller, load);
	if (load->code && recalled) {
		if (is_lost)
			log_line("%s", unread.text);
		*err = load->error;
		return load->code;
	}
	if ((code = open_datapath(controller, err)))
		return code;
	if (is_lost)
		set_aside(controller, &unread);
	if ((code = enforce_file(controller, load, err)) && !recalled)
		code = enforce_last_good(controller, err);
	if (code && recalled == -ENOENT)
		controller_tidy(controller);
	return code;
}
