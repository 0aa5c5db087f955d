#include "datapath/tables.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

#define RELEASE_BUDGET_NS (200 * NS_PER_MS)
#define USAGE_SAMPLE_SETS 65536u
#define USAGE_BUDGET_SETS 262144u /* of all tables together */

int tables_make_array(const struct maps *maps, struct new_tables *tables, uint32_t lines,
		      struct table_ref *table, struct error *err)
{
	enum shelf shelf = lines == SHELF_DEFAULT_LINES ? SHELF_DEFAULT
			   : lines <= SHELF_PAGE_LINES	? SHELF_PAGE
							: SHELF_OTHER;
	uint32_t id = tables->last_ids[shelf] + 1; /* 0 stays empty, for a missing table */
	int fd;

	while (id < TABLE_IDS && maps->racks[shelf].inner_fds[id] >= 0)
		id++;
	if (id >= TABLE_IDS)
		return error_set(err, -EBUSY, "old tables are still being freed; try again");
	fd = rack_make_inner(shelf, lines, err);
	if (fd < 0)
		return fd;
	tables->last_ids[shelf] = id;
	*vector_add(&tables->ids[shelf]) = id;
	*vector_add(&tables->fds[shelf]) = fd;
	*table = (struct table_ref){.sets = lines, .id = (uint16_t)id, .shelf = (uint16_t)shelf};
	return fd;
}

int tables_keep_or_make(const struct maps *maps, struct new_tables *tables,
			const struct table_ref *old, uint32_t keys, struct table_ref *table,
			struct error *err)
{
	uint32_t sets = keys ? MAX(TABLE_SETS_FOR(keys), TABLE_MIN_SETS) : 1;
	int fd;

	if (old && old->sets == sets) {
		*table = *old;
		return 0;
	}
	fd = tables_make_array(maps, tables, TABLE_LINES(sets), table, err);
	table->sets = sets;
	return MIN(fd, 0);
}

int tables_install(struct maps *maps, struct new_tables *tables, struct error *err)
{
	int code = 0;

	for (unsigned int shelf = 0; shelf < SHELF_COUNT && !code; shelf++) {
		code = rack_put(maps, shelf, tables->ids[shelf].items, tables->fds[shelf].items,
				(uint32_t)tables->fds[shelf].count, err);
		tables->fds[shelf].count = 0;
	}
	tables_discard(tables);
	return code;
}

void tables_discard(struct new_tables *tables)
{
	for (unsigned int shelf = 0; shelf < SHELF_COUNT; shelf++) {
		for (size_t i = 0; i < tables->fds[shelf].count; i++)
			cleanup_descriptor(&tables->fds[shelf].items[i]);
		free(tables->ids[shelf].items);
		free(tables->fds[shelf].items);
	}
	*tables = (struct new_tables){0};
}

bool tables_release_unused(struct maps *maps, const struct config *config)
{
	bool used[SHELF_COUNT][TABLE_IDS] = {0};
	uint64_t deadline_ns = boot_ns() + RELEASE_BUDGET_NS;

	for (size_t i = 0; config && i < RULE_CONFIGS; i++) {
		const struct rule_config *rule = &config->rules[i];
		const struct table_ref tables[] = {rule->store.table,	 rule->store.owners,
						   rule->former.table,	 rule->former.owners,
						   rule->limits,	 rule->ban.strikes,
						   rule->share.tallies,	 rule->store.ledgers,
						   rule->former.ledgers, rule->places};

		for (size_t j = 0; j < ARRAY_SIZE(tables); j++)
			used[tables[j].shelf][tables[j].id] |= tables[j].sets > 0;
	}
	for (size_t i = 0; config && i < NOTE_TABLES; i++)
		used[config->notes[i].shelf][config->notes[i].id] = true;

	for (unsigned int shelf = 0; shelf < SHELF_COUNT; shelf++) {
		for (uint32_t id = 0; id < TABLE_IDS; id++) {
			if (used[shelf][id] || maps->racks[shelf].inner_fds[id] < 0)
				continue;
			if (boot_ns() > deadline_ns)
				return false;
			rack_clear(maps, shelf, id);
		}
	}
	return true;
}

int store_view_open(const struct maps *maps, const struct rule_config *rule,
		    struct store_view *view, struct error *err)
{
	const struct store *store = &rule->store;
	int code;

	*view = (struct store_view){.rule = rule};
	code = view_table(maps, &store->table, TABLE_LINES(store->table.sets), &view->sets, err);
	if (!code && store->owners.sets)
		code = view_table(maps, &store->owners, store->owners.sets, &view->owners, err);
	if (!code && store->owners.sets)
		code = view_table(maps, &rule->limits, rule->limits.sets, &view->limits, err);
	if (!code && store->ledgers.sets)
		code = view_table(maps, &store->ledgers, store->ledgers.sets, &view->ledgers, err);
	return code;
}

void store_view_close(struct store_view *view)
{
	view_close(&view->sets);
	view_close(&view->owners);
	view_close(&view->limits);
	view_close(&view->ledgers);
}

const struct limit *store_view_limit(const struct store_view *view, size_t slot)
{
	uint16_t id = view->owners.data ? ((const uint16_t *)view->owners.data)[slot] : 0;

	return id && id < view->rule->limit_count ? (const struct limit *)view->limits.data + id
						  : &view->rule->limit;
}

__u64 *table_value(const struct view *view, size_t slot)
{
	return &((struct set *)view->data)[slot / SET_WAYS].values[slot % SET_WAYS];
}

ssize_t table_search(const struct view *view, const struct table_ref *table, uint64_t hash)
{
	uint32_t home = hash_set(hash, table->sets),
		 lines[] = {home, spill_line(home, table->sets)};
	const struct set *sets = view->data;

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		for (ssize_t way = 0; way < SET_WAYS; way++)
			if (sets[lines[i]].tags[way] == hash_tag(hash))
				return (ssize_t)lines[i] * SET_WAYS + way;
	return -1;
}

struct table_usage table_usage(const struct maps *maps, const struct rule_config *rule,
			       size_t tables, uint64_t now_ns)
{
	CLEANUP(store_view_close) struct store_view view = {0};
	uint32_t most = MIN(USAGE_SAMPLE_SETS, USAGE_BUDGET_SETS / (uint32_t)tables & ~1u);
	uint32_t sets = rule->store.table.sets, sample = MIN(sets, most);
	uint64_t meter = limit_meter(&rule->limit, now_ns), used = 0;
	struct error ignored;

	if (!rule->key_parts || !sample || store_view_open(maps, rule, &view, &ignored))
		return (struct table_usage){0};
	for (size_t i = 0; i < (size_t)TABLE_LINES(sample) * SET_WAYS; i++) {
		size_t slot =
			i < (size_t)sample * SET_WAYS ? i : i + (size_t)(sets - sample) * SET_WAYS;
		const struct limit *limit = store_view_limit(&view, slot);
		uint64_t level = *table_value(&view.sets, slot);

		used += level &&
			level_debt(limit, level,
				   limit == &rule->limit ? meter : limit_meter(limit, now_ns));
	}
	return (struct table_usage){(uint64_t)TABLE_LINES(sets) * SET_WAYS, used * sets / sample};
}
