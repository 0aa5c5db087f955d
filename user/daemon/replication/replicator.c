/*
 * It reads four times a second. Once it has caught up it writes: the replicated changes of a
 * command that waits, or else those that Redis has lost.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "daemon/control/report.h"
#include "daemon/controller.h"
#include "state/replica/propose.h"

#define POLL_MS		   250
#define GIVE_UP_MS	   (REDIS_TIMEOUT_MS + 150) /* a connection that is replaced never answers */
#define MAX_PENDING	   256
#define MAX_ATTEMPTS	   100
#define MAX_FAILURES_SHOWN 16

struct pending_request {
	TAILQ_ENTRY(pending_request) siblings;
	struct change change;
	struct client *client;
	unsigned int attempts;
};

static redis_callback on_reply;

static void wake_in(struct controller *controller, unsigned int wait_ms)
{
	controller->replicator.due_ns = boot_ns() + wait_ms * NS_PER_MS;
	event_base_update_cache_time(controller->base);
	event_add(controller->replicator.timer,
		  &(struct timeval){wait_ms / 1000, (suseconds_t)(wait_ms % 1000) * 1000});
}

static struct request_id *await(struct controller *controller)
{
	struct replicator *replicator = &controller->replicator;

	replicator->awaited = &replicator->request_ids[replicator->requests++ %
						       ARRAY_SIZE(replicator->request_ids)];
	replicator->awaited->controller = controller;
	wake_in(controller, GIVE_UP_MS);
	return replicator->awaited;
}

static uint64_t redis_now_ms(const struct controller *controller)
{
	return history_redis_ms(&controller->history, boot_ns());
}

/* With nothing standing, the time may as well go back to Redis's clock. */
static uint64_t known_ms(const struct controller *controller)
{
	return controller->replicator.has_time && controller->history.replica->entries.count
		       ? redis_now_ms(controller)
		       : 0;
}

static void pending_end(struct replicator *replicator, struct pending_request *pending,
			const struct error *err)
{
	if (err)
		client_fail(pending->client, err);
	TAILQ_REMOVE(&replicator->requests_pending, pending, siblings);
	change_free(&pending->change);
	free(pending);
}

static void fail_pending(struct replicator *replicator, const char *cause)
{
	struct error err;

	for (struct pending_request *pending = TAILQ_FIRST(&replicator->requests_pending), *next;
	     pending; pending = next) {
		next = TAILQ_NEXT(pending, siblings);
		error_set(&err, -EIO, "%s; %s", cause,
			  pending == replicator->writer
				  ? "Redis may have stored the change, and then every host gets it"
				  : "nothing was changed");
		pending_end(replicator, pending, &err);
	}
	replicator->awaited = NULL;
	replicator->writer = NULL;
	log_records_free(&replicator->writing);
}

static void fail(struct controller *controller, const char *cause)
{
	struct replicator *replicator = &controller->replicator;

	error_set(&replicator->failure, -EIO, "cannot exchange fleet changes with Redis: %s",
		  cause);
	fail_pending(replicator, replicator->failure.text);
	wake_in(controller, POLL_MS);
}

static void start_read(struct controller *controller)
{
	struct redis *redis = fleet_redis(controller->fleet);

	if (!controller->history.replica) {
		fail_pending(&controller->replicator, "--fleet needs `redis` in the policy");
		event_del(controller->replicator.timer);
		return;
	}
	receive_due(controller);
	if (redis)
		change_log_read(redis, controller->history.replica->cursor, known_ms(controller),
				on_reply, await(controller));
	else
		fail(controller, "its settings cannot be used; see `weir status`");
}

static char *describe_author(const struct controller *controller, const struct client *client)
{
	CLEANUP(strings_free) string_list degraded = {0};
	json_auto_t *fleet = fleet_report(controller->fleet, &degraded);

	return memory_format("%s on %s", client_author(client),
			     json_string_value(json_object_get(fleet, "name")));
}

static int make_records(struct controller *controller, const struct pending_request *pending,
			log_record_list *items, struct error *err)
{
	AUTO_FREE char *author = describe_author(controller, pending->client);
	CLEANUP(state_release) struct state after = {0};
	int code = commit_rehearse(controller, &pending->change, &after, err);

	if (code)
		return code;
	return propose(&(struct proposal){&controller->history, &pending->change, &after, author,
					  redis_now_ms(controller)},
		       items, err);
}

static void gather_missing(const struct replica *replica, uint64_t now_ms, log_record_list *items)
{
	for (size_t i = 0; i < replica->entries.count && items->count < CHANGE_LOG_MAX_BATCH; i++) {
		const struct log_record *item = &replica->entries.items[i].item;

		if (replica->entries.items[i].missing && item->ends_ms > now_ms)
			log_records_add(items, item->log_key, item->text, item->ends_ms);
	}
}

static void start_write(struct controller *controller)
{
	struct replicator *replicator = &controller->replicator;
	struct error err;

	while ((replicator->writer = TAILQ_FIRST(&replicator->requests_pending)) &&
	       make_records(controller, replicator->writer, &replicator->writing, &err)) {
		pending_end(replicator, replicator->writer, &err);
		log_records_free(&replicator->writing);
	}
	if (!replicator->writer)
		gather_missing(controller->history.replica, redis_now_ms(controller),
			       &replicator->writing);
	if (replicator->writing.count) {
		change_log_write(fleet_redis(controller->fleet),
				 controller->history.replica->cursor, redis_now_ms(controller),
				 &replicator->writing, on_reply, await(controller));
		return;
	}
	*replicator->failure.text = '\0';
	wake_in(controller, POLL_MS);
}

static json_t *report_replica(const struct controller *controller)
{
	const struct replica *replica = controller->history.replica;
	uint64_t deadline_ms = replica_deadline(replica), now_ms = redis_now_ms(controller);
	uint64_t left_ms = deadline_ms > now_ms ? deadline_ms - now_ms : 0;
	json_int_t count = 0;

	for (size_t i = 0; i < replica->entries.count; i++)
		count += replica->entries.items[i].item.ends_ms > now_ms;
	return json_pack("{sI so?}", "changes", count, "confirm_in",
			 deadline_ms
				 ? json_integer((json_int_t)seconds_until(left_ms * NS_PER_MS, 0))
				 : NULL);
}

static void answer(struct controller *controller, struct pending_request *pending,
		   const log_record_list *items)
{
	const struct state *now = &controller->history.states[STATE_NOW];
	CLEANUP(strings_free) string_list lines = {0}, log_keys = {0};
	CLEANUP(state_release) struct state before = {0};

	state_assign(&before, now);
	receive_own(controller, items);
	lines = state_diff(&before, now, boot_ns());
	for (size_t i = 0; i < items->count; i++) {
		const char *log_key = items->items[i].log_key;
		const struct replica_entry *entry =
			replica_find(controller->history.replica, log_key);

		lines_add(&log_keys, "%s", log_key);
		if (entry && entry->failure)
			lines_add(&lines, "%s is not in force on this host: %s", log_key,
				  entry->failure);
	}
	client_answer(pending->client,
		      json_pack("{so so so so}", "changes", report_lines(&lines), "confirm_in",
				report_deadline(&controller->history), "sent",
				report_lines(&log_keys), "standing", report_replica(controller)));
	pending_end(&controller->replicator, pending, NULL);
}

static void on_written(struct controller *controller, enum change_log_verdict verdict)
{
	struct replicator *replicator = &controller->replicator;
	CLEANUP(log_records_free) log_record_list items = replicator->writing;
	struct pending_request *pending = TAKE(replicator->writer);
	struct error err;

	replicator->writing = (log_record_list){0};
	if (verdict == CHANGE_LOG_FULL)
		error_set(&err, -E2BIG, "a fleet holds at most %d changes, removals included",
			  CHANGE_LOG_MAX_KEYS);
	else
		error_set(&err, -EBUSY, "Redis is too slow, or other hosts keep getting ahead");
	if (pending && verdict == CHANGE_LOG_DONE) {
		answer(controller, pending, &items);
	} else if (pending && (verdict == CHANGE_LOG_FULL || ++pending->attempts == MAX_ATTEMPTS)) {
		error_set(&err, -EBUSY, "%s; nothing was changed", err.text);
		pending_end(replicator, pending, &err);
	} else if (!pending && verdict == CHANGE_LOG_FULL) {
		error_set(&replicator->failure, -E2BIG, "cannot put back what Redis has lost: %s",
			  err.text);
		wake_in(controller, POLL_MS);
		return;
	}
	start_read(controller);
}

static void on_read(struct controller *controller, const struct change_log_reply *reply)
{
	struct change_log_cursor was = controller->history.replica->cursor;
	struct error err;

	if (replica_is_outdated(controller->history.replica, reply->now_ms)) {
		if (receive_start_over(controller, &err))
			fail(controller, err.text);
		else
			start_read(controller);
		return;
	}
	receive_reply(controller, reply);
	if (reply->verdict != CHANGE_LOG_MORE)
		start_write(controller);
	else if (reply->cursor.epoch != was.epoch || reply->cursor.position > was.position)
		start_read(controller);
	else
		fail(controller, "its list of changes has no end");
}

static void on_reply(void *context, const redisReply *raw, const char *failure)
{
	struct controller *controller = ((struct request_id *)context)->controller;
	struct replicator *replicator = &controller->replicator;
	struct change_log_reply reply = {0};
	struct error err;

	if (context != replicator->awaited)
		return;
	replicator->awaited = NULL;
	if (!controller->history.replica) {
		start_read(controller);
	} else if (!raw || change_log_parse(raw, &reply, &err)) {
		fail(controller, raw ? err.text : failure);
	} else {
		controller->history.redis_offset_ms = reply.now_ms - boot_ns() / NS_PER_MS;
		replicator->has_time = true;
		if (replicator->writing.count)
			on_written(controller, reply.verdict);
		else
			on_read(controller, &reply);
	}
	log_records_free(&reply.items);
}

static void on_timer(evutil_socket_t fd, short what, void *data)
{
	struct controller *controller = data;

	(void)fd, (void)what;
	if (!controller->replicator.awaited)
		start_read(controller);
	else if (boot_ns() > controller->replicator.due_ns + POLL_MS * NS_PER_MS)
		wake_in(controller, GIVE_UP_MS); /* the stall was our own */
	else
		fail(controller, "it does not answer");
}

void replicator_open(struct controller *controller)
{
	struct replicator *replicator = &controller->replicator;

	TAILQ_INIT(&replicator->requests_pending);
	replicator->refused = json_object();
	replicator->timer = evtimer_new(controller->base, on_timer, controller);
}

void replicator_follow(struct controller *controller)
{
	if (!evtimer_pending(controller->replicator.timer, NULL) && controller->history.replica)
		wake_in(controller, 0);
}

void replicator_close(struct controller *controller)
{
	struct replicator *replicator = &controller->replicator;

	fail_pending(replicator, "the controller is ending");
	event_free(replicator->timer);
	json_decref(replicator->refused);
	state_release(&replicator->tried);
}

void replicator_submit(struct controller *controller, struct change *change, struct client *client)
{
	struct replicator *replicator = &controller->replicator;
	struct pending_request *pending;
	struct error err;
	size_t count = 0;

	TAILQ_FOREACH(pending, &replicator->requests_pending, siblings)
		count++;
	if (count >= MAX_PENDING) {
		error_set(&err, -EBUSY, "too many fleet changes are waiting; try again");
		client_fail(client, &err);
		return;
	}
	pending = memory_copy(&(struct pending_request){.change = *change, .client = client}, 1,
			      sizeof(*pending));
	*change = (struct change){0};
	TAILQ_INSERT_TAIL(&replicator->requests_pending, pending, siblings);
	if (!replicator->awaited)
		start_read(controller);
}

void replicator_report(const struct controller *controller, json_t *fleet, string_list *degraded)
{
	const struct replica *replica = controller->history.replica;
	const struct replicator *replicator = &controller->replicator;
	const struct redis *redis = fleet_redis(controller->fleet);
	const char *log_key;
	size_t failures = 0;
	json_t *reason;

	if (!replica)
		return;
	json_object_set_new(fleet, "standing", report_replica(controller));
	/* That Redis is down has been said already. */
	if (*replicator->failure.text && redis && redis_health(redis).up)
		lines_add(degraded, "%s", replicator->failure.text);
	json_object_foreach(replicator->refused, log_key, reason)
		lines_add(degraded, "%s", json_string_value(reason));
	for (size_t i = 0; i < replica->entries.count; i++) {
		const struct replica_entry *entry = &replica->entries.items[i];

		if (entry->failure && failures++ < MAX_FAILURES_SHOWN)
			lines_add(degraded, "the fleet's change of %s is not in force here: %s",
				  entry->item.log_key, entry->failure);
	}
	if (failures > MAX_FAILURES_SHOWN)
		lines_add(degraded, "nor are %zu more", failures - MAX_FAILURES_SHOWN);
}
