/*
 * A decree: what the fleet has to say on one subject, which is a rule, an override, a ban, an allow
 * or a pause. It is whole in itself, so a host needs only the latest. Needs no socket or clock.
 *
 *   {"version": 7, "made": 7, "ends": 9, "by": "login uid 1000 on web1",
 *    "change": {"command": "ban", "prefixes": ["192.0.2.1"], "for": "2ms", "fleet": true}}
 *
 * One that waits for `confirm` also has a "deadline", and as "before" the decree that it replaced.
 * Times are milliseconds on Redis's clock.
 */
#pragma once

#include "fleet/replication/change_log.h"
#include "state/change.h"

#define DECREE_REMOVAL_MS (30 * 86400 * 1000ull) /* how long a removal is kept */

/* All zeroes is none. */
struct decree {
	json_t *json;
	uint64_t version; /* the higher wins */
	uint64_t made_ms; /* --for counts from here */
	uint64_t ends_ms;
	uint64_t deadline_ms; /* or 0 */
	const char *author;
	struct change change;
};

/* Trusts nothing in the item. decree_free() follows anyhow. */
int decree_read(const struct standing_item *item, uint64_t now_ms, struct decree *decree,
		struct error *err);

/* What stands at that time: past its deadline, the decree before it, or none. */
struct decree decree_in_force(const struct decree *decree, uint64_t now_ms);

/* When it can be forgotten. */
uint64_t decree_kept_until(const struct decree *decree);

/* Who changed what, for the log. The caller frees it. */
char *decree_describe(const struct decree *decree);

void decree_free(struct decree *decree);

enum subject_kind {
	SUBJECT_RULE,
	SUBJECT_OVERRIDE,
	SUBJECT_BAN,
	SUBJECT_ALLOW,
	SUBJECT_PAUSE,
};

enum subject_kind subject_kind(const struct change *change);

/* "rule ssh", "rule ssh for 192.0.2.0/24", "ban 192.0.2.1" and so on. The caller frees it. */
char *subject_name(const struct change *change);

/* Whether a subject of that name is a rule or an override. */
bool subject_is_in_policy(const char *subject);

/* A request about the subject of `change`, with no other field. The caller owns the reference. */
json_t *subject_request(const struct change *change, const char *command);

/* The same, for the request that would make the subject what it is in `policy` and `orders`. */
json_t *subject_capture(const struct change *change, const struct policy *policy,
			const struct runtime_entries *orders, uint64_t now_ns);

struct key;

/* The rule key that KEY=VALUE sets, or NULL. */
const struct key *argument_key(const char *argument);
bool arguments_have(const string_list *arguments, const struct key *key);
