/*
 * It reads four times a second. Once it has caught up it writes: the decrees of a command that
 * waits, or else those that Redis has lost.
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
#define MAX_ERRANDS	   256
#define MAX_ATTEMPTS	   100
#define MAX_FAILURES_SHOWN 16

struct errand {
	TAILQ_ENTRY(errand) siblings;
	struct change change;
	struct client *client;
	unsigned int attempts;
};

static redis_callback on_reply;

static void wake_in(struct controller *controller, unsigned int wait_ms)
{
	controller->courier.due_ns = boot_ns() + wait_ms * NS_PER_MS;
	event_base_update_cache_time(controller->base);
	event_add(controller->courier.timer,
		  &(struct timeval){wait_ms / 1000, (suseconds_t)(wait_ms % 1000) * 1000});
}

static struct ticket *await(struct controller *controller)
{
	struct courier *courier = &controller->courier;

	courier->awaited = &courier->tickets[courier->requests++ % ARRAY_SIZE(courier->tickets)];
	courier->awaited->controller = controller;
	wake_in(controller, GIVE_UP_MS);
	return courier->awaited;
}

static uint64_t redis_now_ms(const struct controller *controller)
{
	return history_redis_ms(&controller->history, boot_ns());
}

/* With nothing standing, the time may as well go back to Redis's clock. */
static uint64_t known_ms(const struct controller *controller)
{
	return controller->courier.has_time && controller->history.ledger->holdings.count
		       ? redis_now_ms(controller)
		       : 0;
}

static void errand_end(struct courier *courier, struct errand *errand, const struct error *err)
{
	if (err)
		client_fail(errand->client, err);
	TAILQ_REMOVE(&courier->errands, errand, siblings);
	change_free(&errand->change);
	free(errand);
}

static void fail_errands(struct courier *courier, const char *cause)
{
	struct error err;

	for (struct errand *errand = TAILQ_FIRST(&courier->errands), *next; errand; errand = next) {
		next = TAILQ_NEXT(errand, siblings);
		error_set(&err, -EIO, "%s; %s", cause,
			  errand == courier->writer
				  ? "Redis may have stored the change, and then every host gets it"
				  : "nothing was changed");
		errand_end(courier, errand, &err);
	}
	courier->awaited = NULL;
	courier->writer = NULL;
	standing_list_free(&courier->writing);
}

static void fail(struct controller *controller, const char *cause)
{
	struct courier *courier = &controller->courier;

	error_set(&courier->failure, -EIO, "cannot exchange fleet changes with Redis: %s", cause);
	fail_errands(courier, courier->failure.text);
	wake_in(controller, POLL_MS);
}

static void start_read(struct controller *controller)
{
	struct redis *redis = fleet_redis(controller->fleet);

	if (!controller->history.ledger) {
		fail_errands(&controller->courier, "--fleet needs `redis` in the policy");
		event_del(controller->courier.timer);
		return;
	}
	intake_due(controller);
	if (redis)
		standing_read(redis, controller->history.ledger->cursor, known_ms(controller),
			      on_reply, await(controller));
	else
		fail(controller, "its settings cannot be used; see `weir status`");
}

static char *describe_author(const struct controller *controller, const struct client *client)
{
	CLEANUP(strings_free) string_list troubles = {0};
	json_auto_t *fleet = fleet_report(controller->fleet, &troubles);

	return memory_format("%s on %s", client_author(client),
			     json_string_value(json_object_get(fleet, "name")));
}

static int draw_up(struct controller *controller, const struct errand *errand, standing_list *items,
		   struct error *err)
{
	AUTO_FREE char *author = describe_author(controller, errand->client);
	CLEANUP(state_release) struct state after = {0};
	int code = commit_rehearse(controller, &errand->change, &after, err);

	if (code)
		return code;
	return propose(&(struct proposal){&controller->history, &errand->change, &after, author,
					  redis_now_ms(controller)},
		       items, err);
}

static void gather_missing(const struct ledger *ledger, uint64_t now_ms, standing_list *items)
{
	for (size_t i = 0; i < ledger->holdings.count && items->count < STANDING_MAX_BATCH; i++) {
		const struct standing_item *item = &ledger->holdings.items[i].item;

		if (ledger->holdings.items[i].missing && item->ends_ms > now_ms)
			standing_add(items, item->subject, item->text, item->ends_ms);
	}
}

static void start_write(struct controller *controller)
{
	struct courier *courier = &controller->courier;
	struct error err;

	while ((courier->writer = TAILQ_FIRST(&courier->errands)) &&
	       draw_up(controller, courier->writer, &courier->writing, &err)) {
		errand_end(courier, courier->writer, &err);
		standing_list_free(&courier->writing);
	}
	if (!courier->writer)
		gather_missing(controller->history.ledger, redis_now_ms(controller),
			       &courier->writing);
	if (courier->writing.count) {
		standing_write(fleet_redis(controller->fleet), controller->history.ledger->cursor,
			       redis_now_ms(controller), &courier->writing, on_reply,
			       await(controller));
		return;
	}
	*courier->failure.text = '\0';
	wake_in(controller, POLL_MS);
}

static json_t *report_standing(const struct controller *controller)
{
	const struct ledger *ledger = controller->history.ledger;
	uint64_t deadline_ms = ledger_deadline(ledger), now_ms = redis_now_ms(controller);
	uint64_t left_ms = deadline_ms > now_ms ? deadline_ms - now_ms : 0;
	json_int_t count = 0;

	for (size_t i = 0; i < ledger->holdings.count; i++)
		count += ledger->holdings.items[i].item.ends_ms > now_ms;
	return json_pack("{sI so?}", "changes", count, "confirm_in",
			 deadline_ms
				 ? json_integer((json_int_t)seconds_until(left_ms * NS_PER_MS, 0))
				 : NULL);
}

static void answer(struct controller *controller, struct errand *errand, const standing_list *items)
{
	const struct state *now = &controller->history.states[STATE_NOW];
	CLEANUP(strings_free) string_list lines = {0}, subjects = {0};
	CLEANUP(state_release) struct state before = {0};

	state_assign(&before, now);
	intake_own(controller, items);
	lines = state_diff(&before, now, boot_ns());
	for (size_t i = 0; i < items->count; i++) {
		const char *subject = items->items[i].subject;
		const struct holding *holding = ledger_find(controller->history.ledger, subject);

		lines_add(&subjects, "%s", subject);
		if (holding && holding->failure)
			lines_add(&lines, "%s is not in force on this host: %s", subject,
				  holding->failure);
	}
	client_answer(errand->client,
		      json_pack("{so so so so}", "changes", report_lines(&lines), "confirm_in",
				report_deadline(&controller->history), "sent",
				report_lines(&subjects), "standing", report_standing(controller)));
	errand_end(&controller->courier, errand, NULL);
}

static void on_written(struct controller *controller, enum standing_verdict verdict)
{
	struct courier *courier = &controller->courier;
	CLEANUP(standing_list_free) standing_list items = courier->writing;
	struct errand *errand = TAKE(courier->writer);
	struct error err;

	courier->writing = (standing_list){0};
	if (verdict == STANDING_FULL)
		error_set(&err, -E2BIG, "a fleet holds at most %d changes, removals included",
			  STANDING_MAX_SUBJECTS);
	else
		error_set(&err, -EBUSY, "Redis is too slow, or other hosts keep getting ahead");
	if (errand && verdict == STANDING_DONE) {
		answer(controller, errand, &items);
	} else if (errand && (verdict == STANDING_FULL || ++errand->attempts == MAX_ATTEMPTS)) {
		error_set(&err, -EBUSY, "%s; nothing was changed", err.text);
		errand_end(courier, errand, &err);
	} else if (!errand && verdict == STANDING_FULL) {
		error_set(&courier->failure, -E2BIG, "cannot put back what Redis has lost: %s",
			  err.text);
		wake_in(controller, POLL_MS);
		return;
	}
	start_read(controller);
}

static void on_read(struct controller *controller, const struct standing_reply *reply)
{
	struct standing_cursor was = controller->history.ledger->cursor;
	struct error err;

	if (ledger_is_outdated(controller->history.ledger, reply->now_ms)) {
		if (intake_start_over(controller, &err))
			fail(controller, err.text);
		else
			start_read(controller);
		return;
	}
	intake_reply(controller, reply);
	if (reply->verdict != STANDING_MORE)
		start_write(controller);
	else if (reply->cursor.epoch != was.epoch || reply->cursor.position > was.position)
		start_read(controller);
	else
		fail(controller, "its list of changes has no end");
}

static void on_reply(void *context, const redisReply *raw, const char *failure)
{
	struct controller *controller = ((struct ticket *)context)->controller;
	struct courier *courier = &controller->courier;
	struct standing_reply reply = {0};
	struct error err;

	if (context != courier->awaited)
		return;
	courier->awaited = NULL;
	if (!controller->history.ledger) {
		start_read(controller);
	} else if (!raw || standing_parse(raw, &reply, &err)) {
		fail(controller, raw ? err.text : failure);
	} else {
		controller->history.redis_offset_ms = reply.now_ms - boot_ns() / NS_PER_MS;
		courier->has_time = true;
		if (courier->writing.count)
			on_written(controller, reply.verdict);
		else
			on_read(controller, &reply);
	}
	standing_list_free(&reply.items);
}

static void on_timer(evutil_socket_t fd, short what, void *data)
{
	struct controller *controller = data;

	(void)fd, (void)what;
	if (!controller->courier.awaited)
		start_read(controller);
	else if (boot_ns() > controller->courier.due_ns + POLL_MS * NS_PER_MS)
		wake_in(controller, GIVE_UP_MS); /* the stall was our own */
	else
		fail(controller, "it does not answer");
}

void courier_open(struct controller *controller)
{
	struct courier *courier = &controller->courier;

	TAILQ_INIT(&courier->errands);
	courier->junk = json_object();
	courier->timer = evtimer_new(controller->base, on_timer, controller);
}

void courier_follow(struct controller *controller)
{
	if (!evtimer_pending(controller->courier.timer, NULL) && controller->history.ledger)
		wake_in(controller, 0);
}

void courier_close(struct controller *controller)
{
	struct courier *courier = &controller->courier;

	fail_errands(courier, "the controller is ending");
	event_free(courier->timer);
	json_decref(courier->junk);
	state_release(&courier->tried);
}

void courier_submit(struct controller *controller, struct change *change, struct client *client)
{
	struct courier *courier = &controller->courier;
	struct errand *errand;
	struct error err;
	size_t count = 0;

	TAILQ_FOREACH(errand, &courier->errands, siblings)
		count++;
	if (count >= MAX_ERRANDS) {
		error_set(&err, -EBUSY, "too many fleet changes are waiting; try again");
		client_fail(client, &err);
		return;
	}
	errand = memory_copy(&(struct errand){.change = *change, .client = client}, 1,
			     sizeof(*errand));
	*change = (struct change){0};
	TAILQ_INSERT_TAIL(&courier->errands, errand, siblings);
	if (!courier->awaited)
		start_read(controller);
}

void courier_report(const struct controller *controller, json_t *fleet, string_list *troubles)
{
	const struct ledger *ledger = controller->history.ledger;
	const struct courier *courier = &controller->courier;
	const struct redis *redis = fleet_redis(controller->fleet);
	const char *subject;
	size_t failures = 0;
	json_t *reason;

	if (!ledger)
		return;
	json_object_set_new(fleet, "standing", report_standing(controller));
	/* That Redis is down has been said already. */
	if (*courier->failure.text && redis && redis_health(redis).up)
		lines_add(troubles, "%s", courier->failure.text);
	json_object_foreach(courier->junk, subject, reason)
		lines_add(troubles, "%s", json_string_value(reason));
	for (size_t i = 0; i < ledger->holdings.count; i++) {
		const struct holding *holding = &ledger->holdings.items[i];

		if (holding->failure && failures++ < MAX_FAILURES_SHOWN)
			lines_add(troubles, "the fleet's change of %s is not in force here: %s",
				  holding->item.subject, holding->failure);
	}
	if (failures > MAX_FAILURES_SHOWN)
		lines_add(troubles, "nor are %zu more", failures - MAX_FAILURES_SHOWN);
}
