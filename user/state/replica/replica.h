/*
 * This host's copy of the fleet's decrees, and what has become of each here. It is stored with the
 * state, so a decree takes effect once. Needs no kernel, file or clock.
 */
#pragma once

#include "state/replica/replicated.h"

/* Of subjects that are rules or overrides. Each costs a pass over its rule. */
#define LEDGER_MAX_IN_POLICY 1000

struct holding {
	struct standing_item item;
	uint64_t version;
	uint64_t deadline_ms; /* 0 unless it still has to go back */
	char *back;	      /* then: the request that restores what this host had, as JSON */
	uint64_t back_made_ms;
	char *failure; /* why it is not in force here, or NULL */
	bool missing;  /* from Redis, for all that this host has seen */
};

/* Histories share one, so change only what ledger_own() gave. */
struct ledger {
	unsigned int references;
	char *prefix; /* of the fleet's keys */
	struct standing_cursor cursor;
	uint64_t synced_ms; /* when it last had all that Redis has, to within a day; or 0 */
	VECTOR(struct holding) holdings; /* in the order of their subjects */
	char *text;			 /* as it is stored; NULL until then */
};

struct ledger *ledger_new(const char *prefix);

/* These take NULL too. */
struct ledger *ledger_hold(struct ledger *ledger);
void ledger_release(struct ledger **held);
bool ledger_same(struct ledger *a, struct ledger *b);
bool ledger_belongs(const struct ledger *ledger, const struct policy *policy);

/* Replaces a shared one by a copy, and returns it. */
struct ledger *ledger_own(struct ledger **held);

struct holding *ledger_find(const struct ledger *ledger, const char *subject);

/* Finds or makes it. Other holdings may move. */
struct holding *ledger_place(struct ledger *ledger, const char *subject);

void ledger_forget_ended(struct ledger *ledger, uint64_t now_ms);

/* Whether removals that it has not seen may have come to Redis, and been forgotten there. */
bool ledger_is_outdated(const struct ledger *ledger, uint64_t now_ms);

size_t ledger_count_in_policy(const struct ledger *ledger);

/* The earliest, or 0. */
uint64_t ledger_deadline(const struct ledger *ledger);

/* What stands on a subject at that time, or none. */
struct decree ledger_decree(const struct ledger *ledger, const char *subject, uint64_t now_ms);

/* JSON, which the ledger owns; and the way back, which gives NULL for anything else. */
const char *ledger_text(struct ledger *ledger);
struct ledger *ledger_parse(json_t *json);
