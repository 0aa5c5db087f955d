#include "state/replica/apply.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "state/draft.h"

struct enacting {
	struct enactment *enactment;
	struct ledger *ledger;
	const struct policy *file;
	struct draft drafts[STATE_FILE]; /* with no state where the history has none */
	uint64_t now_ns;
	uint64_t now_ms;
};

struct arrival {
	const struct standing_item *item;
	struct decree decree;
};

/* Only the state in force can refuse; the others take what they can. */
static int apply(struct enacting *in, const struct change *change, uint64_t made_ms,
		 struct error *err)
{
	uint64_t passed_ms = in->now_ms > made_ms ? in->now_ms - made_ms : 0;
	uint64_t until_ns = change->for_ns ? 0 : FOREVER_NS;
	struct error ignored;
	int code;

	if (change->for_ns && passed_ms <= (change->for_ns - 1) / NS_PER_MS)
		until_ns = in->now_ns + change->for_ns - passed_ms * NS_PER_MS;
	if ((code = draft_apply(&in->drafts[STATE_NOW], change, until_ns, err)))
		return code;
	for (enum state_id id = STATE_NOW + 1; id < STATE_FILE; id++)
		if (in->drafts[id].state)
			draft_apply(&in->drafts[id], change, until_ns, &ignored);
	return 0;
}

/* Takes the request, which this host has captured. */
static int apply_captured(struct enacting *in, json_t *request, uint64_t made_ms, struct error *err)
{
	CLEANUP(change_free) struct change change = {0};
	int code = change_read(request, &change, err);

	json_decref(request);
	return code ? code : apply(in, &change, made_ms, err);
}

static int return_to_file(struct enacting *in, const struct change *change, struct error *err)
{
	return apply_captured(
		in, subject_capture(change, in->file, &(struct runtime_entries){0}, 0), 0, err);
}

/* Each `set` repeats the keys of the one before, unless an `undo` came between that we missed. */
static bool follows_missed_undo(const struct change *change, const struct decree *held)
{
	if (!held->json || change->kind != CHANGE_SET || change->source.count ||
	    held->change.kind == CHANGE_UNDO)
		return false;
	for (size_t i = 0; i < held->change.arguments.count; i++)
		if (!arguments_have(&change->arguments,
				    argument_key(held->change.arguments.items[i])))
			return true;
	return held->change.kind != CHANGE_SET;
}

static int apply_decree(struct enacting *in, const char *subject, const struct decree *decree,
			struct error *err)
{
	CLEANUP(decree_free) struct decree held = ledger_decree(in->ledger, subject, in->now_ms);
	const struct change *change = &decree->change;
	int code;

	if (change->kind == CHANGE_UNDO)
		return return_to_file(in, change, err);
	if (follows_missed_undo(change, &held) && (code = return_to_file(in, change, err)))
		return code;
	if (change->kind == CHANGE_UNBAN)
		*vector_add(&in->enactment->unbanned) = change->prefixes.items[0];
	return apply(in, change, decree->made_ms, err);
}

static void note_way_back(struct enacting *in, struct holding *holding, const struct change *change)
{
	const struct draft *now = &in->drafts[STATE_NOW];
	json_auto_t *request = subject_capture(change, &now->policy, &now->orders, in->now_ns);

	holding->back = json_dumps(request, JSON_COMPACT);
	holding->back_made_ms = in->now_ms;
}

static int carry_out(struct enacting *in, struct holding *holding, const struct decree *decree,
		     struct error *err)
{
	CLEANUP(decree_free) struct decree standing = decree_in_force(decree, in->now_ms);
	const char *subject = holding->item.subject;
	bool waits = decree->deadline_ms > in->now_ms;
	int code;

	if (waits && !holding->back)
		note_way_back(in, holding, &decree->change);
	if (!waits && decree->deadline_ms && holding->back) {
		if ((code = apply_captured(in, json_loads(holding->back, 0, NULL),
					   holding->back_made_ms, err)))
			return code;
		lines_add(&in->enactment->log, "revert for the fleet, as it was not confirmed: %s",
			  subject);
	}
	if (!waits)
		free(TAKE(holding->back));
	if (!standing.json)
		return 0;
	if ((code = apply_decree(in, subject, &standing, err)))
		return code;
	in->enactment->is_guarded |= !standing.change.force;
	*vector_add(&in->enactment->log) = decree_describe(&standing);
	return 0;
}

static void take_one(struct enacting *in, const struct arrival *arrival)
{
	struct holding *holding = ledger_place(in->ledger, arrival->item->subject);
	const struct decree *decree = &arrival->decree;
	const char *failure = in->enactment->refusal;
	bool is_new = strcmp(holding->item.text, arrival->item->text) != 0;
	struct error err;

	if (!failure && carry_out(in, holding, decree, &err))
		failure = err.text;
	if (failure && (is_new || !holding->failure || strcmp(holding->failure, failure) != 0)) {
		AUTO_FREE char *line = decree_describe(decree);

		lines_add(&in->enactment->log, "degraded: cannot apply %s: %s", line, failure);
	}
	free(holding->failure);
	holding->failure = failure ? memory_format("%s", failure) : NULL;
	free(holding->item.text);
	holding->item.text = memory_format("%s", arrival->item->text);
	holding->item.ends_ms = decree_kept_until(decree);
	holding->version = decree->version;
	holding->deadline_ms = decree->deadline_ms > in->now_ms ? decree->deadline_ms : 0;
}

/* Rules come before the overrides and pauses that need them. */
static int compare_arrivals(const void *a, const void *b)
{
	const struct decree *first = &((const struct arrival *)a)->decree;
	const struct decree *second = &((const struct arrival *)b)->decree;
	int order = (int)subject_kind(&first->change) - (int)subject_kind(&second->change);

	return order ? order
		     : (first->version > second->version) - (first->version < second->version);
}

static void take_all(struct enacting *in)
{
	const struct enactment *enactment = in->enactment;
	AUTO_FREE struct arrival *arrivals = memory_zeroed(enactment->count, sizeof(*arrivals));
	struct error ignored;
	size_t count = 0;

	for (size_t i = 0; i < enactment->count; i++) {
		arrivals[count].item = &enactment->items[i];
		if (decree_read(arrivals[count].item, STANDING_FOREVER_MS, &arrivals[count].decree,
				&ignored))
			decree_free(&arrivals[count].decree);
		else
			count++;
	}
	qsort(arrivals, count, sizeof(*arrivals), compare_arrivals);
	for (size_t i = 0; i < count; i++) {
		take_one(in, &arrivals[i]);
		decree_free(&arrivals[i].decree);
	}
}

int enact(struct history *history, struct enactment *enactment, uint64_t now_ns, struct error *err)
{
	struct state *states = history->states;
	struct enacting in = {.enactment = enactment,
			      .ledger = ledger_own(&history->ledger),
			      .file = &states[STATE_FILE].plan->policy,
			      .now_ns = now_ns,
			      .now_ms = history_redis_ms(history, now_ns)};
	int code = 0;

	for (enum state_id id = 0; enactment->count && id < STATE_FILE; id++)
		if (states[id].plan)
			in.drafts[id] = draft_start(&states[id]);
	take_all(&in);
	ledger_forget_ended(in.ledger, in.now_ms);
	for (enum state_id id = 0; id < STATE_FILE; id++) {
		if (!code && in.drafts[id].state)
			code = draft_finish(&in.drafts[id], now_ns, err);
		draft_free(&in.drafts[id]);
		for (enum state_id other = 0; states[id].plan && other < id; other++)
			state_share(&states[id], &states[other]);
	}
	return code;
}

/* What has failed before stays out, lest the kernel refuse the whole plan; it is tried later. */
int enact_over_plan(struct history *history, struct plan *plan, uint64_t now_ns,
		    struct plan **result, struct error *err)
{
	CLEANUP(history_free) struct history bare = {.redis_offset_ms = history->redis_offset_ms};
	CLEANUP(enactment_free) struct enactment enactment = {0};
	CLEANUP(standing_list_free) standing_list items = {0};
	struct state *state = &bare.states[STATE_NOW];
	int code;

	if (!ledger_belongs(history->ledger, &plan->policy) ||
	    !ledger_count_in_policy(history->ledger)) {
		*result = plan_hold(plan);
		return 0;
	}
	bare.ledger = ledger_hold(history->ledger);
	ledger_forget_ended(ledger_own(&bare.ledger), history_redis_ms(history, now_ns));
	for (size_t i = 0; i < bare.ledger->holdings.count; i++) {
		struct holding *holding = &bare.ledger->holdings.items[i];

		if (!subject_is_in_policy(holding->item.subject))
			continue;
		free(TAKE(holding->back));
		if (!holding->failure)
			standing_add(&items, holding->item.subject, holding->item.text, 0);
	}
	*state = state_empty();
	state_set_plan(state, plan_hold(plan));
	state_assign(&bare.states[STATE_FILE], state);
	enactment = (struct enactment){.items = items.items, .count = items.count};
	if ((code = enact(&bare, &enactment, now_ns, err)))
		return code;
	ledger_release(&history->ledger);
	history->ledger = TAKE(bare.ledger);
	*result = plan_hold(state->plan);
	return 0;
}

void enactment_free(struct enactment *enactment)
{
	strings_free(&enactment->log);
	free(enactment->unbanned.items);
}
