#include "datapath/tables.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

#define RELEASE_BUDGET_NS (200 * NS_PER_MS)
#define USAGE_SAMPLE_SETS 65536u
#define LONG_IDLE_TOKENS  (1ull << 60)

uint32_t table_sets_for(uint32_t keys)
{
	return keys ? MAX(TABLE_SETS_FOR(keys), TABLE_MIN_SETS) : 1;
}

int tables_make(const struct maps *maps, struct new_tables *tables, uint32_t sets,
		struct table_ref *table, struct error *err)
{
	enum shelf shelf = sets == SHELF_DEFAULT_LINES ? SHELF_DEFAULT
			   : sets <= SHELF_PAGE_LINES  ? SHELF_PAGE
						       : SHELF_OTHER;
	uint32_t id = tables->last_ids[shelf] + 1; /* 0 stays empty, for a missing table */
	int fd;

	while (id < TABLE_IDS && maps->racks[shelf].inner_fds[id] >= 0)
		id++;
	if (id >= TABLE_IDS)
		return error_set(err, -EBUSY, "old tables are still being freed; try again");
	fd = rack_make_inner(shelf, sets, err);
	if (fd < 0)
		return fd;
	tables->last_ids[shelf] = id;
	*vector_add(&tables->ids[shelf]) = id;
	*vector_add(&tables->fds[shelf]) = fd;
	*table = (struct table_ref){.sets = sets, .id = (uint16_t)id, .shelf = (uint16_t)shelf};
	return 0;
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

	for (size_t i = 0; config && i < RULE_CONFIGS; i++)
		used[config->rules[i].table.shelf][config->rules[i].table.id] = true;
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

/* Views are brief, since a mapped table would count as the controller's memory. */
static int table_view(const struct maps *maps, const struct table_ref *table, uint32_t sets,
		      struct view *view, struct error *err)
{
	return view_open(maps->racks[table->shelf].inner_fds[table->id], sets * sizeof(struct set),
			 view, err);
}

static void sweep_level(__u64 *level, const struct limit *limit, uint64_t meter, bool trim)
{
	__u64 seen = __atomic_load_n(level, __ATOMIC_RELAXED), next;

	do {
		uint64_t ahead = level_ahead(seen, meter);

		if (ahead ? ahead <= (trim ? limit->burst : limit->horizon)
			  : meter - (seen & ~LEVEL_FLAGS) < LONG_IDLE_TOKENS)
			return;
		/* Only a reading from after the level can tell what it means. */
		meter = limit_meter(limit, boot_ns());
		ahead = level_debt(limit, seen, meter);
		if (ahead && (!trim || ahead <= limit->burst))
			return;
		next = ahead ? (meter + limit->burst) | (seen & LEVEL_REFUSED) : meter;
	} while (!__atomic_compare_exchange_n(level, &seen, next, false, __ATOMIC_SEQ_CST,
					      __ATOMIC_RELAXED));
}

int table_sweep(const struct maps *maps, const struct rule_config *rule, bool trim,
		struct error *err)
{
	CLEANUP(view_close) struct view view = {0};
	int code = table_view(maps, &rule->table, rule->table.sets, &view, err);
	uint64_t meter = limit_meter(&rule->limit, boot_ns());
	struct set *sets = view.data;

	for (size_t i = 0; !code && i < rule->table.sets; i++)
		for (size_t way = 0; way < SET_WAYS; way++)
			if (sets[i].tags[way] || !rule->key_parts)
				sweep_level(&sets[i].values[way], &rule->limit, meter, trim);
	return code;
}

struct table_usage table_usage(const struct maps *maps, const struct rule_config *rule,
			       uint64_t now_ns)
{
	CLEANUP(view_close) struct view view = {0};
	uint32_t sample = MIN(rule->table.sets, USAGE_SAMPLE_SETS);
	uint64_t meter = limit_meter(&rule->limit, now_ns), used = 0;
	const struct set *sets;
	struct error ignored;

	if (!rule->key_parts || table_view(maps, &rule->table, sample, &view, &ignored))
		return (struct table_usage){0};
	sets = view.data;
	for (size_t i = 0; i < sample; i++)
		for (size_t way = 0; way < SET_WAYS; way++)
			used += sets[i].tags[way] &&
				level_debt(&rule->limit, sets[i].values[way], meter);
	return (struct table_usage){(uint64_t)rule->table.sets * SET_WAYS,
				    used * rule->table.sets / sample};
}
