/* Puts the fleet's decrees in force on this host. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/controller.h"
#include "datapath/maps/bans.h"
#include "policy/edit.h"
#include "policy/text.h"
#include "state/replica/apply.h"

#define MAX_JUNK_SHOWN 16
#define DAY_MS	       (NS_PER_DAY / NS_PER_MS)

/* A reply, sorted out. */
struct news {
	const struct standing_reply *reply;
	standing_list fresh;
	string_list outdated; /* subjects on which Redis is behind this host */
	size_t room, room_in_policy;
};

static void news_free(struct news *news)
{
	standing_list_free(&news->fresh);
	strings_free(&news->outdated);
}

static void note_missing(struct ledger *ledger, const char *subject, bool missing)
{
	struct holding *holding = ledger_find(ledger, subject);

	if (holding)
		holding->missing = missing;
}

static void note_news(struct ledger *ledger, const struct news *news)
{
	const struct standing_reply *reply = news->reply;

	if (reply->cursor.epoch != ledger->cursor.epoch)
		for (size_t i = 0; i < ledger->holdings.count; i++)
			ledger->holdings.items[i].missing = true;
	for (size_t i = 0; i < reply->items.count; i++)
		note_missing(ledger, reply->items.items[i].subject, false);
	for (size_t i = 0; i < news->outdated.count; i++)
		note_missing(ledger, news->outdated.items[i], true);
	ledger->cursor = reply->cursor;
	if (reply->verdict == STANDING_DONE)
		ledger->synced_ms = reply->now_ms;
}

static void tell(struct controller *controller, const struct enactment *enactment,
		 const struct plan *before)
{
	const struct plan *now = controller->history.states[STATE_NOW].plan;
	CLEANUP(strings_free) string_list lines = {0};

	for (size_t i = 0; i < enactment->log.count; i++)
		log_line("%s", enactment->log.items[i]);
	if (now != before)
		lines = policy_diff(&before->policy, &now->policy);
	for (size_t i = 0; i < lines.count; i++)
		log_line("from the fleet: %s", lines.items[i]);
}

/* `news` may be NULL. */
static int take_together(struct controller *controller, struct enactment wanted,
			 const struct news *news, struct error *err)
{
	CLEANUP(history_free) struct history next = history_copy(&controller->history);
	CLEANUP(plan_release) struct plan *before = plan_hold(next.states[STATE_NOW].plan);
	CLEANUP(enactment_free) struct enactment enactment = wanted;
	int code = enact(&next, &enactment, boot_ns(), err);

	if (!code && news)
		note_news(ledger_own(&next.ledger), news);
	if (code || (code = commit_decrees(controller, &next, enactment.is_guarded, err)))
		return code;
	for (size_t i = 0; i < enactment.unbanned.count; i++)
		bans_lift(controller->datapath, &enactment.unbanned.items[i]);
	if (enactment.unbanned.count)
		learnt_store_bans(controller);
	tell(controller, &enactment, before);
	return 0;
}

/* If a guard or the kernel refuses, it takes ever fewer at a time to find which are at fault. */
static void take(struct controller *controller, const standing_list *items, const struct news *news)
{
	size_t done = 0, size = items->count;

	do {
		size_t count = size < items->count - done ? size : items->count - done;
		struct enactment part = {.items = count ? items->items + done : NULL,
					 .count = count};
		const struct news *last = done + count == items->count ? news : NULL;
		struct error refusal, err;

		part.refusal =
			take_together(controller, part, last, &refusal) ? refusal.text : NULL;
		if (part.refusal && count > 1) {
			size = count / 2;
			continue;
		}
		if (part.refusal && take_together(controller, part, last, &err))
			log_line("%s", err.text);
		done += count;
		size = 2 * count;
	} while (done < items->count);
}

static int find_room(struct news *news, const char *subject, struct error *err)
{
	bool in_policy = subject_is_in_policy(subject);

	if (!news->room || (in_policy && !news->room_in_policy))
		return error_set(err, -E2BIG, "there are too many");
	news->room--;
	news->room_in_policy -= in_policy;
	return 0;
}

/* Equal versions, which only a Redis that lost data lets by, go by their text on every host. */
static int sift(const struct ledger *ledger, const struct standing_item *item, struct news *news,
		struct error *err)
{
	const struct holding *held = ledger_find(ledger, item->subject);
	CLEANUP(decree_free) struct decree decree = {0};
	int order = 1;

	if (held && !strcmp(item->text, held->item.text))
		return 0;
	if (decree_read(item, news->reply->now_ms, &decree, err))
		return -EINVAL;
	if (!held && decree_kept_until(&decree) <= news->reply->now_ms)
		return 0;
	if (!held && find_room(news, item->subject, err))
		return -E2BIG;
	if (held)
		order = decree.version == held->version	 ? strcmp(item->text, held->item.text)
			: decree.version > held->version ? 1
							 : -1;
	if (order > 0)
		standing_add(&news->fresh, item->subject, item->text, 0);
	else
		lines_add(&news->outdated, "%s", item->subject);
	return 0;
}

static void note_junk(json_t *junk, const char *subject, const struct error *err)
{
	struct shown name = text_quote(subject);
	AUTO_FREE char *text = NULL;

	json_object_del(junk, name.text);
	if (!err || json_object_size(junk) >= MAX_JUNK_SHOWN)
		return;
	text = memory_format("what Redis has for %s is refused: %s", name.text, err->text);
	log_line("degraded: %s", text);
	json_object_set_new(junk, name.text, json_text(text));
}

/* Twice the limit, since Redis may forget what has ended a little before this host does. */
static size_t room_left(size_t used, size_t limit)
{
	return used < 2 * limit ? 2 * limit - used : 0;
}

/* Once a day it is news that there is none, so that a later controller can tell its absence. */
static bool has_news(const struct ledger *ledger, const struct standing_reply *reply)
{
	return reply->items.count ||
	       memcmp(&reply->cursor, &ledger->cursor, sizeof(reply->cursor)) != 0 ||
	       (ledger->holdings.count && reply->now_ms / DAY_MS != ledger->synced_ms / DAY_MS);
}

int intake_start_over(struct controller *controller, struct error *err)
{
	CLEANUP(history_free) struct history next = history_copy(&controller->history);
	int code;

	ledger_release(&next.ledger);
	history_match_ledger(&next);
	if (!(code = commit_decrees(controller, &next, false, err)))
		log_line(
			"this host has been away from the fleet for over 30 days; changes that the "
			"fleet has dropped since are now its own, in `weir bans` and `weir "
			"status`");
	return code;
}

void intake_reply(struct controller *controller, const struct standing_reply *reply)
{
	const struct ledger *ledger = controller->history.ledger;
	CLEANUP(news_free) struct news news = {.reply = reply};
	json_t *junk = controller->courier.junk;
	struct error err;

	if (!has_news(ledger, reply))
		return;
	if (reply->cursor.epoch != ledger->cursor.epoch)
		json_object_clear(junk);
	news.room = room_left(ledger->holdings.count, STANDING_MAX_SUBJECTS);
	news.room_in_policy = room_left(ledger_count_in_policy(ledger), LEDGER_MAX_IN_POLICY);
	for (size_t i = 0; i < reply->items.count; i++) {
		const struct standing_item *item = &reply->items.items[i];

		note_junk(junk, item->subject, sift(ledger, item, &news, &err) ? &err : NULL);
	}
	take(controller, &news.fresh, &news);
}

void intake_own(struct controller *controller, const standing_list *items)
{
	take(controller, items, NULL);
}

void intake_due(struct controller *controller)
{
	const struct state *now = &controller->history.states[STATE_NOW];
	const struct ledger *ledger = controller->history.ledger;
	uint64_t now_ms = history_redis_ms(&controller->history, boot_ns());
	struct state *tried = &controller->courier.tried;
	bool again = tried->plan != now->plan || tried->measures != now->measures;
	CLEANUP(standing_list_free) standing_list due = {0};

	for (size_t i = 0; i < ledger->holdings.count; i++) {
		const struct holding *holding = &ledger->holdings.items[i];

		if ((holding->deadline_ms && holding->deadline_ms <= now_ms) ||
		    (holding->failure && (again || holding->item.ends_ms <= now_ms)))
			standing_add(&due, holding->item.subject, holding->item.text, 0);
	}
	if (due.count)
		take(controller, &due, NULL);
	state_assign(tried, now);
}
