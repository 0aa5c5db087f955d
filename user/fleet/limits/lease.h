/*
 * A lease: this host's share of one fleet rule's limit, and when that expires. Each kind of rule
 * (total rate, count share, quota, rule with keys) has a table of operations, struct lease_kind.
 */
#pragma once

#include "datapath/fleet/shares.h"
#include "fleet/limits/answer.h"
#include "fleet/limits/demand.h"

/* The name of every Redis key starts with the version of its format. */
#define KEY_VERSION "v1:"

/* The words of share.checkpoint, which a controller that takes over finds in the kernel. */
enum checkpoint {
	CHECKPOINT_EXPIRES_NS,
	CHECKPOINT_IS_IMPOSED, /* the limit in force is another host's */
	CHECKPOINT_EPOCH, /* of the rule's allocation table in Redis; 0 until that has answered */
	CHECKPOINT_HOSTS, /* at the last sync */
	CHECKPOINT_OWN,	  /* this word and those after it belong to the lease's kind */
};

struct watched_key {
	struct heavy_key key;
	uint64_t until_ns;
};

struct lease {
	char name[RULE_NAME_MAX + 1];
	const struct lease_kind *kind;
	struct rule_limit own;
	enum algorithm algorithm;
	uint32_t slots;
	uint64_t warm_up_ns;
	uint64_t max_delay_ns;
	enum on_outage on_outage;
	uint64_t digest; /* of all in the rule that hosts should agree on */
	json_t *terms;	 /* the rule's limit, as members.lua compares it */

	struct share share; /* what is in force, or is about to be */
	struct share_reading reading;
	struct demand demand;
	bool is_granted;	   /* by Redis, to this controller */
	uint64_t advance_until_ns; /* see lease_has_advance() */
	bool is_joining;	   /* the host had not synced when the lease was opened */
	char *disagreement;

	/* For a total. */
	double released; /* burst that was given up, and that Redis has not been told of */
	uint64_t demand_at_release;
	double saved; /* burst that is the host's, but not yet in its bucket */
	uint64_t saved_ns;
	uint64_t demand_at_saving;

	/* For a count share. */
	uint64_t admitted; /* only grows */
	uint64_t refused_ns;
	uint64_t awaited; /* the size of the last packets, if they were refused */

	/* For a quota. */
	uint64_t drawn;

	/* For a rule with keys. */
	VECTOR(struct watched_key) watched;
	size_t asked; /* the first so many are in the request that is under way */
	uint64_t asked_ns;
};

/* The context of one sync with Redis or, during an outage, of one local refresh of the leases. */
struct round {
	struct datapath *datapath;
	uint64_t now_ns;
	uint64_t sent_ns;
	uint64_t delay_ns; /* until the next sync; a lease may shorten it */
	uint64_t interval_ns;
	uint32_t expected_hosts;
	uint64_t hosts; /* at the last sync, or 0 */
	size_t keyed_leases;
	bool is_leaving;
	bool is_cut_off;
	heavy_key_list heavy; /* before the request, keys' usage; after the reply, their debts */
	string_list keys;     /* the Redis keys of the request */
};

/* The operations of one kind of lease. Only `ask`, `take` and `describe` are required. */
struct lease_kind {
	const char *name; /* of its function in sync.lua */
	/* Called if the kernel has no share for the rule. `stored` is from `remember`, or NULL. */
	void (*start)(struct lease *lease, const json_t *stored);
	/* The counter of what comes to the rule, if that is not reading.demand. */
	uint64_t (*count)(struct lease *lease, const struct share_reading *before);
	/* Updates the lease from the kernel's reading and the time, with or without Redis. */
	void (*refresh)(struct lease *lease, struct round *round);
	/* Returns its part of the request, and adds the keys that that needs. */
	json_t *(*ask)(struct lease *lease, struct round *round);
	/*
	 * Applies the reply. Its limit is already in lease->share, and the old one in
	 * lease->reading.
	 */
	void (*take)(struct lease *lease, const struct rule_answer *answer, struct round *round);
	/*
	 * Sets when the kernel is to move on to the next share by itself, and what that share is.
	 * Also adds any advance to `share`.
	 */
	void (*plan_roll)(const struct lease *lease, const struct round *round,
			  struct share *share);
	json_t *(*save)(const struct lease *lease);
	json_t *(*describe)(const struct lease *lease);
};

extern const struct lease_kind total_kind, count_share_kind, quota_kind, sources_kind;

/* Resumes from the share that the kernel has for the rule or, if it has none, from `stored`. */
void lease_open(struct lease *lease, const struct rule *rule, const json_t *stored,
		const struct round *round);
void lease_close(struct lease *lease);

/* Whether it is for this very rule, and the kernel still has its share. */
bool lease_fits(const struct lease *lease, const struct rule *rule, const struct round *round);

void lease_refresh(struct lease *lease, struct round *round);
json_t *lease_ask(struct lease *lease, struct round *round);

/* Refuses an answer that is for another kind of rule, or would loosen this one. */
int lease_check(const struct lease *lease, const struct rule_answer *answer, struct error *err);
void lease_take(struct lease *lease, const struct rule_answer *answer, uint64_t expires_ns,
		struct round *round);

/* The share to give the kernel. Call it once for each shares_set(), since it spends the credit. */
struct share lease_share(struct lease *lease, const struct round *round);

/* NULL if there is nothing to keep. The caller owns what these return. */
json_t *lease_save(const struct lease *lease);
json_t *lease_describe(const struct lease *lease, bool is_cut_off);

/* Helpers for the kinds of lease, in kinds.c. */

/* "packets" or "bytes". */
const char *lease_unit(const struct lease *lease);

/* A usual packet, in the rule's unit. */
double lease_packet(const struct lease *lease);
double rate_a_second(const struct rate *rate);
bool lease_slides(const struct lease *lease);

/* The number of hosts to divide the limit by, for an even part. */
uint64_t lease_even_parts(const struct lease *lease, const struct round *round);

/*
 * A rule that is new to this host has an even part in advance, until Redis has granted its share.
 * That is not reported as held, so Redis divides the limit as it would without it.
 */
bool lease_has_advance(const struct lease *lease, const struct round *round);

/*
 * A random id for a count that the kernel starts from 0. Redis uses it to tell that count from what
 * this host used before.
 */
uint64_t claim_draw(void);

/* The next sync comes after at most that long. */
void round_hurry(struct round *round, uint64_t delay_ns);

/* Adds the key "v1:WHAT:RULE:UNIT" and `suffix` to the request. Returns its index in KEYS. */
int lease_add_key(const struct lease *lease, const char *what, const char *suffix,
		  struct round *round);
