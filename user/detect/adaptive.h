/*
 * Runs a detector for each adaptive rule of a datapath, and puts their signatures in force. The
 * controller and `replay` both use it, each on its own clock.
 */
#pragma once

#include <jansson.h>

#include "datapath/datapath.h"
#include "detect/baseline.h"

/* How often adaptive_tick() is due while adaptive_is_busy(). Else twice a second will do. */
#define ADAPTIVE_TICK_NS (50 * NS_PER_MS)

struct adaptive;

/* What has been learnt for one rule. */
struct rule_baseline {
	char rule[RULE_NAME_MAX + 1];
	uint64_t match_digest; /* it holds only while the rule matches the same packets */
	struct baseline baseline;
};

typedef VECTOR(struct rule_baseline) baseline_list;

/* `signature` is from signature_json(). */
typedef void signature_handler(void *context, const char *rule, const json_t *signature,
			       uint64_t now_ns);

/* A policy must be in force. Takes the baselines. `on_found` hears of each new signature. */
struct adaptive *adaptive_open(struct datapath *datapath, baseline_list *stored,
			       signature_handler *on_found, void *context);

/* Leaves the signatures in force. Takes NULL too. */
void adaptive_close(struct adaptive *adaptive);

/* Call after each change of the policy. */
void adaptive_follow(struct adaptive *adaptive);

/* Call after events_read(), which hands it the samples. */
void adaptive_tick(struct adaptive *adaptive, uint64_t now_ns);

bool adaptive_has_rules(const struct adaptive *adaptive);
bool adaptive_is_busy(const struct adaptive *adaptive, uint64_t now_ns);

/*
 * Null for a rule that is not adaptive. Else {learnt, signatures: [{words, keys, exact,
 * usual_share}]}, where `learnt` counts usual packets. The caller owns it.
 */
json_t *adaptive_report(const struct adaptive *adaptive, const char *name);

/* A copy. */
baseline_list adaptive_baselines(const struct adaptive *adaptive);
void baselines_free(baseline_list *baselines);
