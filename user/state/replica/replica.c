#include "state/replica/replica.h"

#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "policy/redis.h"

static char *copy_of(const char *text)
{
	return text ? memory_format("%s", text) : NULL;
}

static void holding_unshare(struct holding *holding)
{
	holding->item.subject = copy_of(holding->item.subject);
	holding->item.text = copy_of(holding->item.text);
	holding->back = copy_of(holding->back);
	holding->failure = copy_of(holding->failure);
}

static void holding_free(struct holding *holding)
{
	free(holding->item.subject);
	free(holding->item.text);
	free(holding->back);
	free(holding->failure);
}

struct ledger *ledger_new(const char *prefix)
{
	return memory_copy(&(struct ledger){.references = 1, .prefix = copy_of(prefix)}, 1,
			   sizeof(struct ledger));
}

struct ledger *ledger_hold(struct ledger *ledger)
{
	if (ledger)
		ledger->references++;
	return ledger;
}

void ledger_release(struct ledger **held)
{
	struct ledger *ledger = TAKE(*held);

	if (!ledger || --ledger->references)
		return;
	for (size_t i = 0; i < ledger->holdings.count; i++)
		holding_free(&ledger->holdings.items[i]);
	free(ledger->holdings.items);
	free(ledger->prefix);
	free(ledger->text);
	free(ledger);
}

bool ledger_same(struct ledger *a, struct ledger *b)
{
	return a == b || (a && b && !strcmp(ledger_text(a), ledger_text(b)));
}

bool ledger_belongs(const struct ledger *ledger, const struct policy *policy)
{
	return ledger && policy->redis && !strcmp(ledger->prefix, policy->redis->prefix);
}

struct ledger *ledger_own(struct ledger **held)
{
	struct ledger *shared = *held, *own;

	if (shared->references == 1) {
		free(TAKE(shared->text));
		return shared;
	}
	own = ledger_new(shared->prefix);
	own->cursor = shared->cursor;
	own->synced_ms = shared->synced_ms;
	own->holdings = shared->holdings;
	vector_unshare(&own->holdings);
	for (size_t i = 0; i < own->holdings.count; i++)
		holding_unshare(&own->holdings.items[i]);
	shared->references--;
	return *held = own;
}

static int compare_subject(const void *subject, const void *holding)
{
	return strcmp(subject, ((const struct holding *)holding)->item.subject);
}

struct holding *ledger_find(const struct ledger *ledger, const char *subject)
{
	return ledger->holdings.count
		       ? bsearch(subject, ledger->holdings.items, ledger->holdings.count,
				 sizeof(struct holding), compare_subject)
		       : NULL;
}

struct holding *ledger_place(struct ledger *ledger, const char *subject)
{
	struct holding *place = ledger_find(ledger, subject);

	if (place)
		return place;
	place = vector_add(&ledger->holdings);
	for (; place > ledger->holdings.items && compare_subject(subject, place - 1) < 0; place--)
		*place = place[-1];
	*place = (struct holding){.item = {copy_of(subject), copy_of(""), 0}};
	return place;
}

void ledger_forget_ended(struct ledger *ledger, uint64_t now_ms)
{
	size_t kept = 0;

	for (size_t i = 0; i < ledger->holdings.count; i++) {
		struct holding *holding = &ledger->holdings.items[i];

		if (holding->item.ends_ms > now_ms || holding->deadline_ms)
			ledger->holdings.items[kept++] = *holding;
		else
			holding_free(holding);
	}
	ledger->holdings.count = kept;
}

bool ledger_is_outdated(const struct ledger *ledger, uint64_t now_ms)
{
	return ledger->holdings.count && ledger->synced_ms &&
	       now_ms >= ledger->synced_ms + DECREE_REMOVAL_MS;
}

size_t ledger_count_in_policy(const struct ledger *ledger)
{
	size_t count = 0;

	for (size_t i = 0; i < ledger->holdings.count; i++)
		count += subject_is_in_policy(ledger->holdings.items[i].item.subject);
	return count;
}

uint64_t ledger_deadline(const struct ledger *ledger)
{
	uint64_t first_ms = 0;

	for (size_t i = 0; i < ledger->holdings.count; i++) {
		uint64_t deadline_ms = ledger->holdings.items[i].deadline_ms;

		if (deadline_ms && (!first_ms || deadline_ms < first_ms))
			first_ms = deadline_ms;
	}
	return first_ms;
}

struct decree ledger_decree(const struct ledger *ledger, const char *subject, uint64_t now_ms)
{
	const struct holding *holding = ledger_find(ledger, subject);
	CLEANUP(decree_free) struct decree decree = {0};
	struct error ignored;

	if (!holding || decree_read(&holding->item, holding->version, &decree, &ignored))
		return (struct decree){0};
	return decree_in_force(&decree, now_ms);
}

const char *ledger_text(struct ledger *ledger)
{
	json_auto_t *json = NULL;
	json_t *rows;

	if (ledger->text)
		return ledger->text;
	rows = json_array();
	for (size_t i = 0; i < ledger->holdings.count; i++) {
		const struct holding *holding = &ledger->holdings.items[i];

		json_array_append_new(
			rows,
			json_pack("[ss III s?I o? b]", holding->item.subject, holding->item.text,
				  (json_int_t)holding->item.ends_ms, (json_int_t)holding->version,
				  (json_int_t)holding->deadline_ms, holding->back,
				  (json_int_t)holding->back_made_ms,
				  holding->failure ? json_text(holding->failure) : NULL,
				  holding->missing));
	}
	json = json_pack("{ss sI sI sI so}", "prefix", ledger->prefix, "epoch",
			 (json_int_t)ledger->cursor.epoch, "position",
			 (json_int_t)ledger->cursor.position, "synced_ms",
			 (json_int_t)ledger->synced_ms, "decrees", rows);
	return ledger->text = json_dumps(json, JSON_COMPACT);
}

static bool parse_holding(json_t *row, struct ledger *ledger)
{
	json_int_t ends, version, deadline, back_made;
	json_t *back, *failure;
	char *subject, *text;
	int missing;

	if (json_unpack(row, "[ss III oI o b]", &subject, &text, &ends, &version, &deadline, &back,
			&back_made, &failure, &missing))
		return false;
	*vector_add(&ledger->holdings) = (struct holding){
		.item = {copy_of(subject), copy_of(text), (uint64_t)ends},
		.version = (uint64_t)version,
		.deadline_ms = (uint64_t)deadline,
		.back = copy_of(json_string_value(back)),
		.back_made_ms = (uint64_t)back_made,
		.failure = copy_of(json_string_value(failure)),
		.missing = missing,
	};
	return true;
}

struct ledger *ledger_parse(json_t *json)
{
	CLEANUP(ledger_release) struct ledger *ledger = NULL;
	json_int_t epoch, position, synced = 0;
	const char *prefix;
	json_t *rows;

	if (json_unpack(json, "{ss sI sI s?I so}", "prefix", &prefix, "epoch", &epoch, "position",
			&position, "synced_ms", &synced, "decrees", &rows))
		return NULL;
	ledger = ledger_new(prefix);
	ledger->cursor = (struct standing_cursor){(uint64_t)epoch, (uint64_t)position};
	ledger->synced_ms = (uint64_t)synced;
	for (size_t i = 0; i < json_array_size(rows); i++)
		if (!parse_holding(json_array_get(rows, i), ledger))
			return NULL;
	return TAKE(ledger);
}
