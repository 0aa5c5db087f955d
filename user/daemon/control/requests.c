#include "daemon/control/requests.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "daemon/control/explain.h"
#include "daemon/control/report.h"
#include "daemon/control/report_overrides.h"

#include "daemon/bans/listing.h"
#include "daemon/bans/named.h"
#include "policy/text.h"

static void handle_status(struct requests *requests, struct client *client, const json_t *request)
{
	(void)request;
	client_answer(client, status_json(requests->status));
}

static void handle_explain(struct requests *requests, struct client *client, const json_t *request)
{
	struct error err;
	json_t *answer;

	if (explain_answer(requests->committer->datapath, state_in_force(requests->committer),
			   &requests->committer->bans->list, request, &answer, &err))
		client_fail(client, &err);
	else
		client_answer(client, answer);
}

static void handle_show(struct requests *requests, struct client *client, const json_t *request)
{
	const struct snapshot *snapshot = state_in_force(requests->committer)->snapshot;
	AUTO_FREE char *yaml = NULL;

	if (json_is_true(json_object_get(request, "json"))) {
		client_answer(client, policy_to_json(snapshot_lasting(snapshot)));
		return;
	}
	yaml = report_policy_text(snapshot);
	client_answer(client, json_text(yaml));
}

static struct ban_sources ban_sources_of(const struct committer *committer)
{
	return (struct ban_sources){&committer->bans->list,
				    &state_in_force(committer)->runtime->entries.allows,
				    committer->datapath};
}

static json_t *list_bans(const struct requests *requests)
{
	const struct ban_sources sources = ban_sources_of(requests->committer);

	return report_bans(&sources,
			   &(struct ban_query){.most = SUMMARY_MAX_ROWS + 1, .is_only_page = true});
}

static json_t *list_incidents(const struct requests *requests)
{
	return json_pack("{so}", "incidents", incidents_list(requests->status->incidents));
}

/* A summary needs only SUMMARY_MAX_ROWS rows of a list, and one more to tell that it is cut. */
json_t *requests_report(void *context, enum view view)
{
	const struct requests *requests = context;

	if (view == VIEW_STATUS)
		return status_json(requests->status);
	return view == VIEW_BANS ? list_bans(requests) : list_incidents(requests);
}

static void handle_bans(struct requests *requests, struct client *client, const json_t *request)
{
	const struct ban_sources sources = ban_sources_of(requests->committer);
	struct error err;
	json_t *page;

	if (report_bans_asked(&sources, request, false, &page, &err))
		client_fail(client, &err);
	else
		client_answer(client, page);
}

static void handle_named_ban(struct committer *committer, struct client *client,
			     struct change *change)
{
	CLEANUP(outcome_free) struct outcome outcome = {0};
	struct error err;

	if (named_ban_change(committer, change, ORIGIN_ROOT, client_author(client), &outcome,
			     &err)) {
		client_fail(client, &err);
		return;
	}
	manual_bans_sync(committer->bans);
	metrics_expire(committer->metrics);
	client_answer(client,
		      report_outcome(&outcome.changes, &committer->history, committer->health));
}

static void handle_top(struct requests *requests, struct client *client, const json_t *request)
{
	json_t *answer = watch_top(requests->watch, request);

	json_object_update_new(answer, status_json(requests->status));
	client_answer(client, answer);
}

static void handle_monitor(struct requests *requests, struct client *client, const json_t *request)
{
	watch_monitor(requests->watch, client, request);
}

static void handle_incidents(struct requests *requests, struct client *client,
			     const json_t *request)
{
	const struct incidents *incidents = requests->status->incidents;
	uint64_t id = number_at(request, "id");
	json_t *answer = id ? incidents_get(incidents, id) : list_incidents(requests);
	struct error err;

	if (answer) {
		client_answer(client, answer);
		return;
	}
	error_set(&err, -ENOENT,
		  "there is no incident %" PRIu64 "; `weir incidents` lists those that are kept",
		  id);
	client_fail(client, &err);
}

/* The client knows that all is gone when its connection closes. */
static void handle_detach(struct requests *requests, struct client *client, const json_t *request)
{
	(void)client, (void)request;
	requests->wants_detach = true;
	event_base_loopbreak(requests->base);
}

static const struct {
	const char *command;
	void (*handle)(struct requests *requests, struct client *client, const json_t *request);
} handlers[] = {
	{"status", handle_status},   {"show", handle_show},	      {"bans", handle_bans},
	{"explain", handle_explain}, {"detach", handle_detach},	      {"top", handle_top},
	{"monitor", handle_monitor}, {"incidents", handle_incidents},
};

void requests_handle(void *context, struct client *client, const json_t *request)
{
	const char *command = json_string_value(json_object_get(request, "command"));
	CLEANUP(change_free) struct change change = {0};
	struct requests *requests = context;
	struct error err;
	int code;

	if (requests->is_closed) {
		error_set(&err, -ECANCELED, "the controller is ending; nothing was changed");
		client_fail(client, &err);
		return;
	}
	requests->count++;
	for (enum view view = 0; view < VIEW_COUNT; view++) {
		if (!strcmp(command, view_names[view]) &&
		    json_is_true(json_object_get(request, "fleet"))) {
			gatherer_ask(requests->gatherer, view, client);
			return;
		}
	}
	for (size_t i = 0; i < ARRAY_SIZE(handlers); i++) {
		if (!strcmp(command, handlers[i].command)) {
			handlers[i].handle(context, client, request);
			return;
		}
	}
	if ((code = change_read(request, &change, &err)) == -ENOENT)
		error_set(&err, code, "the controller, version " WEIR_VERSION ", has no command %s",
			  text_quote(command).text);
	if (code)
		client_fail(client, &err);
	else if (change.fleet)
		replicator_submit(requests->replicator, &change, client);
	else if (change.by)
		handle_named_ban(requests->committer, client, &change);
	else
		queue_submit(requests->queue, &change, client);
}
