#include "datapath/maps/bans.h"

#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>

#include "datapath/compile/compile.h"
#include "datapath/private.h"

#define MAX_REFILLED_BITS 20
#define MAX_REFILLED_KEYS (1u << 21) /* by one call, in each rule */
#define BANS_A_BATCH	  4096

static int bans_fd(const struct datapath *datapath)
{
	return datapath->maps.outers[OUTER_BANS].inner_fds[0];
}

/* A ban is in force only while the packet path would look for its key. */
static void add_if_in_force(const struct datapath *datapath, const struct ban_key *key,
			    const struct ban *ban, earned_ban_list *bans)
{
	int position = datapath_rule_position(datapath, key->rule);
	const struct rule_config *rule =
		position < 0 ? NULL : datapath_rule_at(datapath, (size_t)position);
	struct earned_ban *earned;

	if (!rule || !rule->ban.after || ban->until_ns <= datapath_now_ns(datapath) ||
	    key->length < rule->ban.lengths[key->family] ||
	    (key->length > rule->ban.lengths[key->family] && !(rule->flags & RULE_OVERRIDES)))
		return;
	earned = vector_add(bans);
	*earned = (struct earned_ban){
		.prefix = {key->address, key->family, key->length},
		.scope = rule->ban.wide ? BAN_ALL : BAN_RULE,
		.until_ns = ban->until_ns,
	};
	snprintf(earned->rule, sizeof(earned->rule), "%s",
		 datapath_rule_name(datapath, (size_t)position));
}

earned_ban_list bans_earned(const struct datapath *datapath)
{
	AUTO_FREE struct ban_key *keys = memory_zeroed(BANS_A_BATCH, sizeof(*keys));
	AUTO_FREE struct ban *values = memory_zeroed(BANS_A_BATCH, sizeof(*values));
	earned_ban_list bans = {0};
	uint32_t cursor = 0;

	for (bool more = bans_fd(datapath) >= 0; more;) {
		uint32_t count = BANS_A_BATCH;

		more = !bpf_map_lookup_batch(bans_fd(datapath), &cursor, &cursor, keys, values,
					     &count, NULL);
		for (uint32_t i = 0; i < count; i++)
			add_if_in_force(datapath, &keys[i], &values[i], &bans);
	}
	return bans;
}

uint64_t bans_version(const struct datapath *datapath)
{
	return __atomic_load_n(&datapath->maps.global->bans_version, __ATOMIC_RELAXED);
}

static struct ban_key key_of(const struct earned_ban *ban)
{
	return (struct ban_key){ban->prefix.address, (uint32_t)name_hash(ban->rule),
				(uint16_t)ban->prefix.family, (uint16_t)ban->prefix.length};
}

void bans_restore(struct datapath *datapath, const earned_ban_list *bans)
{
	for (size_t i = 0; i < bans->count; i++)
		*vector_add(&datapath->restored_bans) = bans->items[i];
}

static void install(struct datapath *datapath, const struct earned_ban *earned, uint64_t flags)
{
	struct ban_key key = key_of(earned);
	struct ban ban = {earned->until_ns};

	ban_filter_add(datapath->maps.global->ban_filter, ban_hash(datapath->config, &key),
		       ban.until_ns);
	bpf_map_update_elem(bans_fd(datapath), &key, &ban, flags);
}

void bans_install_restored(struct datapath *datapath)
{
	earned_ban_list *bans = &datapath->restored_bans;

	for (size_t i = 0; bans_fd(datapath) >= 0 && i < bans->count; i++)
		install(datapath, &bans->items[i], BPF_NOEXIST);
	free(bans->items);
	*bans = (earned_ban_list){0};
}

void bans_give(struct datapath *datapath, const struct prefix *prefix, const char *rule,
	       uint64_t until_ns)
{
	struct earned_ban earned = {.prefix = *prefix, .until_ns = until_ns};
	struct ban_key key;
	struct ban held;

	snprintf(earned.rule, sizeof(earned.rule), "%s", rule);
	key = key_of(&earned);
	if (bans_fd(datapath) < 0 ||
	    (!bpf_map_lookup_elem(bans_fd(datapath), &key, &held) && held.until_ns >= until_ns))
		return;
	install(datapath, &earned, BPF_ANY);
	__atomic_add_fetch(&datapath->maps.global->bans_version, 1, __ATOMIC_RELAXED);
}

struct refill {
	const struct config *config;
	struct rule_view tables;
	struct view strikes;
	uint64_t now_ns;
	size_t keys;
};

static void refill_key(const struct refill *refill, const struct tuple *tuple, uint32_t override)
{
	const struct rule_config *rule = refill->tables.rule;
	ssize_t slot = table_search(&refill->tables.sets, &rule->tables.table,
				    rule_key(refill->config, rule, tuple, override));
	struct ban_key key = ban_key_of(rule, tuple, override);

	/* Open connections are not a debt: they count until they close. */
	if (slot >= 0 && rule->algorithm != ALGORITHM_CONNECTIONS)
		*table_value(&refill->tables.sets, (size_t)slot) =
			token_clock(rule_view_limit(&refill->tables, (size_t)slot),
				    refill->now_ns) &
			~(uint64_t)rule->tat_bits;
	slot = refill->strikes.data ? table_search(&refill->strikes, &rule->ban.strikes,
						   ban_hash(refill->config, &key))
				    : -1;
	if (slot >= 0)
		*table_value(&refill->strikes, (size_t)slot) = 0;
}

/* The table holds only hashes, so this refills a prefix by trying every key in it. */
static void refill_prefix(const struct datapath *datapath, struct refill *refill,
			  const struct prefix *prefix)
{
	const struct rule_config *rule = refill->tables.rule;
	const struct address *mask =
		&rule->key_masks[address_grouping(prefix->family, &prefix->address)];
	unsigned int length =
		(unsigned int)(__builtin_popcountll(mask->high) + __builtin_popcountll(mask->low));
	unsigned int bits = length > prefix->length ? length - prefix->length : 0;

	if (bits > MAX_REFILLED_BITS || (refill->keys += 1u << bits) > MAX_REFILLED_KEYS)
		return;
	for (unsigned __int128 i = 0; i < 1u << bits; i++) {
		unsigned __int128 offset = bits ? i << (128 - length) : 0;
		struct tuple tuple = {
			.source = {prefix->address.high | (uint64_t)(offset >> 64),
				   prefix->address.low | (uint64_t)offset},
			.family = (uint8_t)prefix->family,
		};

		refill_key(refill, &tuple,
			   rule->flags & RULE_OVERRIDES
				   ? datapath_tree_lookup(datapath, rule->overrides, prefix->family,
							  &tuple.source)
				   : 0);
	}
}

static void refill_rule(const struct datapath *datapath, const struct rule_config *rule,
			const prefix_list *prefixes)
{
	struct refill refill = {.config = datapath->config, .now_ns = datapath_now_ns(datapath)};
	struct error ignored;
	int code = rule_view_open(&datapath->maps, rule, &refill.tables, &ignored);

	if (!code && rule->ban.after)
		code = view_table(&datapath->maps, &rule->ban.strikes,
				  TABLE_LINES(rule->ban.strikes.sets), &refill.strikes, &ignored);
	for (size_t i = 0; !code && i < prefixes->count; i++)
		refill_prefix(datapath, &refill, &prefixes->items[i]);
	rule_view_close(&refill.tables);
	view_close(&refill.strikes);
}

void bans_lift(struct datapath *datapath, const prefix_list *sorted, size_t *lifted)
{
	earned_ban_list bans = bans_earned(datapath);
	prefix_list prefixes = *sorted;

	vector_unshare(&prefixes);
	for (size_t i = 0; i < bans.count; i++) {
		const struct prefix *cause = prefixes_overlapping(sorted, &bans.items[i].prefix);
		struct ban_key key = key_of(&bans.items[i]);

		if (!cause || bpf_map_delete_elem(bans_fd(datapath), &key))
			continue;
		*vector_add(&prefixes) = bans.items[i].prefix;
		lifted[cause - sorted->items]++;
	}
	for (uint32_t i = 0; i < datapath->config->rule_count; i++)
		if (datapath->config->rules[i].key_parts == PER_SOURCE)
			refill_rule(datapath, &datapath->config->rules[i], &prefixes);
	__atomic_add_fetch(&datapath->maps.global->bans_version, prefixes.count - sorted->count,
			   __ATOMIC_RELAXED);
	free(prefixes.items);
	free(bans.items);
}
