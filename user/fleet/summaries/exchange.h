/*
 * The exchange of summaries through Redis. Every host sends heartbeats, and learns from their
 * replies whether a question is open. It then publishes a summary, which the asker fetches.
 *
 * Questions have numbers that grow, so a summary says which question it answers.
 */
#pragma once

#include "fleet/summaries/summary.h"
#include "redis/redis.h"

#define HOST_ID_BYTES	   16
#define EXCHANGE_MAX_FETCH 8 /* summaries in one reply, so that none holds up Redis or the loop */

/* What is known of one host while a question is open. */
struct asked_host {
	char id[HOST_ID_BYTES + 1];
	json_t *name;
	bool has_heartbeat; /* else it runs a release that has none */
	uint64_t silent_ms; /* since its last one */

	uint64_t answered; /* the question that its summary answers; 0 if none was fetched */
	uint64_t age_ms;
	json_t *summary; /* from summary_read(); or NULL, and then `flaw` says why */
	json_t *flaw;
};

struct question_round {
	uint64_t question;
	uint64_t left_out; /* hosts beyond the limit of summaries.lua */
	VECTOR(struct asked_host) hosts;
};

void question_round_free(struct question_round *round);

void exchange_heartbeat(struct redis *redis, const char *id, const char *name,
			redis_callback *callback, void *context);

/* From the reply to a heartbeat: the number of the view's open question, or 0. */
uint64_t exchange_open_question(const redisReply *reply, enum view view);

void exchange_publish(struct redis *redis, enum view view, const char *id, uint64_t question,
		      const char *text, redis_callback *callback, void *context);

void exchange_ask(struct redis *redis, enum view view, redis_callback *callback, void *context);
int exchange_take_hosts(const redisReply *reply, struct question_round *round, struct error *err);

/* Fetches those summaries of these hosts that answer the question `least`, or a later one. */
void exchange_fetch(struct redis *redis, enum view view, const string_list *ids, uint64_t least,
		    redis_callback *callback, void *context);
int exchange_take_summaries(const redisReply *reply, struct question_round *round,
			    struct error *err);
