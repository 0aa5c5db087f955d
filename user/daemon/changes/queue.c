#include "daemon/changes/queue.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "daemon/changes/loader.h"
#include "daemon/control/report.h"
#include "store/list_copies.h"

#define MAX_WAITING_LOADS 256
#define REVERT_RETRY_NS	  (5 * NS_PER_SECOND)

struct job {
	TAILQ_ENTRY(job) siblings;
	struct load load;
	struct client *client;
};

TAILQ_HEAD(job_list, job);

struct queue {
	struct event_base *base;
	struct committer *committer;
	const char *path;
	struct job_list loading; /* the loader has the first */
	struct job_list ready;
	struct loader *loader;
	struct event *turn;
	uint64_t revert_retry_ns;
	uint64_t expiry_retry_ns;
};

static void job_end(struct job_list *list, struct job *job)
{
	TAILQ_REMOVE(list, job, siblings);
	load_free(&job->load);
	free(job);
}

static void answer(const struct committer *committer, const struct job *job,
		   const struct outcome *outcome)
{
	json_t *result = report_outcome(&outcome->changes, &committer->history, committer->health);

	if (job->load.change.kind == CHANGE_APPLY)
		json_object_set_new(result, "undone", report_lines(&outcome->undone));
	if (job->load.change.dry_run)
		json_object_set_new(result, "dry_run", json_true());
	client_answer(job->client, result);
}

/* False if the job must wait for programs. Else it has been answered. */
static bool make_change(struct committer *committer, struct job *job)
{
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct load *load = &job->load;
	struct error *err = &load->error;
	int code = load->code;

	if (!code && (code = load->store_code))
		error_set(err, code, "%s; nothing was changed", err->text);
	if (!code && load->change.dry_run)
		code = commit_dry_run(committer, &load->change, &outcome, err);
	else if (!code)
		code = commit_change(committer, &load->change,
				     job->client ? client_author(job->client) : "SIGHUP", &outcome,
				     err);
	if (code == -EINPROGRESS)
		return false;
	if (!code && load->change.is_own_file && !load->change.dry_run) {
		health_set(committer->health, PROBLEM_FILE, NULL);
		health_set(committer->health, PROBLEM_LOST, NULL);
	}
	if (job->client && code)
		client_fail(job->client, err);
	else if (job->client)
		answer(committer, job, &outcome);
	if (code && load->change.kind == CHANGE_RELOAD) {
		error_wrap(err, code, "%s was refused, and the old policy stays",
			   job->client ? "the reload" : "SIGHUP");
		/* Each refusal is logged, even if it is like the last. */
		health_set(committer->health, PROBLEM_FILE, NULL);
		health_set(committer->health, PROBLEM_FILE, err->text);
	} else if (!job->client && !outcome.changes.count) {
		log_line("reload by SIGHUP: no change");
	}
	return true;
}

static uint64_t revert_due_ns(const struct queue *queue)
{
	const struct history *history = &queue->committer->history;

	if (!history_is_pending(history))
		return FOREVER_NS;
	return history->deadline_ns > queue->revert_retry_ns ? history->deadline_ns
							     : queue->revert_retry_ns;
}

/* Takes back the changes that were not confirmed in time. False if that must wait for programs. */
static bool revert_if_due(struct queue *queue)
{
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct change change = {.kind = CHANGE_REVERT};
	struct committer *committer = queue->committer;
	struct error err;
	int code = revert_due_ns(queue) > boot_ns()
			   ? 0
			   : commit_change(committer, &change, NULL, &outcome, &err);

	if (!history_is_pending(&committer->history)) {
		health_set(committer->health, PROBLEM_REVERT, NULL);
		queue->revert_retry_ns = 0;
	} else if (code && code != -EINPROGRESS) {
		error_wrap(&err, 0, "cannot take back the change that was not confirmed");
		health_set(committer->health, PROBLEM_REVERT, err.text);
		queue->revert_retry_ns = boot_ns() + REVERT_RETRY_NS;
	}
	return code != -EINPROGRESS;
}

static uint64_t expiry_due_ns(const struct queue *queue)
{
	uint64_t end_ns =
		timed_overrides_next_end(&state_in_force(queue->committer)->snapshot->timed);

	return MAX(end_ns, queue->expiry_retry_ns);
}

/* Ends the timed overrides whose time is up. False if that must wait for programs. */
static bool expire_if_due(struct queue *queue)
{
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct change change = {.kind = CHANGE_EXPIRE};
	struct error err;
	int code = expiry_due_ns(queue) > boot_ns() ? 0
						    : commit_change(queue->committer, &change,
								    EXPIRY_AUTHOR, &outcome, &err);

	if (code && code != -EINPROGRESS) {
		error_wrap(&err, 0, "cannot end a timed override");
		health_set(queue->committer->health, PROBLEM_EXPIRY, err.text);
		queue->expiry_retry_ns = boot_ns() + REVERT_RETRY_NS;
	} else if (!code && queue->expiry_retry_ns <= boot_ns()) {
		health_set(queue->committer->health, PROBLEM_EXPIRY, NULL);
	}
	return code != -EINPROGRESS;
}

void queue_wake(struct queue *queue)
{
	timer_start(queue->turn, 0);
}

static void make_ready(struct queue *queue, struct job *job)
{
	/* A `confirm` must not miss its deadline behind a change that waits for programs. */
	if (job->load.change.kind == CHANGE_CONFIRM)
		TAILQ_INSERT_HEAD(&queue->ready, job, siblings);
	else
		TAILQ_INSERT_TAIL(&queue->ready, job, siblings);
	queue_wake(queue);
}

/* Those that wait their turn hear it too, and so know that the controller is alive. */
static void on_progress(void *context, uint64_t entries, double fraction)
{
	struct queue *queue = context;
	struct job *job;

	TAILQ_FOREACH(job, &queue->loading, siblings)
		if (job->client)
			client_progress(job->client, entries, fraction);
}

static void on_loaded(void *context)
{
	struct queue *queue = context;
	struct job *job = TAILQ_FIRST(&queue->loading);

	queue->loader = NULL;
	lists_log_headers(&job->load.change.lists);
	TAILQ_REMOVE(&queue->loading, job, siblings);
	make_ready(queue, job);
}

static void start_loading(struct queue *queue)
{
	struct load *load = &TAILQ_FIRST(&queue->loading)->load;

	load_prepare(load, queue->committer->folder, &queue->committer->history);
	if (!(queue->loader = loader_start(queue->base, load, on_progress, on_loaded, queue)))
		on_loaded(queue);
}

/* The loader may be writing copies, and the disk may have a state with other lists than ours. */
bool queue_tidy(struct queue *queue)
{
	const struct committer *committer = queue->committer;

	if (queue->loader || !TAILQ_EMPTY(&queue->ready))
		return false;
	if (committer->folder && !committer->health->problems[PROBLEM_DISK])
		store_tidy(committer->folder, &committer->history);
	malloc_trim(0);
	return true;
}

/* A revert comes first, so that a `confirm` that is late cannot get ahead of it. */
static void on_turn(evutil_socket_t fd, short what, void *data)
{
	struct queue *queue = data;
	struct job *job = TAILQ_FIRST(&queue->ready);
	uint64_t due_ns, now_ns;

	(void)fd, (void)what;
	if (!revert_if_due(queue) || !expire_if_due(queue))
		return;
	if (job && make_change(queue->committer, job)) {
		bool had_lists = job->load.change.lists.count;

		job_end(&queue->ready, job);
		if (had_lists)
			queue_tidy(queue);
		queue_wake(queue);
		return;
	}
	if (!job && !queue->loader && !TAILQ_EMPTY(&queue->loading))
		start_loading(queue);
	due_ns = MIN(revert_due_ns(queue), expiry_due_ns(queue));
	if (due_ns != FOREVER_NS && !evtimer_pending(queue->turn, NULL))
		timer_start(queue->turn,
			    due_ns > (now_ns = boot_ns()) ? (due_ns - now_ns) / NS_PER_MS + 1 : 0);
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat first, second;

	return a && b && !stat(a, &first) && !stat(b, &second) && first.st_dev == second.st_dev &&
	       first.st_ino == second.st_ino;
}

/* A SIGHUP adds nothing to one that is last in line and has not begun. */
static int check_room(const struct queue *queue, const struct client *client, struct error *err)
{
	const struct job *job, *last = NULL;
	size_t count = 0;

	TAILQ_FOREACH(job, &queue->loading, siblings) {
		last = job;
		count++;
	}
	if (!client)
		return count > 1 && !last->client ? -EALREADY : 0;
	if (count >= MAX_WAITING_LOADS)
		return error_set(err, -EBUSY,
				 "too many policies are waiting to be read; try again");
	return 0;
}

void queue_submit(struct queue *queue, struct change *change, struct client *client)
{
	struct job *job;
	struct error err;
	int code = 0;

	if (change->kind == CHANGE_RELOAD || is_same_file(change->path, queue->path)) {
		change->path = queue->path;
		change->is_own_file = true;
	}
	if (change->path)
		code = check_room(queue, client, &err);
	else if (change->kind == CHANGE_RELOAD)
		code = error_set(&err, -EINVAL, "a trial has no policy file to read again");
	if (code) {
		if (client)
			client_fail(client, &err);
		change_free(change);
		return;
	}
	job = memory_copy(&(struct job){.load.change = *change, .client = client}, 1, sizeof(*job));
	*change = (struct change){0};
	if (!job->load.change.path) {
		make_ready(queue, job);
		return;
	}
	TAILQ_INSERT_TAIL(&queue->loading, job, siblings);
	queue_wake(queue);
}

struct queue *queue_open(struct event_base *base, struct committer *committer, const char *path)
{
	struct queue *queue = memory_zeroed(1, sizeof(*queue));

	*queue = (struct queue){.base = base,
				.committer = committer,
				.path = path,
				.turn = evtimer_new(base, on_turn, queue)};
	TAILQ_INIT(&queue->loading);
	TAILQ_INIT(&queue->ready);
	return queue;
}

void queue_close(struct queue *queue)
{
	struct error err;

	error_set(&err, -ECANCELED, "the controller is ending; nothing was changed");
	TAILQ_CONCAT(&queue->loading, &queue->ready, siblings);
	for (struct job *job = TAILQ_FIRST(&queue->loading), *next; job; job = next) {
		next = TAILQ_NEXT(job, siblings);
		if (job->client)
			client_fail(job->client, &err);
		if (queue->loader) {
			loader_abandon(TAKE(queue->loader));
		} else {
			load_free(&job->load);
			free(job);
		}
	}
	event_free(queue->turn);
	free(queue);
}
