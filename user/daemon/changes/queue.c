/*
 * The way in for every change. Most are made at once. Those that read files wait for the loader, in
 * the order in which they came, and are then made to the state as it is by then. One that needs
 * new programs waits for the verifier, and the changes after it wait too.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/log.h"
#include "daemon/control/report.h"
#include "daemon/controller.h"

#define MAX_WAITING_JOBS 256

struct job {
	TAILQ_ENTRY(job) siblings;
	struct load load;
	struct client *client;
};

static void start_next(struct controller *controller);

static void answer(struct controller *controller, struct client *client,
		   const struct change *change, const struct outcome *outcome)
{
	json_t *result = json_pack("{soso}", "changes", report_lines(&outcome->changes),
				   "confirm_in", report_deadline(&controller->history));

	if (change->kind == CHANGE_APPLY)
		json_object_set_new(result, "undone", report_lines(&outcome->undone));
	client_answer(client, result);
}

/* False if the job must wait for programs. Else it has been answered. */
static bool finish(struct controller *controller, struct job *job)
{
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct load *load = &job->load;
	struct error *err = &load->error;
	int code = load->code;

	/* A `confirm` that is late must not get ahead of the timer. */
	commit_deadline(controller);
	if (!code && (code = load->store_code))
		error_set(err, code, "%s; nothing was changed", err->text);
	if (!code)
		code = commit_change(controller, &load->change,
				     job->client ? client_author(job->client) : "SIGHUP", &outcome,
				     err);
	if (code == -EINPROGRESS)
		return false;
	if (!code && load->change.is_own_file) {
		controller_trouble(controller, TROUBLE_FILE, NULL);
		controller_trouble(controller, TROUBLE_LOST, NULL);
	}
	if (job->client && code)
		client_fail(job->client, err);
	else if (job->client)
		answer(controller, job->client, &load->change, &outcome);
	if (code && load->change.kind == CHANGE_RELOAD) {
		error_wrap(err, code, "%s was refused, and the old policy stays",
			   job->client ? "the reload" : "SIGHUP");
		controller_trouble(controller, TROUBLE_FILE, NULL);
		controller_trouble(controller, TROUBLE_FILE, err->text);
	} else if (!job->client && !outcome.changes.count) {
		log_line("reload by SIGHUP: no change");
	}
	return true;
}

static void finish_ready(struct controller *controller)
{
	struct job *job;

	while ((job = TAILQ_FIRST(&controller->ready)) && finish(controller, job)) {
		TAILQ_REMOVE(&controller->ready, job, siblings);
		load_free(&job->load);
		free(job);
	}
}

static void make_ready(struct controller *controller, struct job *job)
{
	/* A `confirm` must not miss its deadline behind a change that waits for programs. */
	if (job->load.change.kind == CHANGE_CONFIRM)
		TAILQ_INSERT_HEAD(&controller->ready, job, siblings);
	else
		TAILQ_INSERT_TAIL(&controller->ready, job, siblings);
	if (job == TAILQ_FIRST(&controller->ready))
		finish_ready(controller);
}

/* Those that wait their turn hear it too, and so know that the controller is alive. */
static void on_progress(void *context, uint64_t entries, double fraction)
{
	struct controller *controller = context;
	struct job *job;

	TAILQ_FOREACH(job, &controller->jobs, siblings)
		if (job->client)
			client_progress(job->client, entries, fraction);
}

static void finish_first(struct controller *controller)
{
	struct job *job = TAILQ_FIRST(&controller->jobs);

	TAILQ_REMOVE(&controller->jobs, job, siblings);
	make_ready(controller, job);
}

static void on_loaded(void *context)
{
	struct controller *controller = context;

	controller->loader = NULL;
	finish_first(controller);
	controller_tidy(controller);
	start_next(controller);
}

static void start_next(struct controller *controller)
{
	while (!controller->loader && TAILQ_EMPTY(&controller->ready) &&
	       !TAILQ_EMPTY(&controller->jobs)) {
		struct load *load = &TAILQ_FIRST(&controller->jobs)->load;

		load_prepare(load, controller->folder, &controller->history);
		controller->loader =
			loader_start(controller->base, load, on_progress, on_loaded, controller);
		if (!controller->loader)
			finish_first(controller);
	}
}

void queue_resume(struct controller *controller)
{
	finish_ready(controller);
	start_next(controller);
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return a && b && !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* A SIGHUP adds nothing to one that is last in line and has not begun. */
static int check_room(const struct controller *controller, const struct client *client,
		      struct error *err)
{
	const struct job *job, *last = NULL;
	size_t count = 0;

	TAILQ_FOREACH(job, &controller->jobs, siblings) {
		last = job;
		count++;
	}
	if (!client)
		return count > 1 && !last->client ? -EALREADY : 0;
	if (count >= MAX_WAITING_JOBS)
		return error_set(err, -EBUSY,
				 "too many policies are waiting to be read; try again");
	return 0;
}

void queue_submit(struct controller *controller, struct change *change, struct client *client)
{
	struct job *job;
	struct error err;

	if (change->kind == CHANGE_RELOAD) {
		change->path = controller->path;
		change->is_own_file = true;
	}
	if (change->path ? check_room(controller, client, &err)
			 : change->kind == CHANGE_RELOAD &&
				   error_set(&err, -EINVAL,
					     "a trial has no policy file to read again")) {
		if (client)
			client_fail(client, &err);
		change_free(change);
		return;
	}
	if (change->kind == CHANGE_APPLY && is_same_file(change->path, controller->path)) {
		change->path = controller->path;
		change->is_own_file = true;
	}
	job = memory_copy(&(struct job){.load.change = *change, .client = client}, 1, sizeof(*job));
	*change = (struct change){0};
	if (!job->load.change.path) {
		make_ready(controller, job);
		return;
	}
	TAILQ_INSERT_TAIL(&controller->jobs, job, siblings);
	start_next(controller);
}

void queue_close(struct controller *controller)
{
	struct error err;

	error_set(&err, -ECANCELED, "the controller is ending; nothing was changed");
	TAILQ_CONCAT(&controller->jobs, &controller->ready, siblings);
	for (struct job *job = TAILQ_FIRST(&controller->jobs), *next; job; job = next) {
		next = TAILQ_NEXT(job, siblings);
		if (job->client)
			client_fail(job->client, &err);
		if (controller->loader) {
			loader_abandon(TAKE(controller->loader));
		} else {
			load_free(&job->load);
			free(job);
		}
	}
	TAILQ_INIT(&controller->jobs);
}
