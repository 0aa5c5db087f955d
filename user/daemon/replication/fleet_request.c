#include "daemon/replication/fleet_request.h"

#include <errno.h>
#include <stdlib.h>

#include "base/log.h"
#include "daemon/bans/unban.h"
#include "daemon/control/report.h"
#include "state/replica/propose.h"

static char *describe_author(const struct committer *committer, const struct fleet_request *request)
{
	CLEANUP(strings_free) string_list degraded = {0};
	json_auto_t *fleet = fleet_report(committer->fleet, &degraded);

	return memory_format("%s%s on %s",
			     request->client ? client_author(request->client) : "rule ",
			     request->client ? "" : request->change.rule, text_at(fleet, "name"));
}

int fleet_request_propose(struct fleet_request *request, struct committer *committer,
			  log_record_list *items, struct error *err)
{
	AUTO_FREE char *author = describe_author(committer, request);
	CLEANUP(state_release) struct state after = {0};
	struct change *change = &request->change;
	const struct proposal proposal = {&committer->history,
					  change,
					  &after,
					  author,
					  history_redis_ms(&committer->history, boot_ns()),
					  &committer->bans->list};
	int code = 0;

	unban_expand(change, &committer->bans->list);
	if (change->prefixes.count > CHANGE_LOG_MAX_KEYS)
		return error_set(
			err, -E2BIG,
			"a fleet holds at most %d bans and allows; put them in a list file",
			CHANGE_LOG_MAX_KEYS);
	if (request->client && !request->sent_prefixes &&
	    (code = commit_rehearse(committer, change, &after, err)))
		return code;
	if (!change->prefixes.count && !change->is_sweeping)
		return propose(&proposal, items, err);
	request->proposed_prefixes = request->sent_prefixes;
	return propose_prefixes(&proposal, &request->proposed_prefixes, items, err);
}

bool fleet_request_take(struct fleet_request *request, struct receiver *receiver,
			const log_record_list *items)
{
	enum change_kind kind = request->change.kind;

	receive_own(receiver, items, request->sent_records ? NULL : &request->lines);
	for (size_t i = 0; i < items->count; i++) {
		const char *log_key = items->items[i].log_key;
		const struct replica_entry *entry =
			replica_find(receiver->committer->history.replica, log_key);

		if (request->sent_records++ >= MOST_PREFIX_LINES)
			continue;
		lines_add(&request->sent, "%s%s",
			  kind == CHANGE_UNBAN || kind == CHANGE_UNALLOW ? "un" : "", log_key);
		if (entry && entry->failure)
			lines_add(&request->lines, "%s is not in force on this host: %s", log_key,
				  entry->failure);
	}
	request->attempts = 0;
	request->sent_prefixes = request->proposed_prefixes;
	return request->sent_prefixes == request->change.prefixes.count;
}

static void request_free(struct fleet_request *request)
{
	change_free(&request->change);
	strings_free(&request->lines);
	strings_free(&request->sent);
	free(request);
}

void fleet_request_answer(struct fleet_request *request, const struct committer *committer,
			  json_t *standing)
{
	json_auto_t *result = NULL;

	if (!request->sent_records && request->change.kind == CHANGE_BAN)
		lines_add(&request->lines,
			  "the fleet has a longer ban; to shorten it, unban it first");
	lines_add_rest(&request->sent, request->sent_records);
	result = report_outcome(&request->lines, &committer->history, committer->health);
	json_object_update_new(result, json_pack("{so so}", "sent", report_lines(&request->sent),
						 "standing", standing));
	if (request->client)
		client_answer(request->client, json_incref(result));
	request_free(request);
}

void fleet_request_fail(struct fleet_request *request, const char *cause, bool may_be_stored)
{
	struct error err;

	if (request->sent_prefixes)
		error_set(&err, -EIO,
			  "%s; the first %zu of the %zu prefixes were sent, and it is safe to send "
			  "all again",
			  cause, request->sent_prefixes, request->change.prefixes.count);
	else
		error_set(&err, -EIO, "%s; %s", cause,
			  may_be_stored
				  ? "Redis may have stored the change, and then every host gets it"
				  : "nothing was changed");
	if (request->client)
		client_fail(request->client, &err);
	else
		log_line("automatic bans of rule %s hold only on this host: %s",
			 request->change.rule, cause);
	request_free(request);
}

void fleet_request_refuse(struct fleet_request *request, const struct error *err)
{
	if (!request->client || request->sent_prefixes) {
		fleet_request_fail(request, err->text, false);
		return;
	}
	client_fail(request->client, err);
	request_free(request);
}
