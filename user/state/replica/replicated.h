/*
 * A replicated change: the fleet's latest change to one rule, override, ban, allow or pause.
 * It is complete in itself, so a host needs no earlier record. Needs no socket or clock.
 *
 *   {"version": 7, "made": 7, "ends": 9, "by": "login uid 1000 on web1",
 *    "change": {"command": "ban", "prefixes": ["192.0.2.1"], "for": "2ms", "fleet": true}}
 *
 * One that waits for `confirm` also has a "deadline", and as "before" the replicated change that it
 * replaced. Times are milliseconds on Redis's clock.
 */
#pragma once

#include "state/change.h"
#include "state/replica/log_record.h"

#define TOMBSTONE_MS (30 * 86400 * 1000ull) /* how long a removal is kept */

/* All zeroes is none. */
struct replicated_change {
	json_t *json;
	uint64_t version; /* the higher wins */
	uint64_t made_ms; /* --for counts from here */
	uint64_t ends_ms;
	uint64_t deadline_ms; /* or 0 */
	const char *author;
	struct change change;
};

/* Parses a record and checks every field. Call replicated_free() even after an error. */
int replicated_read(const struct log_record *item, uint64_t now_ms,
		    struct replicated_change *replicated, struct error *err);

/* The change in force at `now_ms`. Past its deadline that is the one it replaced, or all zeroes. */
struct replicated_change replicated_in_force(const struct replicated_change *replicated,
					     uint64_t now_ms);

/* When its record may be dropped from the change log. */
uint64_t replicated_kept_until(const struct replicated_change *replicated);

/* From when its record only tells hosts that were away of a removal, or 0. */
uint64_t replicated_spare_from(const struct replicated_change *replicated);

/*
 * The text of a record that lifts the ban or allow of `item`, and is forgotten at once. NULL if
 * there is nothing to lift. The caller frees it.
 */
char *replicated_missed_removal(const struct log_record *item, uint64_t now_ms);

/* Who changed what, for the log. The caller frees it. */
char *replicated_describe(const struct replicated_change *replicated);

void replicated_free(struct replicated_change *replicated);

enum log_key_kind {
	LOG_KEY_RULE,
	LOG_KEY_OVERRIDE,
	LOG_KEY_TIMED_OVERRIDE, /* apart from the lasting one, which hosts go back to */
	LOG_KEY_BAN,
	LOG_KEY_ALLOW,
	LOG_KEY_PAUSE,
};

enum log_key_kind log_key_kind(const struct change *change);

/*
 * "rule ssh", "rule ssh for 192.0.2.0/24", "ban 192.0.2.1 by fail2ban" and so on. The caller frees
 * it.
 */
char *log_key_of(const struct change *change);

/* Whether the key is that of a ban or an allow. */
bool log_key_is_of_prefix(const char *log_key);

/* Whether the key is that of a ban with no name and no rule; if so, of which prefix. */
bool log_key_read_plain_ban(const char *log_key, struct prefix *prefix);

/* Whether the key is that of a rule or an override. */
bool log_key_is_in_policy(const char *log_key);

/* Whether such a key is that of a timed override. */
bool log_key_is_timed(const char *log_key);

/*
 * A request for `command` that names the same rule, source or prefix as `change`, and has no other
 * field. The caller owns the reference.
 */
json_t *log_key_request(const struct change *change, const char *command);

/*
 * The request that would restore that rule, override, ban, allow or pause to what it is in `policy`
 * and `entries`. The caller owns the reference.
 */
json_t *log_key_capture(const struct change *change, const struct policy *policy,
			const struct runtime_entries *entries, uint64_t now_ns);

/* The `set` that makes this timed override, for the time that it has left. */
json_t *log_key_capture_timed(const struct change *change, const struct timed_override *timed,
			      uint64_t now_ns);

/* An array of the requests that restore the timed overrides of the change's prefix. */
json_t *log_key_capture_all_timed(const struct change *change, const timed_override_list *timed,
				  uint64_t now_ns);
