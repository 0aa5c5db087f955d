/*
 * For fleet rules with keys: collects the keys that the kernel reports as heavy, and raises their
 * debts to what the whole fleet has charged them. Declared in shares.h.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>

#include "algo/warm_up.h"
#include "datapath/compile/compile.h"
#include "datapath/fleet/shares.h"
#include "datapath/maps/maintenance.h"

#define KEYS_A_BATCH 512

/*
 * Gives the key a 128-bit name that is the same on every host. Override ids differ between hosts,
 * so the override's name is hashed instead.
 */
static void name_key(struct heavy_key *key, uint64_t override_name)
{
	const struct tuple *tuple = &key->id.tuple;
	const uint64_t words[] = {
		tuple->source.high,
		tuple->source.low,
		tuple->destination.high,
		tuple->destination.low,
		(uint64_t)tuple->family << 32 | (uint32_t)tuple->source_port << 16 | tuple->port,
		tuple->interface_group,
		override_name,
	};

	for (size_t half = 0; half < 2; half++) {
		key->name[half] = half + 1;
		for (size_t i = 0; i < ARRAY_SIZE(words); i++)
			key->name[half] = hash_finish(key->name[half] ^ words[i]) +
					  (half ? key->name[half] : i);
	}
}

static void add_key(const struct datapath *datapath, const struct heavy_id *id, uint64_t used,
		    heavy_key_list *keys)
{
	int position = datapath_rule_position(datapath, id->rule);
	const struct override *override = NULL;
	const struct rule *rule;
	struct heavy_key *key;

	if (position < 0)
		return;
	rule = &datapath->policy.rules.items[position];
	if (OVERRIDE_ID(id->override) &&
	    !(override = datapath_override(datapath, (size_t)position, OVERRIDE_ID(id->override))))
		return;
	key = vector_add(keys);
	*key = (struct heavy_key){
		.rate = override ? override->rate : rule->rate,
		.burst = override ? override->burst : rule->burst,
		.used = used,
		.id = *id,
	};
	memcpy(key->rule, rule->name, sizeof(key->rule));
	name_key(key, override && id->override & OVERRIDE_OWN_KEY ? override_name(override) : 0);
}

void heavy_keys_take(struct datapath *datapath, heavy_key_list *keys)
{
	int fd = datapath->maps.outers[OUTER_HEAVY].inner_fds[0];
	struct heavy_id ids[KEYS_A_BATCH];
	uint64_t amounts[KEYS_A_BATCH];
	uint32_t cursor = 0;

	for (size_t taken = 0; fd >= 0 && taken + KEYS_A_BATCH <= MAX_HEAVY_KEYS;) {
		uint32_t count = KEYS_A_BATCH;

		if (bpf_map_lookup_and_delete_batch(fd, &cursor, &cursor, ids, amounts, &count,
						    NULL))
			fd = -1;
		for (uint32_t i = 0; i < count; i++, taken++)
			add_key(datapath, &ids[i], amounts[i], keys);
	}
}

static struct job_debt debt_of(const struct datapath *datapath, size_t position,
			       const struct heavy_key *key)
{
	const struct rule_config *rule = datapath_rule_at(datapath, position);
	double most = (double)key->burst, amount;

	if (!rule->tables.extension_words)
		most += ldexp(MAX_DEBT_MARGIN / 2.0, -rule->cost_shift);
	amount = fmin(!rule->tables.extension_words ? key->debt : floor(key->debt), most);
	return (struct job_debt){
		.hash = rule_key(datapath->config, rule, &key->id.tuple, key->id.override),
		.tokens = (uint64_t)ldexp(amount, rule->cost_shift) & ~TAT_FLAGS,
		.until_ns = key->until_ns,
		.rule = datapath->config->labels[position].index,
		.override_id = OVERRIDE_ID(key->id.override),
		.warmth = (uint16_t)(fmin(key->warmth, 1) * WARM),
	};
}

int heavy_keys_raise(struct datapath *datapath, const heavy_key_list *keys, struct error *err)
{
	AUTO_FREE struct job_debt *debts = memory_zeroed(keys->count, sizeof(*debts));
	size_t count = 0;

	for (size_t i = 0; i < keys->count; i++) {
		const struct heavy_key *key = &keys->items[i];
		int position = datapath_rule_position(datapath, key->id.rule);

		if (position >= 0 && key->debt >= 0 &&
		    datapath_rule_at(datapath, (size_t)position)->flags & RULE_REPORTS_HEAVY_KEYS)
			debts[count++] = debt_of(datapath, (size_t)position, key);
	}
	return maintenance_raise_debts(datapath, debts, count, err);
}
