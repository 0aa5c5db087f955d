/* One packet before one rule: finds its key's level, or makes room for one, and takes from it. */
#pragma once

#include "owners.h"

static __always_inline struct place rule_place(const struct config *config,
					       const struct rule_config *rule,
					       const struct tuple *tuple, __u32 override)
{
	if (!rule->key_parts)
		return (struct place){.set = inner_at(&weir_page, rule->tables.table.id, 0)};
	return table_find(&rule->tables.table, rule_key(config, rule, tuple, override));
}

static __always_inline struct rule_counters *rule_counters(struct cpu_state *cpu,
							   const struct rule_config *rule)
{
	return &cpu->rules[bounded(rule->counters, COUNTER_IDS)];
}

static __always_inline __u64 rule_cost(const struct rule_config *rule, const struct packet *pkt)
{
	return (__u64)(rule->counts_bytes ? pkt->bytes : pkt->segments) << rule->cost_shift;
}

struct ranking {
	const struct rule_config *rule;
	__u64 now_tokens;
	__u64 now_ns;
	__u32 tag;
};

static __always_inline __u64 rank_plain(const void *context, __u64 tat,
					__u32 line __attribute__((unused)), __u64 way)
{
	const struct ranking *ranking = context;

	return bucket_rank(&ranking->rule->limit, tat, ranking->now_tokens,
			   ranking->tag >> 3 * way);
}

GLOBAL __u32 override_id_read(const struct rule_tables *tables, __u32 line, __u32 way)
{
	const __u16 *owner = tables ? owner_at(tables, line, way) : NULL;

	return owner ? *owner : 0;
}

static __always_inline __u64 rank_owned(const void *context, __u64 tat, __u32 line, __u64 way)
{
	const struct ranking *ranking = context;

	return owned_rank(ranking->rule, tat,
			  override_id_read(&ranking->rule->tables, line, (__u32)way),
			  ranking->now_ns, ranking->tag >> 3 * way);
}

static __always_inline struct place newcomer_home(const struct rule_config *rule,
						  const struct newcomer *key)
{
	return (struct place){table_line(&rule->tables.table, key->line), NO_WAY, key->line,
			      key->tag, key->header};
}

enum lodging {
	LODGED,
	LODGED_BY_EVICTION,
	LODGING_RACED,
	LODGING_NONE, /* every slot that it could have ranks as high as the limit given */
};

GLOBAL int newcomer_lodge(const struct rule_config *rule, struct newcomer *key, __u64 rank_limit)
{
	struct ranking ranking;
	struct victim victim;
	struct place home;

	if (!rule || !key)
		return LODGING_NONE;
	ranking = (struct ranking){rule, token_clock(&rule->limit, key->now_ns), key->now_ns,
				   key->tag};
	home = newcomer_home(rule, key);
	if (!home.set)
		return LODGING_RACED;
	if ((HAS(FEATURE_OVERRIDES) && rule->tables.override_ids.sets) ||
	    (HAS(FEATURE_WARM_UP) && rule->method == METHOD_WARMING))
		victim = table_victim(&rule->tables.table, home, rank_owned, &ranking);
	else
		victim = table_victim(&rule->tables.table, home, rank_plain, &ranking);
	if (victim.rank >= rank_limit)
		return LODGING_NONE;
	if (!table_claim(home, victim,
			 (struct tenant){key->tat, owner_at(&rule->tables, victim.line, victim.way),
					 (__u16)key->owner}))
		return LODGING_RACED;
	key->slot = victim.line * SET_WAYS + (__u32)victim.way + 1;
	return victim.rank >= RANK_IN_USE ? LODGED_BY_EVICTION : LODGED;
}

/* Keys that are being refused give way only to one that has had its burst with no slot. */
GLOBAL int newcomer_admit(const struct rule_config *rule, struct newcomer *key,
			  struct rule_counters *counters)
{
	int lodging = newcomer_lodge(rule, key, RANK_REFUSED), outcome = OUTCOME_ADMITTED;

	if (!rule || !key || !counters)
		return OUTCOME_REFUSED;
	if (lodging == LODGING_NONE) {
		const struct limit *limit = limit_of(rule, key->owner);
		__u64 knocks = table_knock(&rule->tables.table,
					   (struct place){.line = key->line, .tag = key->tag});

		if (knocks != ~0u && limit_admits(limit, knocks * key->cost, key->cost)) {
			counters->untracked += 1;
			return OUTCOME_ADMITTED;
		}
		key->tat = level_spent(rule, limit, key->now_ns) | TAT_REFUSED;
		lodging = newcomer_lodge(rule, key, ~0ull);
		outcome = OUTCOME_REFUSED;
	}
	counters->evictions += lodging == LODGED_BY_EVICTION;
	/* A connection is counted in the ledger, by the next try. */
	if (HAS(FEATURE_CONNECTIONS) && rule->method == METHOD_CONNECTIONS && key->slot &&
	    outcome == OUTCOME_ADMITTED)
		return OUTCOME_RACED;
	return lodging == LODGING_RACED ? OUTCOME_RACED : outcome;
}

GLOBAL int slots_unspill(const struct rule_config *rule, __u32 line, __u64 now_tokens)
{
	if (rule)
		table_unspill(&rule->tables.table, line, rank_plain,
			      &(struct ranking){.rule = rule, .now_tokens = now_tokens});
	return 0;
}

/* Any refilled slot of the home; no `set` if there is none. Each claim starts at another way. */
static __always_inline struct victim home_vacancy(struct place home, const struct limit *limit,
						  __u64 now_tokens)
{
	__u64 way = (__u64)((home.header + home.tag) * 0x9e3779b9) * SET_WAYS >> 32;

	for (int i = 0; i < SET_WAYS; i = loop_next(i), way++) {
		__u64 tat;

		barrier_var(way);
		if (way >= SET_WAYS)
			way = 0;
		barrier_var(way);
		tat = READ_ONCE(home.set->values[way]);
		if (likely(!tat_debt(limit, tat, now_tokens)))
			return (struct victim){home.set, way, 0, tat, home.line};
	}
	return (struct victim){0};
}

static __always_inline enum outcome home_claim(struct place home, const struct limit *limit,
					       __u64 now_tokens, __u64 tat)
{
	struct victim victim = home_vacancy(home, limit, now_tokens);

	if (unlikely(!victim.set))
		return OUTCOME_UNSURE;
	return table_claim(home, victim, (struct tenant){.value = tat}) ? OUTCOME_ADMITTED
									: OUTCOME_RACED;
}

/* One newcomer in eight tries to empty its spill set. */
static __always_inline bool home_may_unspill(struct place home)
{
	return unlikely(home.header & DOOR_SPILLED) && !(home.tag % 8);
}

/* For a key that has no slot. With `plain` a free slot in its home is taken without a call. */
static __always_inline enum outcome slot_open(struct cpu_state *cpu, const struct rule_config *rule,
					      const struct request *req, struct place home,
					      __u32 owner, bool plain)
{
	__u64 tat, now_tokens;

	if (!req->limit->burst)
		return OUTCOME_REFUSED;
	if (!req->charge)
		return OUTCOME_ADMITTED;
	if (!plain && rule_has_method(rule)) {
		now_tokens = exact_meter(req);
		tat = method_first_level(rule, req->limit, now_tokens, req->cost);
		now_tokens = level_moved(rule, 0, now_tokens);
	} else {
		tat = bucket_first_level(req, &now_tokens);
	}
	req->charge->before = now_tokens;
	req->charge->after = tat;
	if (plain) {
		enum outcome outcome = home_claim(home, req->limit, now_tokens, tat);

		if (outcome == OUTCOME_ADMITTED && home_may_unspill(home))
			slots_unspill(rule, home.line, now_tokens);
		if (likely(outcome != OUTCOME_UNSURE))
			return outcome;
	}

	cpu->newcomer = (struct newcomer){.tat = tat,
					  .cost = req->cost,
					  .now_ns = req->clock->now_ns,
					  .line = home.line,
					  .header = home.header,
					  .tag = home.tag,
					  .owner = owner};
	return OUTCOME_HOMELESS;
}

/* A charge counts only if the slot still is the key's; see victim_replace(). */
static __always_inline enum outcome slot_confirm(struct place place, enum outcome outcome)
{
	if (outcome == OUTCOME_ADMITTED &&
	    unlikely(READ_ONCE(place.set->tags[place.way]) != place.tag))
		return OUTCOME_RACED;
	return outcome;
}

static __always_inline enum outcome slot_take(const struct request *req, struct place place,
					      __u64 seen)
{
	return slot_confirm(place, bucket_take(req, &place.set->values[place.way], seen));
}

/* For a rule without extras. With no `charge`, only asks. */
static __always_inline enum outcome rule_try_plain(struct cpu_state *cpu,
						   const struct config *config,
						   const struct rule_config *rule,
						   struct cpu_clock *clock, struct charge *charge)
{
	const struct packet *pkt = &cpu->packet;
	struct place place = rule_place(config, rule, &pkt->tuple, 0);
	struct request req = {&rule->limit, rule_cost(rule, pkt), clock, charge};

	if (unlikely(!place.set))
		return OUTCOME_RACED;
	if (place.way >= NO_WAY)
		return slot_open(cpu, rule, &req, place, 0, true);
	/* Linux 6.1 does not apply that test to a copy which is already on the stack. */
	barrier_var(place.way);
	return slot_take(&req, place, READ_ONCE(place.set->values[place.way]));
}

#define RANK_RACED (~0ull)

/* Makes a newcomer of a key that is only in the rule's former table, and returns its rank. */
GLOBAL __u64 slot_pack(const struct rule_config *rule, __u64 hash, struct newcomer *key)
{
	struct sighting slot;
	struct place place;
	__u64 rank;

	if (!HAS(FEATURE_RESIZE) || !rule || !key)
		return 0;
	place = table_find(&rule->former.table, hash);
	if (!place_value(place))
		return 0;
	slot = slot_sight(&rule->former, place);
	place = table_find(&rule->tables.table, hash);
	if (!place.set || place.way < NO_WAY)
		return 0;
	*key = (struct newcomer){.tat = slot.tat,
				 .now_ns = clock_exact_ns(),
				 .line = place.line,
				 .header = place.header,
				 .tag = place.tag,
				 .owner = slot.owner,
				 .former_slot = slot.line * SET_WAYS + slot.way};
	rank = owned_rank(rule, key->tat, key->owner, key->now_ns, 0);
	return rank >= RANK_IN_USE && level_is_locked(rule, key->tat) ? RANK_RACED : rank;
}

/* Brings a key's level over from the table that the rule is leaving. False after a race. */
static __always_inline bool slot_move(const struct rule_config *rule, __u64 hash,
				      struct newcomer *key)
{
	__u64 rank = slot_pack(rule, hash, key), tat = key->tat;

	if (rank < RANK_IN_USE || rank == RANK_RACED)
		return rank != RANK_RACED;
	if (HAS(FEATURES_OF_LEDGERS) && rule->tables.extension_words)
		key->tat |= TAT_LOCKED;
	if (newcomer_lodge(rule, key, rank) == LODGING_RACED)
		return false;
	if (key->slot && key->tat != tat)
		ledger_move(rule, key->former_slot, key->slot - 1, tat);
	return true;
}

GLOBAL int rule_move(struct cpu_state *cpu, const struct config *config,
		     const struct charge *charge)
{
	const struct rule_config *rule;

	if (!HAS(FEATURE_RESIZE) || !cpu || !config || !charge)
		return true;
	rule = &config->rules[bounded(charge->rule, RULE_CONFIGS)];
	return !(rule->flags & RULE_RESIZING) ||
	       slot_move(rule, rule_key(config, rule, &cpu->packet.tuple, charge->override),
			 &cpu->newcomer);
}

/* For any rule. `charge` names it and the override. Unless `charging`, only asks. */
GLOBAL int rule_try(struct cpu_state *cpu, const struct config *config, struct charge *charge,
		    bool charging)
{
	const struct rule_config *rule;
	struct sighting slot;
	struct request req;
	struct place place;
	__u32 id;

	if (!cpu || !config || !charge)
		return OUTCOME_REFUSED;
	rule = &config->rules[bounded(charge->rule, RULE_CONFIGS)];
	if (!HAS(FEATURE_OVERRIDES | FEATURE_RESIZE | FEATURE_FLEET | FEATURES_OF_METHODS))
		return (int)rule_try_plain(cpu, config, rule, &cpu->clock,
					   charging ? charge : NULL);

	place = rule_place(config, rule, &cpu->packet.tuple, charge->override);
	if (!place.set)
		return OUTCOME_RACED;
	id = OVERRIDE_ID(charge->override);
	req = (struct request){
		HAS(FEATURE_FLEET) && charge->override & OVERRIDE_ROLLED ? &rule->share.next
									 : limit_of(rule, id),
		rule_cost(rule, &cpu->packet), &cpu->clock, charging ? charge : NULL};
	if (place.way >= NO_WAY)
		return (int)slot_open(cpu, rule, &req, place, id, false);
	place.way = bounded(place.way, SET_WAYS);
	slot = slot_sight(&rule->tables, place);
	if (slot.tag == place.tag && slot.owner == id && rule_has_method(rule)) {
		cpu->turn.seen = slot.tat;
		cpu->turn.cost = req.cost;
		cpu->turn.slot = slot.line * SET_WAYS + slot.way;
		cpu->turn.tag = slot.tag;
		return method_take(cpu, rule, req.limit, &place.set->values[place.way], req.charge);
	}
	if (slot.tag == place.tag && slot.owner == id)
		return (int)slot_take(&req, place, slot.tat);
	if (slot.tag == place.tag && slot.owner != OVERRIDE_ID_CHANGING)
		slot_convert(rule, &slot, id);
	return OUTCOME_RACED;
}

/* One try. Its steps do not call each other, since their stacks would add up. */
static __always_inline enum outcome rule_step(struct cpu_state *cpu, const struct config *config,
					      struct charge *charge, bool charging)
{
	const struct rule_config *rule;
	int outcome;

	if (HAS(FEATURE_RESIZE) && !rule_move(cpu, config, charge))
		return OUTCOME_RACED;
	outcome = rule_try(cpu, config, charge, charging);
	if (outcome != OUTCOME_HOMELESS)
		return (enum outcome)outcome;
	rule = &config->rules[bounded(charge->rule, RULE_CONFIGS)];
	return (enum outcome)newcomer_admit(rule, &cpu->newcomer, rule_counters(cpu, rule));
}

/* A packet that loses every race is refused. */
GLOBAL int rule_admits(struct cpu_state *cpu, const struct config *config, struct charge *charge,
		       bool charging)
{
	if (!cpu || !config || !charge)
		return false;
	for (int i = 0; i < MAX_TRIES; i = loop_next(i)) {
		enum outcome outcome = rule_step(cpu, config, charge, charging);

		if (outcome != OUTCOME_RACED)
			return outcome == OUTCOME_ADMITTED;
	}
	return false;
}

/* If another packet has been charged since, the charge stays: too few is safe, too many is not. */
GLOBAL int rule_refund(struct cpu_state *cpu, const struct config *config,
		       const struct charge *charge)
{
	__u64 *tat;

	if (!cpu || !config || !charge || charge->outcome != OUTCOME_ADMITTED)
		return 0;
	tat = place_value(rule_place(config, &config->rules[charge->rule % MAX_RULES],
				     &cpu->packet.tuple, charge->override));
	if (tat)
		__sync_val_compare_and_swap(tat, charge->after, charge->before);
	return 0;
}
