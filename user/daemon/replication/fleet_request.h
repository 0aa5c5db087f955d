/*
 * A change for the fleet, from its request to its answer. One with many prefixes takes several
 * writes.
 */
#pragma once

#include <sys/queue.h>

#include "daemon/control/control.h"
#include "daemon/replication/receive.h"

struct fleet_request {
	TAILQ_ENTRY(fleet_request) siblings;
	struct change change;
	struct client *client; /* NULL for bans that were earned here */
	unsigned int attempts; /* at the same batch */

	size_t sent_prefixes;
	size_t proposed_prefixes; /* those of the batch under way too */
	size_t sent_records;
	string_list lines; /* what has changed here */
	string_list sent;
};

/* Makes the next batch. With no records, there is nothing left to send. */
int fleet_request_propose(struct fleet_request *request, struct committer *committer,
			  log_record_list *items, struct error *err);

/* For a batch that Redis has stored. True if it was the last. */
bool fleet_request_take(struct fleet_request *request, struct receiver *receiver,
			const log_record_list *items);

/* Each ends the request, and frees it. The first takes `standing`, as in a status. */
void fleet_request_answer(struct fleet_request *request, const struct committer *committer,
			  json_t *standing);
void fleet_request_fail(struct fleet_request *request, const char *cause, bool may_be_stored);
void fleet_request_refuse(struct fleet_request *request, const struct error *err);
