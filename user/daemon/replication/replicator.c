#include "daemon/replication/replicator.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "base/clock.h"
#include "base/timer.h"
#include "daemon/control/report.h"
#include "daemon/replication/earned_queue.h"
#include "daemon/replication/fleet_request.h"

#define POLL_MS		   250
#define GIVE_UP_MS	   (REDIS_TIMEOUT_MS + 150) /* a connection that is replaced never answers */
#define GATHER_MS	   20 /* for more earned bans, so that they share a write */
#define MAX_PENDING	   256
#define MAX_ATTEMPTS	   100
#define MAX_FAILURES_SHOWN 16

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

	TAILQ_HEAD(, fleet_request) pending; /* commands with --fleet */
	struct fleet_request *writer;	     /* whose records are on their way, or NULL */
	log_record_list writing;
	earned_ban_list earned; /* that the fleet has yet to hear of */
	struct error failure;	/* of the last request, or "" */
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
	return replicator->has_time && replica_count(replicator->committer->history.replica)
		       ? redis_now_ms(replicator)
		       : 0;
}

static json_t *report_replica(const struct replicator *replicator)
{
	const struct replica *replica = replicator->committer->history.replica;
	uint64_t deadline_ms = replica_deadline(replica), now_ms = redis_now_ms(replicator);
	uint64_t left_ms = deadline_ms > now_ms ? deadline_ms - now_ms : 0;
	json_int_t count = (json_int_t)replica->settled->count;

	for (size_t i = 0; i < replica->entries.count; i++)
		count += replica->entries.items[i].item.ends_ms > now_ms &&
			 !prefix_records_find(replica->settled,
					      replica->entries.items[i].item.log_key);
	return json_pack("{sI so?}", "changes", count, "confirm_in",
			 deadline_ms
				 ? json_integer((json_int_t)seconds_until(left_ms * NS_PER_MS, 0))
				 : NULL);
}

static struct fleet_request *take_first(struct replicator *replicator)
{
	struct fleet_request *first = TAILQ_FIRST(&replicator->pending);

	TAILQ_REMOVE(&replicator->pending, first, siblings);
	return first;
}

static void answer_first(struct replicator *replicator)
{
	fleet_request_answer(take_first(replicator), replicator->committer,
			     report_replica(replicator));
}

static void fail_pending(struct replicator *replicator, const char *cause)
{
	while (!TAILQ_EMPTY(&replicator->pending))
		fleet_request_fail(take_first(replicator), cause, TAKE(replicator->writer));
	replicator->awaited = NULL;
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

static void gather_missing(const struct replica *replica, uint64_t now_ms, log_record_list *items)
{
	for (size_t i = 0; i < replica->entries.count && items->count < CHANGE_LOG_MAX_BATCH; i++) {
		const struct log_record *item = &replica->entries.items[i].item;

		if (replica->entries.items[i].missing && item->ends_ms > now_ms)
			log_records_add_copy(items, item);
	}
	if (!items->count)
		prefix_records_gather_missing(replica->settled, now_ms, items);
}

static void wait_for_programs(struct replicator *replicator)
{
	replicator->needs_programs = true;
	wake_in(replicator, POLL_MS);
}

static void add_pending(struct replicator *replicator, struct change *change, struct client *client)
{
	struct fleet_request *pending = memory_copy(
		&(struct fleet_request){.change = *change, .client = client}, 1, sizeof(*pending));

	*change = (struct change){0};
	TAILQ_INSERT_TAIL(&replicator->pending, pending, siblings);
}

/* They wait here until Redis has just answered, so they outlast an outage. */
static void queue_earned_bans(struct replicator *replicator)
{
	struct change change;

	if (TAILQ_EMPTY(&replicator->pending) &&
	    earned_queue_take(&replicator->earned, boot_ns(), &change))
		add_pending(replicator, &change, NULL);
}

static void start_write(struct replicator *replicator)
{
	const struct replica *replica = replicator->committer->history.replica;
	struct error err;
	int code;

	queue_earned_bans(replicator);
	while ((replicator->writer = TAILQ_FIRST(&replicator->pending))) {
		code = fleet_request_propose(replicator->writer, replicator->committer,
					     &replicator->writing, &err);
		if (!code && replicator->writing.count)
			break;
		log_records_free(&replicator->writing);
		if (code == -EINPROGRESS) {
			replicator->writer = NULL;
			wait_for_programs(replicator);
			return;
		}
		if (code)
			fleet_request_refuse(take_first(replicator), &err);
		else
			answer_first(replicator);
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

static void on_written(struct replicator *replicator, enum change_log_verdict verdict)
{
	CLEANUP(log_records_free) log_record_list items = replicator->writing;
	struct fleet_request *pending = TAKE(replicator->writer);
	struct error err;

	replicator->writing = (log_record_list){0};
	if (verdict == CHANGE_LOG_FULL)
		error_set(&err, -E2BIG, "a fleet holds at most %d bans, allows and other changes",
			  CHANGE_LOG_MAX_KEYS);
	else
		error_set(&err, -EBUSY, "Redis is too slow, or other hosts keep getting ahead");
	if (pending && verdict == CHANGE_LOG_DONE) {
		if (fleet_request_take(pending, &replicator->receiver, &items))
			answer_first(replicator);
	} else if (pending && (verdict == CHANGE_LOG_FULL || ++pending->attempts == MAX_ATTEMPTS)) {
		fleet_request_fail(take_first(replicator), err.text, false);
	} else if (!pending && verdict == CHANGE_LOG_FULL) {
		error_set(&replicator->failure, -E2BIG, "cannot put back what Redis has lost: %s",
			  err.text);
		wake_in(replicator, POLL_MS);
		return;
	}
	start_read(replicator);
}

static void read_on(struct replicator *replicator, int code, const struct error *err)
{
	if (code)
		fail(replicator, err->text);
	else
		start_read(replicator);
}

static void on_read(struct replicator *replicator, const struct change_log_reply *reply)
{
	const struct history *history = &replicator->committer->history;
	struct change_log_cursor was = history->replica->cursor;
	struct receiver *receiver = &replicator->receiver;
	struct error err;

	replicator->needs_programs = false;
	if (replica_is_outdated(history->replica, reply->now_ms))
		read_on(replicator, receive_start_over(receiver, &err), &err);
	else if (reply->verdict == CHANGE_LOG_GAP && reply->cursor.position > was.resync_position)
		read_on(replicator, receive_gap(receiver, reply->cursor, &err), &err);
	else if (reply->verdict > CHANGE_LOG_MORE)
		fail(replicator, "its reply makes no sense");
	else if (!receive_reply(receiver, reply))
		wait_for_programs(replicator);
	else if (reply->verdict == CHANGE_LOG_DONE && history->replica->cursor.resync_position)
		read_on(replicator, receive_finish_resync(receiver, &err), &err);
	else if (reply->verdict == CHANGE_LOG_DONE)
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
	free(replicator->earned.items);
	free(replicator);
}

void replicator_submit(struct replicator *replicator, struct change *change, struct client *client)
{
	struct fleet_request *pending;
	struct error err;
	size_t count = 0;

	TAILQ_FOREACH(pending, &replicator->pending, siblings)
		count++;
	if (count >= MAX_PENDING) {
		error_set(&err, -EBUSY, "too many fleet changes are waiting; try again");
		client_fail(client, &err);
		return;
	}
	add_pending(replicator, change, client);
	if (!replicator->awaited)
		start_read(replicator);
}

void replicator_share_ban(void *context, const struct prefix *prefix, const char *name,
			  uint64_t until_ns)
{
	struct replicator *replicator = context;
	const struct rule *rule =
		policy_find_rule(&state_in_force(replicator->committer)->snapshot->policy, name);

	if (!rule || rule->scope != SCOPE_FLEET || rule->action == ACTION_COUNT)
		return;
	earned_queue_add(&replicator->earned, prefix, name, until_ns);
	if (!replicator->awaited && !*replicator->failure.text &&
	    replicator->due_ns > boot_ns() + GATHER_MS * NS_PER_MS)
		wake_in(replicator, GATHER_MS);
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
