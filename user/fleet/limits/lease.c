#include "fleet/limits/lease.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/log.h"
#include "policy/values/units.h"

/* How long a new rule waits for Redis before `on-outage` applies. */
#define FIRST_ANSWER_NS (500 * NS_PER_MS)

/* The longest that a new rule runs on an advance: enough for other hosts to give up a part. */
#define LONGEST_ADVANCE_NS (2 * NS_PER_SECOND)

static const struct lease_kind *kind_of(const struct rule *rule)
{
	static const struct lease_kind *const of_totals[] = {
		[ALGORITHM_TOKEN_BUCKET] = &total_kind,
		[ALGORITHM_LEAKY_BUCKET] = &total_kind,
		[ALGORITHM_FIXED_WINDOW] = &quota_kind,
		[ALGORITHM_SLIDING_WINDOW] = &count_share_kind,
		[ALGORITHM_SLIDING_LOG] = &count_share_kind,
		[ALGORITHM_CONNECTIONS] = &count_share_kind,
	};

	return rule->per ? &sources_kind : of_totals[rule->algorithm];
}

/* Hosts' limits for a rule are compared only if they have the same kind, unit and algorithm. */
static json_t *class_of(const struct lease *lease)
{
	return json_sprintf("%s %s %d", lease->kind->name, lease_unit(lease), lease->algorithm);
}

static uint64_t digest_of(const struct rule *rule)
{
	static const char *const left_out[] = {"on-outage", "max-sources", "rate", "burst"};
	json_auto_t *keys = rule_to_json(rule);
	AUTO_FREE char *text = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(left_out); i++)
		json_object_del(keys, left_out[i]);
	/* The same limit can be written in several ways. */
	json_object_set_new(keys, "limit",
			    json_sprintf("%d %" PRIu64 " %" PRIu64 " %" PRIu64, rule->rate.unit,
					 rule->rate.count, rule->rate.period_ns, rule->burst));
	text = json_dumps(keys, JSON_COMPACT | JSON_SORT_KEYS);
	return checksum_of(text, strlen(text));
}

static json_t *limit_to_json(const struct lease *lease, const struct rule *rule)
{
	AUTO_FREE char *text = rule_describe_limit(rule);

	return json_pack("{so sI so sI so ss}", "class", class_of(lease), "count",
			 (json_int_t)rule->rate.count, "period_ns",
			 json_sprintf("%" PRIu64, rule->rate.period_ns), "burst",
			 (json_int_t)rule->burst, "digest", json_sprintf("%" PRIx64, lease->digest),
			 "text", text);
}

static int rate_compare(const struct rate *a, const struct rate *b)
{
	unsigned __int128 left = (unsigned __int128)a->count * b->period_ns;
	unsigned __int128 right = (unsigned __int128)b->count * a->period_ns;

	return (left > right) - (left < right);
}

/* Puts in force the stricter of the rule's own limit and this one. */
static void set_stricter_limit(struct lease *lease, struct rule_limit terms)
{
	struct share *share = &lease->share;
	bool slower = rate_compare(&terms.rate, &lease->own.rate) < 0;

	share->rate = lease->own.rate;
	if (slower) {
		share->rate.count = terms.rate.count;
		share->rate.period_ns = terms.rate.period_ns;
		share->rate.stretch = 1;
	}
	share->burst = lease->kind == &total_kind || lease->algorithm == ALGORITHM_TOKEN_BUCKET
			       ? MIN(terms.burst, lease->own.burst)
			       : share->rate.count;
	/* A key's log has room only for the rule's own count. */
	if (lease->kind == &sources_kind && lease->algorithm == ALGORITHM_SLIDING_LOG)
		share->burst = share->rate.count = MIN(share->burst, lease->own.burst);
	share->checkpoint[CHECKPOINT_IS_IMPOSED] = slower || share->burst < lease->own.burst;
}

static bool read_kernel(const char *name, const struct round *round, struct share_reading *reading)
{
	return share_read(round->datapath, name, reading) && reading->share.rate.period_ns;
}

void lease_open(struct lease *lease, const struct rule *rule, const json_t *stored,
		const struct round *round)
{
	struct share *share = &lease->share;

	*lease = (struct lease){
		.kind = kind_of(rule),
		.own = {rule->rate, rule->burst},
		.algorithm = rule->algorithm,
		.slots = rule->slots,
		.warm_up_ns = rule->warm_up_ns,
		.max_delay_ns = rule->max_delay_ns,
		.on_outage = rule->on_outage,
		.digest = digest_of(rule),
	};
	memcpy(lease->name, rule->name, sizeof(lease->name));
	lease->terms = limit_to_json(lease, rule);
	if (read_kernel(rule->name, round, &lease->reading)) {
		*share = lease->reading.share;
		share->credit = 0;
		set_stricter_limit(lease, share->checkpoint[CHECKPOINT_IS_IMPOSED]
						  ? (struct rule_limit){share->rate, share->burst}
						  : lease->own);
		return;
	}
	set_stricter_limit(lease, lease->own);
	share->checkpoint[CHECKPOINT_EXPIRES_NS] = round->now_ns + FIRST_ANSWER_NS;
	if (!json_equal(json_object_get(stored, "class"), json_object_get(lease->terms, "class")))
		stored = NULL;
	if (!stored)
		lease->advance_until_ns = round->now_ns + LONGEST_ADVANCE_NS;
	lease->is_joining = !round->hosts;
	if (lease->kind->start)
		lease->kind->start(lease, stored);
}

void lease_close(struct lease *lease)
{
	json_decref(lease->terms);
	free(lease->disagreement);
	free(lease->watched.items);
	*lease = (struct lease){0};
}

bool lease_fits(const struct lease *lease, const struct rule *rule, const struct round *round)
{
	struct share_reading reading;

	return lease->digest == digest_of(rule) && lease->on_outage == rule->on_outage &&
	       read_kernel(rule->name, round, &reading);
}

void lease_refresh(struct lease *lease, struct round *round)
{
	const struct share_reading before = lease->reading;
	uint64_t *checkpoint = lease->share.checkpoint;

	share_read(round->datapath, lease->name, &lease->reading);
	round->now_ns = boot_ns();
	demand_observe(&lease->demand,
		       lease->kind->count ? lease->kind->count(lease, &before)
					  : lease->reading.demand,
		       lease_packet(lease), round->now_ns);
	if (round->is_cut_off && !checkpoint[CHECKPOINT_EPOCH])
		checkpoint[CHECKPOINT_EXPIRES_NS] =
			MIN(checkpoint[CHECKPOINT_EXPIRES_NS], round->now_ns);
	if (lease->kind->refresh)
		lease->kind->refresh(lease, round);
}

json_t *lease_ask(struct lease *lease, struct round *round)
{
	json_t *report = lease->kind->ask(lease, round);

	json_object_update_new(
		report, json_pack("{ss ss sI sf}", "name", lease->name, "kind", lease->kind->name,
				  "epoch", (json_int_t)lease->share.checkpoint[CHECKPOINT_EPOCH],
				  "packet", lease_packet(lease)));
	return report;
}

int lease_check(const struct lease *lease, const struct rule_answer *answer, struct error *err)
{
	uint64_t most = lease->own.rate.unit == UNIT_BYTES ? RATE_MAX_BYTES : RATE_MAX_PACKETS;

	if (strcmp(answer->kind, lease->kind->name) != 0 || answer->terms.rate.count > most ||
	    answer->terms.burst > lease->own.burst ||
	    rate_a_second(&answer->terms.rate) > rate_a_second(&lease->own.rate) * (1 + 1e-9) ||
	    json_array_size(answer->debts) != lease->asked)
		return error_set(err, -EBADMSG, "the reply from Redis does not fit rule %s",
				 lease->name);
	return 0;
}

static char *describe_disagreement(const struct lease *lease, const struct rule_answer *answer)
{
	const struct share *share = &lease->share;
	const char *own = json_string_value(json_object_get(lease->terms, "text"));

	if (!strcmp(answer->dissent, own))
		return memory_format("%s has the same limit, but other keys", answer->dissenter);
	return memory_format("%s has %s; in force here: %s, burst %s", answer->dissenter,
			     answer->dissent, rate_format(&share->rate).text,
			     size_format(share->rate.unit, share->burst).text);
}

static void note_disagreement(struct lease *lease, const struct rule_answer *answer)
{
	char *text = answer->dissenter ? text_defuse(describe_disagreement(lease, answer)) : NULL;

	if (text && !lease->disagreement)
		log_line("hosts disagree about rule %s: %s", lease->name, text);
	free(lease->disagreement);
	lease->disagreement = text;
}

void lease_take(struct lease *lease, const struct rule_answer *answer, uint64_t expires_ns,
		struct round *round)
{
	set_stricter_limit(lease, answer->terms);
	note_disagreement(lease, answer);
	/*
	 * A host that joins finds the whole limit in use, so its advance would be on top of that.
	 */
	if (lease->is_joining)
		lease->advance_until_ns = 0;
	lease->share.checkpoint[CHECKPOINT_EXPIRES_NS] = expires_ns;
	lease->share.checkpoint[CHECKPOINT_HOSTS] = round->hosts;
	lease->share.checkpoint[CHECKPOINT_EPOCH] = MAX(answer->epoch, 1);
	lease->kind->take(lease, answer, round);
	if (answer->is_short)
		round_hurry(round, round->interval_ns / 2);
}

struct share lease_share(struct lease *lease, const struct round *round)
{
	struct share share = lease->share;

	lease->share.credit = 0;
	share.rule = lease->name;
	share.on_outage = lease->on_outage;
	share.ends_ns = share.checkpoint[CHECKPOINT_EXPIRES_NS];
	share.rolls_ns = 0;
	if (lease->kind->plan_roll)
		lease->kind->plan_roll(lease, round, &share);
	return share;
}

json_t *lease_save(const struct lease *lease)
{
	json_t *stored = lease->kind->save ? lease->kind->save(lease) : NULL;

	if (stored)
		json_object_set_new(stored, "class", class_of(lease));
	return stored;
}

json_t *lease_describe(const struct lease *lease, bool is_cut_off)
{
	const char *state = lease->is_granted ? "leased" : "starting";
	json_t *report;

	if (is_cut_off || boot_ns() >= lease->share.checkpoint[CHECKPOINT_EXPIRES_NS])
		state = "outage";
	report = json_pack("{ss ss ss sf ss?}", "name", lease->name, "state", state, "unit",
			   lease_unit(lease), "demand", demand_rate(&lease->demand), "disagreement",
			   lease->disagreement);
	json_object_update_new(report, lease->kind->describe(lease));
	return report;
}
