/* Takes the controller from one history to the next: on disk and in the kernel, or in neither. */
#include <errno.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/control/explain.h"
#include "daemon/controller.h"
#include "datapath/compile/classify.h"
#include "state/guard.h"
#include "store/store.h"

#define RETRY_NS (5 * NS_PER_SECOND)

/* The lists whose contents are at hand while one change is made. */
struct list_cache {
	const char *folder;
	const list_set *fresh;
	VECTOR(list_set) fetched; /* one list in each, so that none moves */
};

static void list_cache_free(struct list_cache *list_cache)
{
	for (size_t i = 0; i < list_cache->fetched.count; i++)
		lists_free(&list_cache->fetched.items[i]);
	free(list_cache->fetched.items);
}

static const struct list *find_loaded(const list_set *lists, uint64_t digest)
{
	for (size_t i = 0; i < lists->count; i++)
		if (lists->items[i].loaded && lists->items[i].digest == digest)
			return &lists->items[i];
	return NULL;
}

static struct list *list_cache_add(struct list_cache *list_cache, const struct list *list)
{
	list_set copy = lists_copy(&(list_set){.items = (struct list *)list, .count = 1});

	*vector_add(&list_cache->fetched) = copy;
	return copy.items;
}

static const struct list *list_cache_find(void *context, const struct list *list)
{
	struct list_cache *list_cache = context;
	const struct list *found = find_loaded(list_cache->fresh, list->digest);
	struct list *copy;
	struct error err;

	for (size_t i = 0; !found && i < list_cache->fetched.count; i++)
		found = find_loaded(&list_cache->fetched.items[i], list->digest);
	if (found || !list_cache->folder || !list->digest)
		return found;
	copy = list_cache_add(list_cache, list);
	if (!store_read_list(list_cache->folder, copy, &err))
		return copy;
	log_line("%s", err.text);
	return NULL;
}

/* A list that neither the kernel nor the state folder has can only come from its files. */
static int gather_lists(struct controller *controller, struct snapshot *snapshot,
			struct list_cache *list_cache, struct error *err)
{
	for (size_t i = 0; i < snapshot->lists.count; i++) {
		const struct list *list = &snapshot->lists.items[i];
		struct list *read;
		int code;

		if ((list->digest && datapath_has_list(controller->datapath, list->digest)) ||
		    list_cache_find(list_cache, list))
			continue;
		read = list_cache_add(list_cache, list);
		if ((code = list_load(read, NULL, NULL, err)))
			return code;
		snapshot_identify_lists(snapshot, &(list_set){.items = read, .count = 1});
		if (list_cache->folder && store_write_list(list_cache->folder, read, err))
			log_line("%s", err->text);
	}
	return 0;
}

static int enforce(struct controller *controller, const struct state *state,
		   struct list_cache *list_cache, struct error *err)
{
	const list_set *lists = &state->snapshot->lists;
	AUTO_FREE struct list *lent = memory_copy(lists->items, lists->count, sizeof(*lent));
	struct runtime_entries entries = state->runtime->entries;
	int code;

	for (size_t i = 0; i < lists->count; i++) {
		const struct list *loaded = datapath_has_list(controller->datapath, lent[i].digest)
						    ? NULL
						    : list_cache_find(list_cache, &lent[i]);

		if (loaded) {
			lent[i] = *loaded;
			lent[i].paths = lists->items[i].paths;
		}
	}
	entries.lists = (list_set){.items = lent, .count = lists->count};
	if ((code = datapath_apply(controller->datapath, &state->snapshot->policy, &entries, err)))
		return code;
	fleet_follow(controller->fleet, &state->snapshot->policy);
	return 0;
}

static int check_guards(const struct change *change, const struct state *before,
			const struct state *after, struct list_cache *list_cache, struct error *err)
{
	struct guard guard = {
		.before = before,
		.after = after,
		.now_ns = boot_ns(),
		.session = &change->session,
		.peer = change->session.server_port ? &change->session.client : NULL,
		.contents = list_cache_find,
		.context = list_cache,
	};
	int code;

	if ((change->kind == CHANGE_ADD || change->kind == CHANGE_BAN) &&
	    !after->snapshot->policy.interfaces.count)
		return error_set(err, -EINVAL,
				 "the policy names no interfaces, so this would limit nothing; set "
				 "\"interfaces\" in its file, and run `weir reload`");
	if (change->force || change->kind == CHANGE_REVERT)
		return 0;
	if ((after->snapshot->policy.deny_files.count ||
	     after->snapshot->policy.interface_deny_files.count) &&
	    (change->snapshot || change->kind == CHANGE_UNALLOW || change->kind == CHANGE_UNDO)) {
		guard.subnets_before = guard_subnets(&before->snapshot->policy);
		guard.subnets_after = guard_subnets(&after->snapshot->policy);
		guard.links = guard_links(&after->snapshot->policy, guard.peer);
	}
	if (guard.peer && after->snapshot != before->snapshot)
		guard.peer_interfaces = guard_interfaces_to(&after->snapshot->policy, guard.peer);
	code = guard_check(&guard, err);
	strings_free(&guard.peer_interfaces);
	free(guard.subnets_before.items);
	free(guard.subnets_after.items);
	guard_links_free(&guard.links);
	return code;
}

static void set_timer(struct controller *controller, uint64_t at_ns)
{
	uint64_t now_ns = boot_ns(), wait_us = at_ns > now_ns ? (at_ns - now_ns) / 1000 + 1 : 0;

	event_base_update_cache_time(controller->base);
	event_add(controller->deadline,
		  &(struct timeval){(time_t)(wait_us / 1000000), (suseconds_t)(wait_us % 1000000)});
}

static void adopt(struct controller *controller, struct history *next)
{
	if (controller->watch)
		watch_bans(controller->watch,
			   &controller->history.states[STATE_NOW].runtime->entries.bans,
			   &next->states[STATE_NOW].runtime->entries.bans);
	history_free(&controller->history);
	controller->history = *next;
	*next = (struct history){0};
	controller->enforcing = controller->untidy = true;
	replicator_follow(controller);
	metrics_follow(controller);
	metrics_expire(controller->metrics);
	if (history_is_pending(&controller->history))
		set_timer(controller, controller->history.deadline_ns);
	else
		controller_trouble(controller, TROUBLE_REVERT, NULL);
}

/* A refused state may have got the file's name, if it was only the folder that failed to sync. */
static void store_again(struct controller *controller, const struct clock_anchor *now)
{
	struct error err;

	if (store_stage_history(controller->folder, &controller->history, now, &err) ||
	    store_publish(controller->folder, STATE_NAME, &err))
		controller_trouble(controller, TROUBLE_DISK, err.text);
}

/*
 * The file is written first, since that is what a full disk refuses, and gets its name last, so a
 * restart never finds a state that the kernel refused. With `needed`, the disk has no say.
 */
static int advance(struct controller *controller, struct history *next,
		   struct list_cache *list_cache, bool needed, struct error *err)
{
	const struct state *old = &controller->history.states[STATE_NOW];
	bool differs = !controller->enforcing || !state_same(old, &next->states[STATE_NOW]);
	const char *folder = controller->folder;
	struct clock_anchor now = anchor_now();
	struct error disk;
	int code, unstored;

	history_match_replica(next);
	unstored = folder ? store_stage_history(folder, next, &now, &disk) : 0;
	if (unstored && !needed)
		return error_set(err, unstored, "%s; nothing was changed", disk.text);
	if (differs && (code = enforce(controller, &next->states[STATE_NOW], list_cache, err))) {
		if (folder)
			store_discard(folder, STATE_NAME);
		return code;
	}
	if (folder && !unstored)
		unstored = store_publish(folder, STATE_NAME, &disk);
	if (unstored && !needed && !(differs && enforce(controller, old, list_cache, err))) {
		store_again(controller, &now);
		return error_set(err, unstored, "%s; nothing was changed", disk.text);
	}
	controller_trouble(controller, TROUBLE_DISK, unstored ? disk.text : NULL);
	adopt(controller, next);
	return 0;
}

static void lift_bans(struct controller *controller, const struct change *change,
		      const struct state *before, string_list *lines)
{
	const struct state *now = &controller->history.states[STATE_NOW];
	uint64_t now_ns = boot_ns();

	for (size_t i = 0; i < change->prefixes.count; i++) {
		const struct prefix *prefix = &change->prefixes.items[i];
		const struct timed_prefix *own = timed_find(&before->runtime->entries.bans, prefix);
		const struct timed_prefix *wider =
			timed_covering(&now->runtime->entries.bans, prefix, now_ns);
		const struct prefix *denied =
			prefixes_covering(&now->snapshot->policy.deny, prefix);
		struct prefix_text name = prefix_format(prefix);
		size_t lifted = bans_lift(controller->datapath, prefix);

		if (lifted)
			lines_add(lines, "ban %s: %zu automatic -> none", name.text, lifted);
		else if (!own || own->until_ns <= now_ns)
			lines_add(lines, "%s: no ban was there; its buckets were refilled",
				  name.text);
		if (wider)
			lines_add(lines, "%s is still covered by the ban of %s", name.text,
				  prefix_format(&wider->prefix).text);
		if (denied)
			lines_add(lines, "%s is still denied by the policy, as part of %s",
				  name.text, prefix_format(denied).text);
		explain_denials(controller->datapath, prefix, lines);
	}
	checkpoint_store_bans(controller);
}

void commit_log(const struct change *change, const char *author, const struct outcome *outcome)
{
	author = author ? author : "weir, as it was not confirmed in time";
	for (size_t i = 0; i < outcome->changes.count; i++)
		log_line("%s by %s: %s", change_name(change), author, outcome->changes.items[i]);
	for (size_t i = 0; i < outcome->undone.count; i++)
		log_line("%s by %s: undid the live change %s", change_name(change), author,
			 outcome->undone.items[i]);
}

/* A port that cannot be had refuses only the change that asks for it. */
static int move_metrics(struct controller *controller, const struct state *before,
			const struct state *after, struct error *err)
{
	const struct listen_address *wanted = &after->snapshot->policy.metrics;
	int code = listen_equal(&before->snapshot->policy.metrics, wanted)
			   ? 0
			   : metrics_listen(controller, wanted, err);

	return code ? error_set(err, code, "%s; nothing was changed", err->text) : 0;
}

int commit_change(struct controller *controller, struct change *change, const char *author,
		  struct outcome *outcome, struct error *err)
{
	CLEANUP(history_free) struct history before = history_copy(&controller->history);
	CLEANUP(history_free) struct history next = history_copy(&before);
	CLEANUP(list_cache_free)
	struct list_cache list_cache = {.folder = controller->folder, .fresh = &change->lists};
	const struct state *old = &before.states[STATE_NOW], *now = &next.states[STATE_NOW];
	bool needed = !controller->enforcing || change->kind == CHANGE_REVERT;
	int code;

	if ((code = history_step(&next, change, boot_ns(), outcome, err)) ||
	    (code = gather_lists(controller, now->snapshot, &list_cache, err)) ||
	    (code = check_guards(change, old, now, &list_cache, err)))
		return code;
	if (!needed && !datapath_prepare(controller->datapath, &now->snapshot->policy))
		return -EINPROGRESS;
	if (!needed)
		code = move_metrics(controller, old, now, err);
	if (!code && (needed || !history_same(&before, &next)))
		code = advance(controller, &next, &list_cache, needed, err);
	if (code) {
		metrics_follow(controller);
		return code;
	}
	if (change->kind == CHANGE_UNBAN)
		lift_bans(controller, change, old, &outcome->changes);
	commit_log(change, author, outcome);
	return 0;
}

int commit_rehearse(struct controller *controller, const struct change *change, struct state *after,
		    struct error *err)
{
	CLEANUP(list_cache_free)
	struct list_cache list_cache = {.folder = controller->folder, .fresh = &(list_set){0}};
	const struct state *now = &controller->history.states[STATE_NOW];
	int code;

	state_assign(after, now);
	if (change->kind >= CHANGE_UNDO)
		return 0;
	if ((code = change_check(change, now, boot_ns(), err)) ||
	    (code = change_apply(change, after, boot_ns(), err)) ||
	    (after->snapshot != now->snapshot &&
	     (code = classify_check(&after->snapshot->policy, err))))
		return code;
	return check_guards(change, now, after, &list_cache, err);
}

/* The fleet has made the change, so a full disk does not stop it here. */
int commit_replicated(struct controller *controller, struct history *next, bool is_guarded,
		      struct error *err)
{
	CLEANUP(list_cache_free)
	struct list_cache list_cache = {.folder = controller->folder, .fresh = &(list_set){0}};
	const struct change widest = {.kind = CHANGE_UNALLOW, .force = !is_guarded};
	const struct state *old = &controller->history.states[STATE_NOW];
	const struct state *now = &next->states[STATE_NOW];
	int code;

	if (history_same(&controller->history, next))
		return 0;
	if ((code = gather_lists(controller, now->snapshot, &list_cache, err)) ||
	    (code = check_guards(&widest, old, now, &list_cache, err)))
		return code;
	return advance(controller, next, &list_cache, true, err);
}

int commit_current(struct controller *controller, struct error *err)
{
	CLEANUP(history_free) struct history next = history_copy(&controller->history);
	CLEANUP(list_cache_free)
	struct list_cache list_cache = {.folder = controller->folder, .fresh = &(list_set){0}};
	struct state *now = &next.states[STATE_NOW];
	int code;

	state_prune(now, boot_ns());
	code = gather_lists(controller, now->snapshot, &list_cache, err);
	return code ? code : advance(controller, &next, &list_cache, true, err);
}

void commit_deadline(struct controller *controller)
{
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct change change = {.kind = CHANGE_REVERT};
	struct error err;

	if (!history_is_pending(&controller->history))
		return;
	if (controller->history.deadline_ns > boot_ns()) {
		set_timer(controller, controller->history.deadline_ns);
	} else if (commit_change(controller, &change, NULL, &outcome, &err)) {
		error_wrap(&err, 0, "cannot take back the change that was not confirmed");
		controller_trouble(controller, TROUBLE_REVERT, err.text);
		set_timer(controller, boot_ns() + RETRY_NS);
	}
}
