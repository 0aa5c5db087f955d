#include "state/replica/propose.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/json.h"
#include "policy/override.h"
#include "policy/overwrite.h"
#include "policy/text.h"

#define LEAST_TIMED_REMOVAL_MS (60 * 1000ull) /* time for every host to read it */
#define ROOM_FOR_NAMES	       100	      /* in a batch, for the records of its last prefix */

static void put_time(json_t *replicated, const char *name, uint64_t time_ms)
{
	json_object_set_new(replicated, name, json_integer((json_int_t)time_ms));
}

/* Adds the version and author to a change, checks it as every other host will, and appends it. */
static int issue(const struct proposal *in, const char *log_key, json_t *json,
		 log_record_list *items, struct error *err)
{
	const struct replica_entry *held = replica_find(in->history->replica, log_key);
	CLEANUP(replicated_free) struct replicated_change replicated = {0};
	AUTO_FREE char *text = NULL;

	put_time(json, "version", MAX(in->now_ms, held ? held->version + 1 : 0));
	json_object_set_new(json, "by", json_text(in->author));
	text = json_dumps(json, JSON_COMPACT);
	if (items->count == CHANGE_LOG_MAX_BATCH)
		return error_set(err, -E2BIG, "one command changes at most %d things in a fleet",
				 CHANGE_LOG_MAX_BATCH);
	if (replicated_read(&(struct log_record){.log_key = (char *)log_key, .text = text},
			    in->now_ms, &replicated, err))
		return error_wrap(err, -EINVAL, "%s", text_show(log_key).text);
	log_records_add_copy(items, &(struct log_record){(char *)log_key, text,
							 replicated_kept_until(&replicated),
							 replicated_spare_from(&replicated)});
	return 0;
}

/*
 * When the change's record may be forgotten. A timed change outlasts the record that it replaces,
 * so that a host that was offline still learns of the replacement.
 */
static uint64_t end_of(const struct proposal *in, const struct change *change,
		       const struct replicated_change *held)
{
	uint64_t removal_ms = in->now_ms + TOMBSTONE_MS;

	if (change->only_timed)
		return MAX(in->now_ms + LEAST_TIMED_REMOVAL_MS, held->ends_ms);
	if (change_is_removal(change))
		return removal_ms;
	if (!change->for_ns)
		return CHANGE_LOG_FOREVER_MS;
	return MAX(in->now_ms + change->for_ns / NS_PER_MS + 1, MIN(held->ends_ms, removal_ms));
}

/*
 * Repeats in `request` the rule keys that earlier fleet changes set, since hosts read only the
 * latest record. Keys that the rule has dropped since are reset.
 */
static void merge_keys(const struct proposal *in, const struct change *change,
		       const struct replicated_change *held, json_t *request)
{
	const struct rule *rule = policy_find_rule(&in->after->snapshot->policy, change->rule);
	const struct rule *was =
		policy_find_rule(&in->history->states[STATE_NOW].snapshot->policy, change->rule);
	json_t *arguments = json_object_get(request, "arguments");

	if (held->json && held->change.kind == CHANGE_ADD)
		json_object_set_new(request, "command", json_string("add"));
	for (size_t i = 0; i < held->change.arguments.count; i++) {
		const char *argument = held->change.arguments.items[i];
		const struct key *key = argument_key(argument);

		if (arguments_have(&change->arguments, key))
			continue;
		json_array_append_new(arguments, keys_given(&rule_keys, was, key) &&
								 !keys_given(&rule_keys, rule, key)
							 ? json_sprintf("%s=", key->name)
							 : json_string(argument));
	}
}

/* The timed override that the command has just made in its rehearsal. */
static json_t *request_for_timed(const struct proposal *in, const struct change *change)
{
	const struct timed_override *made =
		timed_overrides_of(&in->after->snapshot->timed, change->rule, change->source.items)
			.items;
	json_t *request = log_key_capture_timed(change, made, 0);

	json_object_set(request, "for", json_object_get(change->request, "for"));
	return request;
}

static json_t *request_for(const struct proposal *in, const struct change *change,
			   const struct replicated_change *held)
{
	json_t *request;

	if (change->kind == CHANGE_SET && change->for_ns)
		return request_for_timed(in, change);
	if (change->kind == CHANGE_SET && change->source.count)
		return log_key_capture(change, snapshot_lasting(in->after->snapshot),
				       &(struct runtime_entries){0}, 0);
	request = log_key_request(change, change_name(change));
	/*
	 * A rule needs --force only for the caller's SSH session, which other hosts do not guard.
	 */
	if (change->force && change->kind > CHANGE_UNSET)
		json_object_set_new(request, "force", json_true());
	if (change->for_ns)
		json_object_set(request, "for", json_object_get(change->request, "for"));
	if (change->reason)
		json_object_set_new(request, "reason", json_text(change->reason));
	if (change->arguments.count)
		json_object_set_new(request, "arguments",
				    json_copy(json_object_get(change->request, "arguments")));
	if (change->kind == CHANGE_SET)
		merge_keys(in, change, held, request);
	return request;
}

static uint64_t ban_end_ms(const struct change *change, uint64_t made_ms)
{
	return change->for_ns ? made_ms + change->for_ns / NS_PER_MS : CHANGE_LOG_FOREVER_MS;
}

static bool is_longer_ban(const struct proposal *in, const struct replicated_change *held,
			  const struct change *change)
{
	return change->kind == CHANGE_BAN && held->json && held->change.kind == CHANGE_BAN &&
	       !held->deadline_ms &&
	       ban_end_ms(&held->change, held->made_ms) > ban_end_ms(change, in->now_ms);
}

/* Proposes a change that has a single key in the log: one rule, override, prefix or pause. */
static int propose_one(const struct proposal *in, const struct change *change,
		       log_record_list *items, struct error *err)
{
	const struct replica *replica = in->history->replica;
	AUTO_FREE char *log_key = log_key_of(change);
	CLEANUP(replicated_free)
	struct replicated_change held = replica_in_force(replica, log_key, in->now_ms);
	uint64_t deadline_ms = in->now_ms + in->change->confirm_ns / NS_PER_MS;
	json_auto_t *json = json_object();

	if (is_longer_ban(in, &held, change))
		return 0;
	if (held.deadline_ms && change->kind == CHANGE_SET && !in->change->confirm_ns)
		return error_set(err, -EBUSY,
				 "a change of %s waits for `weir confirm --fleet` or `weir undo "
				 "--fleet`; settle it first, or add --confirm",
				 log_key);
	if (log_key_is_in_policy(log_key) && !replica_find(replica, log_key) &&
	    replica_count_in_policy(replica) >= REPLICA_MAX_IN_POLICY)
		return error_set(err, -E2BIG,
				 "a fleet holds changes of at most %d rules and overrides",
				 REPLICA_MAX_IN_POLICY);
	put_time(json, "made", in->now_ms);
	put_time(json, "ends", end_of(in, change, &held));
	json_object_set_new(json, "change", request_for(in, change, &held));
	if (in->change->confirm_ns) {
		json_t *before =
			held.deadline_ms ? json_object_get(held.json, "before") : held.json;

		put_time(json, "deadline",
			 held.deadline_ms && held.deadline_ms < deadline_ms ? held.deadline_ms
									    : deadline_ms);
		if (before)
			json_object_set(json, "before", before);
	}
	return issue(in, log_key, json, items, err);
}

/* Settles all unconfirmed changes: `confirm` removes their deadline, and `undo` expires it. */
static int settle_unconfirmed(const struct proposal *in, log_record_list *items, struct error *err)
{
	const struct replica *replica = in->history->replica;

	for (size_t i = 0; i < replica->entries.count; i++) {
		const struct replica_entry *entry = &replica->entries.items[i];
		json_auto_t *json = NULL;
		int code;

		if (entry->deadline_ms <= in->now_ms)
			continue;
		json = json_loads(entry->item.text, 0, NULL);
		if (in->change->kind == CHANGE_CONFIRM) {
			json_object_del(json, "deadline");
			json_object_del(json, "before");
		} else {
			put_time(json, "deadline", 1);
		}
		if ((code = issue(in, entry->item.log_key, json, items, err)))
			return code;
	}
	if (items->count)
		return 0;
	return error_set(err, -EINVAL, "no change is waiting to be confirmed in the fleet%s",
			 in->change->kind == CHANGE_UNDO
				 ? "; `weir undo --fleet RULE` withdraws the changes of a rule"
				 : "");
}

/* Whether `unset RULE`, `undo RULE` or a bare `resume` also removes the fleet change `held`. */
static bool is_removed_with(const struct change *change, const struct change *held)
{
	enum log_key_kind kind = log_key_kind(held);

	if (change->kind == CHANGE_RESUME)
		return held->kind == CHANGE_PAUSE && held->rule;
	if (!held->rule || strcmp(held->rule, change->rule) != 0 || held->kind == CHANGE_UNDO)
		return false;
	if (change->kind == CHANGE_UNDO)
		return kind != LOG_KEY_PAUSE;
	return kind != LOG_KEY_RULE && !change_is_removal(held);
}

static int remove_dependents(const struct proposal *in, log_record_list *items, struct error *err)
{
	const struct replica *replica = in->history->replica;
	int code = 0;

	for (size_t i = 0; !code && i < replica->entries.count; i++) {
		CLEANUP(replicated_free)
		struct replicated_change held = replica_in_force(
			replica, replica->entries.items[i].item.log_key, in->now_ms);
		struct change removal = {.rule = held.change.rule, .source = held.change.source};

		if (!held.json || !is_removed_with(in->change, &held.change))
			continue;
		removal.only_timed = log_key_kind(&held.change) == LOG_KEY_TIMED_OVERRIDE;
		removal.kind = held.change.kind == CHANGE_PAUSE ? CHANGE_RESUME : in->change->kind;
		code = propose_one(in, &removal, items, err);
	}
	return code;
}

/*
 * An override that leaves a group hands the group's limit to another override. This proposes that
 * one's change too, so that all hosts learn of it.
 */
static int propose_group_members(const struct proposal *in, log_record_list *items,
				 struct error *err)
{
	const struct change *change = in->change;
	const struct rule *rule =
		policy_find_rule(snapshot_lasting(in->after->snapshot), change->rule);
	const struct rule *was = policy_find_rule(
		snapshot_lasting(in->history->states[STATE_NOW].snapshot), change->rule);
	int code = 0;

	/* With `unset --if-there`, this host may lack the rule. */
	for (size_t i = 0; !code && rule && i < rule->overrides.count; i++) {
		struct override *heir = &rule->overrides.items[i];
		const struct override *old = override_find(was, &heir->prefix);
		struct change set = {.kind = CHANGE_SET,
				     .rule = change->rule,
				     .source = {.items = &heir->prefix, .count = 1}};

		if (old && old->given != heir->given &&
		    prefix_compare(&heir->prefix, change->source.items))
			code = propose_one(in, &set, items, err);
	}
	return code;
}

/* As on one host, a lasting change of an override ends the timed ones of its prefix. */
static int end_timed_override(const struct proposal *in, log_record_list *items, struct error *err)
{
	const struct change *change = in->change;
	const struct snapshot *now = in->history->states[STATE_NOW].snapshot;
	struct change removal = {.kind = CHANGE_UNSET,
				 .rule = change->rule,
				 .source = change->source,
				 .only_timed = true};
	AUTO_FREE char *log_key = log_key_of(&removal);
	const struct replica_entry *held = replica_find(in->history->replica, log_key);

	if ((held && held->item.ends_ms > in->now_ms) ||
	    timed_override_end(&now->timed, change->rule, change->source.items))
		return propose_one(in, &removal, items, err);
	return 0;
}

/*
 * An `unban` without a name also ends the fleet's named bans, each of which has a record of its
 * own.
 */
static int propose_for_prefix(const struct proposal *in, struct prefix *prefix,
			      log_record_list *items, struct error *err)
{
	bool lifts_all = in->change->kind == CHANGE_UNBAN && !in->change->by;
	const struct manual_ban *ban = NULL;
	struct change one = *in->change;
	int code;

	one.prefixes = (prefix_list){.items = prefix, .count = 1};
	code = propose_one(in, &one, items, err);
	while (!code && lifts_all && (ban = ban_list_next(in->bans, prefix, ban))) {
		one.by = ban->label->name;
		if (ban->label->origin == ORIGIN_FLEET && *one.by)
			code = propose_one(in, &one, items, err);
	}
	return code;
}

int propose_prefixes(const struct proposal *in, size_t *done, log_record_list *items,
		     struct error *err)
{
	const prefix_list *prefixes = &in->change->prefixes;
	int code = 0;

	while (!code && *done < prefixes->count &&
	       items->count < CHANGE_LOG_MAX_BATCH - ROOM_FOR_NAMES)
		code = propose_for_prefix(in, &prefixes->items[(*done)++], items, err);
	return code;
}

int propose(const struct proposal *in, log_record_list *items, struct error *err)
{
	const struct change *change = in->change;
	int code = 0;

	if (change->kind >= CHANGE_UNDO && !change->rule)
		return settle_unconfirmed(in, items, err);
	if (change->kind == CHANGE_UNDO) {
		if ((code = remove_dependents(in, items, err)) || items->count)
			return code;
		return error_set(err, -ENOENT, "the fleet has no change of a rule named %s",
				 text_quote(change->rule).text);
	}
	if ((code = propose_one(in, change, items, err)))
		return code;
	if (change->source.count && !change->for_ns && !change->only_timed)
		return propose_group_members(in, items, err) ?: end_timed_override(in, items, err);
	if ((change->kind == CHANGE_UNSET && !change->source.count) ||
	    (change->kind == CHANGE_RESUME && !change->rule))
		return remove_dependents(in, items, err);
	return 0;
}
