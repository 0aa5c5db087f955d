#include "detect/adaptive.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "base/bytes.h"
#include "datapath/inspect/events.h"
#include "datapath/maps/signatures.h"
#include "detect/describe.h"
#include "detect/detector.h"

#define CPU_SLOTS 1024

struct watched_rule {
	char name[RULE_NAME_MAX + 1];
	uint64_t match_digest;
	uint32_t identity;
	size_t position;
	bool has_adopted;
	struct detector *detector;
};

struct adaptive {
	struct datapath *datapath;
	VECTOR(struct watched_rule) rules;
	signature_handler *on_found;
	void *context;
	uint32_t cpu_samples[CPU_SLOTS]; /* since the last count */
	uint64_t cpus_counted_ns;
};

static uint64_t match_digest(const struct rule *rule)
{
	static const char *const limit_keys[] = {"rate",  "burst",     "action",
						 "mark",  "per",       "max-sources",
						 "scope", "on-outage", "overrides"};
	struct rule bare = *rule;
	json_auto_t *keys = NULL;
	AUTO_FREE char *text = NULL;

	bare.overrides.count = 0;
	keys = rule_to_json(&bare);
	for (size_t i = 0; i < ARRAY_SIZE(limit_keys); i++)
		json_object_del(keys, limit_keys[i]);
	text = json_dumps(keys, JSON_COMPACT | JSON_SORT_KEYS);
	return checksum_of(text, strlen(text));
}

static struct watched_rule *find_rule(const struct adaptive *adaptive, const char *name)
{
	for (size_t i = 0; i < adaptive->rules.count; i++)
		if (!strcmp(adaptive->rules.items[i].name, name))
			return &adaptive->rules.items[i];
	return NULL;
}

static void on_sample(void *context, const struct rule_sample *sample)
{
	struct adaptive *adaptive = context;

	adaptive->cpu_samples[sample->cpu % CPU_SLOTS]++;
	for (size_t i = 0; i < adaptive->rules.count; i++)
		if (adaptive->rules.items[i].identity == sample->event.rule)
			detector_add(adaptive->rules.items[i].detector, sample);
}

static void free_rules(struct adaptive *adaptive)
{
	for (size_t i = 0; i < adaptive->rules.count; i++) {
		struct detector *detector = adaptive->rules.items[i].detector;

		if (detector)
			free(detector->baseline.packets.items);
		free(detector);
	}
	free(adaptive->rules.items);
}

void adaptive_follow(struct adaptive *adaptive)
{
	const struct policy *policy = datapath_policy(adaptive->datapath);
	__typeof__(adaptive->rules) rules = {0};

	for (size_t i = 0; i < policy->rules.count; i++) {
		const struct rule *rule = &policy->rules.items[i];
		struct watched_rule *old = find_rule(adaptive, rule->name), *watched;

		if (!rule->adaptive)
			continue;
		watched = vector_add(&rules);
		*watched = (struct watched_rule){
			.match_digest = match_digest(rule),
			.identity = signatures_rule_identity(adaptive->datapath, i),
			.position = i,
			.has_adopted = old && old->has_adopted};
		memcpy(watched->name, rule->name, sizeof(watched->name));
		watched->detector = old && old->match_digest == watched->match_digest
					    ? TAKE(old->detector)
					    : memory_zeroed(1, sizeof(struct detector));
	}
	free_rules(adaptive);
	adaptive->rules = rules;
}

struct adaptive *adaptive_open(struct datapath *datapath, baseline_list *stored,
			       signature_handler *on_found, void *context)
{
	struct adaptive *adaptive = memory_zeroed(1, sizeof(*adaptive));

	adaptive->datapath = datapath;
	adaptive->on_found = on_found;
	adaptive->context = context;
	adaptive_follow(adaptive);
	for (size_t i = 0; i < stored->count; i++) {
		struct watched_rule *rule = find_rule(adaptive, stored->items[i].rule);

		if (!rule || rule->match_digest != stored->items[i].match_digest ||
		    rule->detector->baseline.packets.items)
			continue;
		rule->detector->baseline = stored->items[i].baseline;
		stored->items[i].baseline = (struct baseline){0};
	}
	baselines_free(stored);
	events_route_rule_samples(datapath, on_sample, adaptive);
	return adaptive;
}

void adaptive_close(struct adaptive *adaptive)
{
	if (!adaptive)
		return;
	events_route_rule_samples(adaptive->datapath, NULL, NULL);
	free_rules(adaptive);
	free(adaptive);
}

static json_t *held_json(const struct held_signature *held)
{
	json_t *json = signature_json(&held->signature);

	json_object_set_new(json, "usual_share", json_real(round(1e4 * held->usual_share) / 1e4));
	return json;
}

static void tick_rule(struct adaptive *adaptive, struct watched_rule *rule, uint64_t now_ns)
{
	struct signature signatures[SIGNATURES_A_RULE];
	struct detector *detector = rule->detector;

	for (size_t i = rule->has_adopted
				? 0
				: signatures_read(adaptive->datapath, rule->position, signatures);
	     i--;)
		detector_adopt(detector, &signatures[i], now_ns - 1);
	rule->has_adopted = true;
	detector_tick(detector, now_ns);
	for (size_t i = 0; i < detector->held_count; i++)
		signatures[i] = detector->held[i].signature;
	signatures_set(adaptive->datapath, rule->position, signatures, detector->held_count);
	for (size_t i = 0; i < detector->held_count; i++) {
		json_auto_t *found =
			detector->held[i].found_ns == now_ns ? held_json(&detector->held[i]) : NULL;

		if (found)
			adaptive->on_found(adaptive->context, rule->name, found, now_ns);
	}
}

/* A CPU that gets a packet now and then counts for little. */
static void spread_sampling(struct adaptive *adaptive, uint64_t now_ns)
{
	uint32_t all = 0, most = 1;

	if (now_ns - adaptive->cpus_counted_ns < 4 * ADAPTIVE_TICK_NS)
		return;
	for (size_t i = 0; i < CPU_SLOTS; i++) {
		all += adaptive->cpu_samples[i];
		most = MAX(most, adaptive->cpu_samples[i]);
	}
	signatures_set_sampling(adaptive->datapath, MAX((all + most / 2) / most, 1));
	memset(adaptive->cpu_samples, 0, sizeof(adaptive->cpu_samples));
	adaptive->cpus_counted_ns = now_ns;
}

void adaptive_tick(struct adaptive *adaptive, uint64_t now_ns)
{
	for (size_t i = 0; i < adaptive->rules.count; i++)
		tick_rule(adaptive, &adaptive->rules.items[i], now_ns);
	spread_sampling(adaptive, now_ns);
}

bool adaptive_has_rules(const struct adaptive *adaptive)
{
	return adaptive->rules.count;
}

bool adaptive_is_busy(const struct adaptive *adaptive, uint64_t now_ns)
{
	for (size_t i = 0; i < adaptive->rules.count; i++)
		if (detector_is_busy(adaptive->rules.items[i].detector, now_ns))
			return true;
	return false;
}

json_t *adaptive_report(const struct adaptive *adaptive, const char *name)
{
	const struct watched_rule *rule = find_rule(adaptive, name);
	json_t *signatures;

	if (!rule)
		return json_null();
	signatures = json_array();
	for (size_t i = 0; i < rule->detector->held_count; i++)
		json_array_append_new(signatures, held_json(&rule->detector->held[i]));
	return json_pack("{sI so}", "learnt", (json_int_t)rule->detector->baseline.packets.count,
			 "signatures", signatures);
}

baseline_list adaptive_baselines(const struct adaptive *adaptive)
{
	baseline_list baselines = {0};

	for (size_t i = 0; i < adaptive->rules.count; i++) {
		const struct watched_rule *rule = &adaptive->rules.items[i];
		struct rule_baseline *copy = vector_add(&baselines);

		memcpy(copy->rule, rule->name, sizeof(copy->rule));
		copy->match_digest = rule->match_digest;
		copy->baseline = rule->detector->baseline;
		vector_unshare(&copy->baseline.packets);
	}
	return baselines;
}

void baselines_free(baseline_list *baselines)
{
	for (size_t i = 0; i < baselines->count; i++)
		free(baselines->items[i].baseline.packets.items);
	free(baselines->items);
	*baselines = (baseline_list){0};
}
