/* Parses and checks the reply of sync.lua. Nothing here needs a socket or a kernel. */
#pragma once

#include <hiredis/hiredis.h>
#include <jansson.h>

#include "policy/policy.h"

/* Shares are whole parts of this, as in shares.lua. */
#define SHARE_WHOLE (1ull << 30)

/* A rule's limit. */
struct rule_limit {
	struct rate rate;
	uint64_t burst;
};

/* The reply for one rule. Fields that its kind of rule does not use are 0. */
struct rule_answer {
	const char *kind;
	struct rule_limit terms; /* the strictest in the fleet; it does not say in what unit */
	const char *dissenter;	 /* a host whose rule differs, or NULL */
	const char *dissent;	 /* its limit, for people */
	uint64_t epoch;		 /* changes when Redis loses the rule's allocation table */
	bool is_short;		 /* more is due to this host than it could be given */
	uint64_t share;		 /* in parts of the whole */
	uint64_t credit;	 /* burst that comes with a larger share, in the same parts */
	uint64_t window;	 /* of a quota */
	uint64_t left_us;	 /* of that window */
	uint64_t shift_ms;	 /* by how much its windows have been stretched in all */
	uint64_t allowance;	 /* this host's part of that window, or its count share */
	uint64_t next_allowance; /* its part of the next window */
	uint64_t drawn;		 /* of the window's count, by all hosts together */
	const json_t *debts; /* for each key asked about, a number or an array of pairs; or NULL */
};

struct answer {
	uint64_t origin;  /* of the fleet's clock */
	uint64_t time_ms; /* by that clock */
	uint64_t hosts;
	uint64_t interval_ms;
	uint64_t lease_ms;
	bool has_namesake;
	json_t *members; /* [{"name", "weight"}] */
	VECTOR(struct rule_answer) rules;
	json_t *document; /* owns the strings */
};

/* Call answer_free() after an error too. */
int answer_parse(const redisReply *reply, struct answer *answer, struct error *err);
void answer_free(struct answer *answer);
