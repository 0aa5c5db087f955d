#include "state/replica/replicated.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "policy/keys/keys.h"
#include "policy/overwrite.h"
#include "policy/text.h"
#include "policy/values/units.h"

#define AUTHOR_MAX_BYTES 400
#define CLOCK_SLACK_MS	 (86400 * 1000ull) /* a version from the far future could never be beaten */

/*
 * Refuses rule keys that cannot be replicated. Paths are local to a host, and each override has its
 * own record in the change log.
 */
static int check_argument(const char *argument, struct error *err)
{
	const struct key *key = argument_key(argument);

	if (!key)
		return error_set(err, -EINVAL, "%s sets no key of a rule",
				 text_quote(argument).text);
	if (key->type->is_path)
		return error_set(err, -EINVAL, "%s cannot be set with --fleet", key->name);
	if (!strcmp(key->name, "overrides"))
		return error_set(err, -EINVAL, "with --fleet, set each override with --source");
	return 0;
}

static int check_change(const struct change *change, struct error *err)
{
	static const char *const local_fields[] = {"folder", "peer", "confirm", "within", "text"};
	const struct prefix *prefix = change->prefixes.items;

	for (size_t i = 0; i < ARRAY_SIZE(local_fields); i++)
		if (json_object_get(change->request, local_fields[i]))
			return error_set(err, -EINVAL, "it has a \"%s\"", local_fields[i]);
	if (!change->fleet || change->kind == CHANGE_CONFIRM || change->prefixes.count > 1 ||
	    (change->kind == CHANGE_UNDO && !change->rule))
		return error_set(err, -EINVAL, "it is no change of one subject for the fleet");
	if (change->rule && (!*change->rule || strlen(change->rule) > RULE_NAME_MAX ||
			     strchr(change->rule, ' ') || !text_is_visible(change->rule)))
		return error_set(err, -EINVAL, "%s cannot name a rule",
				 text_quote(change->rule).text);
	if (change->kind == CHANGE_BAN && !prefix->length && !change->force)
		return error_set(err, -EPERM, "a ban of %s needs --force",
				 prefix_format(prefix).text);
	for (size_t i = 0; !change->source.count && i < change->arguments.count; i++)
		if (check_argument(change->arguments.items[i], err))
			return -EINVAL;
	return 0;
}

static int unpack(json_t *json, struct replicated_change *replicated, struct error *err)
{
	json_int_t version, made, ends, deadline = 0;
	json_t *request, *before;
	json_error_t fault;
	int code;

	*replicated = (struct replicated_change){.json = json_incref(json)};
	if (json_unpack_ex(json, &fault, JSON_STRICT, "{sI sI sI ss so s?I s?o}", "version",
			   &version, "made", &made, "ends", &ends, "by", &replicated->author,
			   "change", &request, "deadline", &deadline, "before", &before))
		return error_set(err, -EINVAL, "%s", text_show(fault.text).text);
	replicated->version = (uint64_t)version;
	replicated->made_ms = (uint64_t)made;
	replicated->ends_ms = (uint64_t)ends;
	replicated->deadline_ms = (uint64_t)deadline;
	if (strlen(replicated->author) > AUTHOR_MAX_BYTES || !text_is_visible(replicated->author))
		return error_set(err, -EINVAL, "its author is no name");
	if ((code = change_read(request, &replicated->change, err)) == -ENOENT)
		return error_set(err, -EINVAL, "it has no known command");
	return code ? code : check_change(&replicated->change, err);
}

static int read_one(json_t *json, const char *log_key, uint64_t now_ms,
		    struct replicated_change *replicated, struct error *err)
{
	AUTO_FREE char *own = NULL;

	if (unpack(json, replicated, err))
		return -EINVAL;
	if (replicated->version > now_ms + CLOCK_SLACK_MS ||
	    replicated->made_ms > replicated->version ||
	    replicated->ends_ms > CHANGE_LOG_FOREVER_MS ||
	    replicated->deadline_ms > replicated->version + CHANGE_MAX_NS / NS_PER_MS)
		return error_set(err, -EINVAL, "its times are impossible");
	own = log_key_of(&replicated->change);
	return strcmp(own, log_key) ? error_set(err, -EINVAL, "it is about %s", own) : 0;
}

int replicated_read(const struct log_record *item, uint64_t now_ms,
		    struct replicated_change *replicated, struct error *err)
{
	CLEANUP(replicated_free) struct replicated_change earlier = {0};
	json_auto_t *json = NULL;
	json_t *before;

	*replicated = (struct replicated_change){0};
	if (strlen(item->text) > CHANGE_LOG_MAX_TEXT_BYTES)
		return error_set(err, -E2BIG, "it is over %d bytes", CHANGE_LOG_MAX_TEXT_BYTES);
	if (!(json = json_loads(item->text, JSON_REJECT_DUPLICATES, NULL)))
		return error_set(err, -EINVAL, "it is not JSON of up to %d bytes",
				 CHANGE_LOG_MAX_TEXT_BYTES);
	if (read_one(json, item->log_key, now_ms, replicated, err))
		return -EINVAL;
	if (!(before = json_object_get(json, "before")))
		return 0;
	if (read_one(before, item->log_key, now_ms, &earlier, err))
		return -EINVAL;
	if (!replicated->deadline_ms || earlier.deadline_ms || json_object_get(before, "before"))
		return error_set(err, -EINVAL, "it has no single state to go back to");
	return 0;
}

struct replicated_change replicated_in_force(const struct replicated_change *replicated,
					     uint64_t now_ms)
{
	bool is_over = replicated->deadline_ms && replicated->deadline_ms <= now_ms;
	json_t *json = is_over ? json_object_get(replicated->json, "before") : replicated->json;
	struct replicated_change result = {0};
	struct error ignored;

	if (json && unpack(json, &result, &ignored))
		replicated_free(&result);
	return result;
}

/*
 * Each host reverts an unconfirmed change by itself, so its record is needed only until the
 * deadline, or for as long as the change that it falls back to.
 */
uint64_t replicated_kept_until(const struct replicated_change *replicated)
{
	CLEANUP(replicated_free)
	struct replicated_change last = replicated_in_force(replicated, CHANGE_LOG_FOREVER_MS);
	uint64_t least_ms = replicated->deadline_ms ? replicated->deadline_ms + CLOCK_SLACK_MS : 0;

	return last.ends_ms > least_ms ? last.ends_ms : least_ms;
}

uint64_t replicated_spare_from(const struct replicated_change *replicated)
{
	const struct change *change = &replicated->change;

	if (!change->prefixes.count || replicated->deadline_ms)
		return 0;
	if (change_is_removal(change))
		return replicated->made_ms;
	return change->for_ns ? replicated->made_ms + change->for_ns / NS_PER_MS + 1 : 0;
}

char *replicated_missed_removal(const struct log_record *item, uint64_t now_ms)
{
	CLEANUP(replicated_free) struct replicated_change held = {0};
	const struct change *change = &held.change;
	json_int_t now = (json_int_t)now_ms;
	json_auto_t *json = NULL;

	if (replicated_read(item, now_ms, &held, &(struct error){""}) || !change->prefixes.count ||
	    change_is_removal(change) || change->rule)
		return NULL;
	json = json_pack("{sI sI sI ss so}", "version", now, "made", now, "ends", now, "by",
			 "another host, earlier", "change",
			 log_key_request(change, change->kind == CHANGE_BAN ? "unban" : "unallow"));
	return json_dumps(json, JSON_COMPACT);
}

char *replicated_describe(const struct replicated_change *replicated)
{
	const struct change *change = &replicated->change;
	AUTO_FREE char *log_key = log_key_of(change);
	bytes out = {0};

	bytes_format(&out, "%s by %s, for the fleet: %s", change_name(change), replicated->author,
		     log_key);
	for (size_t i = 0; i < change->arguments.count; i++)
		bytes_format(&out, "%s %s", i ? "" : ":", change->arguments.items[i]);
	if (change->for_ns)
		bytes_format(&out, ", for %s", duration_format(change->for_ns).text);
	if (change->reason)
		bytes_format(&out, "; reason: %s", change->reason);
	if (replicated->deadline_ms)
		bytes_format(&out, ", to be confirmed");
	return out.items;
}

void replicated_free(struct replicated_change *replicated)
{
	json_decref(replicated->json);
	change_free(&replicated->change);
	*replicated = (struct replicated_change){0};
}
