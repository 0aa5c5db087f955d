#include "daemon/replication/replicator.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/timer.h"
#include "daemon/control/report.h"
#include "daemon/replication/receive.h"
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

/* Names a request, so that the answer to one that was given up can be told apart. */
struct request_id {
	struct replicator *replicator;
};

struct replicator {
	struct committer *committer;
	struct receiver receiver;
	struct event *timer;
	uint64_t due_ns;
	struct request_id request_ids[8];
	size_t requests;
	struct request_id *awaited; /* or NULL */
	bool has_time;		    /* from Redis itself, and not only from the stored state */
	bool needs_programs;

	TAILQ_HEAD(, pending_request) pending; /* commands with --fleet */
	struct pending_request *writer;	       /* whose records are on their way, or NULL */
	log_record_list writing;
	struct error failure; /* of the last request, or "" */
};

static redis_callback on_reply;

static void wake_in(struct replicator *replicator, unsigned int wait_ms)
{
	replicator->due_ns = boot_ns() + wait_ms * NS_PER_MS;
	timer_start(replicator->timer, wait_ms);
}

static struct request_id *await(struct replicator *replicator)
{
	replicator->awaited = &replicator->request_ids[replicator->requests++ %
						       ARRAY_SIZE(replicator->request_ids)];
	replicator->awaited->replicator = replicator;
	wake_in(replicator, GIVE_UP_MS);
	return replicator->awaited;
}

static uint64_t redis_now_ms(const struct replicator *replicator)
{
	return history_redis_ms(&replicator->committer->history, boot_ns());
}

/* With nothing standing, the time may as well go back to Redis's clock. */
static uint64_t known_ms(const struct replicator *replicator)
{
	return replicator->has_time && replicator->committer->history.replica->entries.count
		       ? redis_now_ms(replicator)
		       : 0;
}

static void pending_end(struct replicator *replicator, struct pending_request *pending,
			const struct error *err)
{
	if (err)
		client_fail(pending->client, err);
	TAILQ_REMOVE(&replicator->pending, pending, siblings);
	change_free(&pending->change);
	free(pending);
}

static void fail_pending(struct replicator *replicator, const char *cause)
{
	struct error err;

	for (struct pending_request *pending = TAILQ_FIRST(&replicator->pending), *next; pending;
	     pending = next) {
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

static void fail(struct replicator *replicator, const char *cause)
{
	error_set(&replicator->failure, -EIO, "cannot exchange fleet changes with Redis: %s",
		  cause);
	fail_pending(replicator, replicator->failure.text);
	wake_in(replicator, POLL_MS);
}

static void start_read(struct replicator *replicator)
{
	struct redis *redis = fleet_redis(replicator->committer->fleet);

	if (!replicator->committer->history.replica) {
		fail_pending(replicator, "--fleet needs `redis` in the policy");
		event_del(replicator->timer);
		return;
	}
	receive_due(&replicator->receiver);
	if (redis)
		change_log_read(redis, replicator->committer->history.replica->cursor,
				known_ms(replicator), on_reply, await(replicator));
	else
		fail(replicator, "its settings cannot be used; see `weir status`");
}

static char *describe_author(const struct replicator *replicator, const struct client *client)
{
	CLEANUP(strings_free) string_list degraded = {0};
	json_auto_t *fleet = fleet_report(replicator->committer->fleet, &degraded);

	return memory_format("%s on %s", client_author(client),
			     json_string_value(json_object_get(fleet, "name")));
}

static int make_records(struct replicator *replicator, const struct pending_request *pending,
			log_record_list *items, struct error *err)
{
	AUTO_FREE char *author = describe_author(replicator, pending->client);
	CLEANUP(state_release) struct state after = {0};
	int code = commit_rehearse(replicator->committer, &pending->change, &after, err);

	if (code)
		return code;
	return propose(&(struct proposal){&replicator->committer->history, &pending->change, &after,
					  author, redis_now_ms(replicator)},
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

static void wait_for_programs(struct replicator *replicator)
{
	replicator->needs_programs = true;
	wake_in(replicator, POLL_MS);
}

static void start_write(struct replicator *replicator)
{
	const struct replica *replica = replicator->committer->history.replica;
	struct error err;
	int code;

	while ((replicator->writer = TAILQ_FIRST(&replicator->pending)) &&
	       (code = make_records(replicator, replicator->writer, &replicator->writing, &err))) {
		log_records_free(&replicator->writing);
		if (code == -EINPROGRESS) {
			replicator->writer = NULL;
			wait_for_programs(replicator);
			return;
		}
		pending_end(replicator, replicator->writer, &err);
	}
	if (!replicator->writer)
		gather_missing(replica, redis_now_ms(replicator), &replicator->writing);
	if (replicator->writing.count) {
		change_log_write(fleet_redis(replicator->committer->fleet), replica->cursor,
				 redis_now_ms(replicator), &replicator->writing, on_reply,
				 await(replicator));
		return;
	}
	*replicator->failure.text = '\0';
	wake_in(replicator, POLL_MS);
}

static json_t *report_replica(const struct replicator *replicator)
{
	const struct replica *replica = replicator->committer->history.replica;
	uint64_t deadline_ms = replica_deadline(replica), now_ms = redis_now_ms(replicator);
	uint64_t left_ms = deadline_ms > now_ms ? deadline_ms - now_ms : 0;
	json_int_t count = 0;

	for (size_t i = 0; i < replica->entries.count; i++)
		count += replica->entries.items[i].item.ends_ms > now_ms;
	return json_pack("{sI so?}", "changes", count, "confirm_in",
			 deadline_ms
				 ? json_integer((json_int_t)seconds_until(left_ms * NS_PER_MS, 0))
				 : NULL);
}

static void answer(struct replicator *replicator, struct pending_request *pending,
		   const log_record_list *items)
{
	const struct state *now = &replicator->committer->history.states[STATE_NOW];
	CLEANUP(strings_free) string_list lines = {0}, log_keys = {0};
	CLEANUP(state_release) struct state before = {0};
	json_t *result;

	state_assign(&before, now);
	receive_own(&replicator->receiver, items);
	lines = state_diff(&before, now, boot_ns());
	for (size_t i = 0; i < items->count; i++) {
		const char *log_key = items->items[i].log_key;
		const struct replica_entry *entry =
			replica_find(replicator->committer->history.replica, log_key);

		lines_add(&log_keys, "%s", log_key);
		if (entry && entry->failure)
			lines_add(&lines, "%s is not in force on this host: %s", log_key,
				  entry->failure);
	}
	result = report_outcome(&lines, &replicator->committer->history,
				replicator->committer->health);
	json_object_update_new(result, json_pack("{so so}", "sent", report_lines(&log_keys),
						 "standing", report_replica(replicator)));
	client_answer(pending->client, result);
	pending_end(replicator, pending, NULL);
}

static void on_written(struct replicator *replicator, enum change_log_verdict verdict)
{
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
		answer(replicator, pending, &items);
	} else if (pending && (verdict == CHANGE_LOG_FULL || ++pending->attempts == MAX_ATTEMPTS)) {
		error_set(&err, -EBUSY, "%s; nothing was changed", err.text);
		pending_end(replicator, pending, &err);
	} else if (!pending && verdict == CHANGE_LOG_FULL) {
		error_set(&replicator->failure, -E2BIG, "cannot put back what Redis has lost: %s",
			  err.text);
		wake_in(replicator, POLL_MS);
		return;
	}
	start_read(replicator);
}

static void on_read(struct replicator *replicator, const struct change_log_reply *reply)
{
	struct change_log_cursor was = replicator->committer->history.replica->cursor;
	struct error err;

	if (replica_is_outdated(replicator->committer->history.replica, reply->now_ms)) {
		if (receive_start_over(&replicator->receiver, &err))
			fail(replicator, err.text);
		else
			start_read(replicator);
		return;
	}
	replicator->needs_programs = false;
	if (!receive_reply(&replicator->receiver, reply))
		wait_for_programs(replicator);
	else if (reply->verdict != CHANGE_LOG_MORE)
		start_write(replicator);
	else if (reply->cursor.epoch != was.epoch || reply->cursor.position > was.position)
		start_read(replicator);
	else
		fail(replicator, "its list of changes has no end");
}

static void on_reply(void *context, const redisReply *raw, const char *failure)
{
	struct replicator *replicator = ((struct request_id *)context)->replicator;
	struct change_log_reply reply = {0};
	struct error err;

	if (context != replicator->awaited)
		return;
	replicator->awaited = NULL;
	if (!replicator->committer->history.replica) {
		start_read(replicator);
	} else if (!raw || change_log_parse(raw, &reply, &err)) {
		fail(replicator, raw ? err.text : failure);
	} else {
		replicator->committer->history.redis_offset_ms =
			reply.now_ms - boot_ns() / NS_PER_MS;
		replicator->has_time = true;
		if (replicator->writing.count)
			on_written(replicator, reply.verdict);
		else
			on_read(replicator, &reply);
	}
	log_records_free(&reply.items);
}

static void on_timer(evutil_socket_t fd, short what, void *data)
{
	struct replicator *replicator = data;

	(void)fd, (void)what;
	if (!replicator->awaited)
		start_read(replicator);
	else if (boot_ns() > replicator->due_ns + POLL_MS * NS_PER_MS)
		wake_in(replicator, GIVE_UP_MS); /* the stall was our own */
	else
		fail(replicator, "it does not answer");
}

struct replicator *replicator_open(struct event_base *base, struct committer *committer)
{
	struct replicator *replicator = memory_zeroed(1, sizeof(*replicator));

	replicator->committer = committer;
	replicator->receiver = (struct receiver){.committer = committer, .refused = json_object()};
	replicator->timer = evtimer_new(base, on_timer, replicator);
	TAILQ_INIT(&replicator->pending);
	return replicator;
}

void replicator_wake(struct replicator *replicator)
{
	bool is_resting = !evtimer_pending(replicator->timer, NULL);

	if (replicator->committer->history.replica &&
	    (is_resting || (replicator->needs_programs && !replicator->awaited)))
		wake_in(replicator, 0);
}

void replicator_stop(struct replicator *replicator)
{
	fail_pending(replicator, "the controller is ending");
	event_del(replicator->timer);
}

void replicator_free(struct replicator *replicator)
{
	event_free(replicator->timer);
	json_decref(replicator->receiver.refused);
	state_release(&replicator->receiver.tried);
	free(replicator);
}

void replicator_submit(struct replicator *replicator, struct change *change, struct client *client)
{
	struct pending_request *pending;
	struct error err;
	size_t count = 0;

	TAILQ_FOREACH(pending, &replicator->pending, siblings)
		count++;
	if (count >= MAX_PENDING) {
		error_set(&err, -EBUSY, "too many fleet changes are waiting; try again");
		client_fail(client, &err);
		return;
	}
	pending = memory_copy(&(struct pending_request){.change = *change, .client = client}, 1,
			      sizeof(*pending));
	*change = (struct change){0};
	TAILQ_INSERT_TAIL(&replicator->pending, pending, siblings);
	if (!replicator->awaited)
		start_read(replicator);
}

void replicator_report(const struct replicator *replicator, json_t *fleet, string_list *degraded)
{
	const struct replica *replica = replicator->committer->history.replica;
	const struct redis *redis = fleet_redis(replicator->committer->fleet);
	const char *log_key;
	size_t failures = 0;
	json_t *reason;

	if (!replica)
		return;
	json_object_set_new(fleet, "standing", report_replica(replicator));
	/* That Redis is down has been said already. */
	if (*replicator->failure.text && redis && redis_health(redis).up)
		lines_add(degraded, "%s", replicator->failure.text);
	json_object_foreach(replicator->receiver.refused, log_key, reason)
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
