#include "datapath/maps/tables.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/clock.h"

#define RELEASE_BUDGET_NS (200 * NS_PER_MS)
#define USAGE_SAMPLE_SETS 65536u
#define USAGE_BUDGET_SETS 262144u /* of all tables together */

/* Returns the new array's descriptor, which `tables` owns, or -errno. */
static int make(const struct maps *maps, struct new_tables *tables, enum size_class usual,
		uint32_t entries, struct table_ref *table, struct error *err)
{
	enum size_class size_class = outer_fits(usual, entries) ? usual : CLASS_OTHER;
	uint32_t id = tables->last_ids[size_class] + 1; /* 0 stays empty, for a missing table */
	int fd;

	while (id < TABLE_IDS && maps->outers[size_class].inner_fds[id] >= 0)
		id++;
	if (id >= TABLE_IDS)
		return error_set(err, -EBUSY, "old tables are still being freed; try again");
	fd = outer_make_inner(size_class, entries, err);
	if (fd < 0)
		return fd;
	tables->last_ids[size_class] = id;
	*vector_add(&tables->ids[size_class]) = id;
	*vector_add(&tables->fds[size_class]) = fd;
	*table = (struct table_ref){
		.sets = entries, .id = (uint16_t)id, .size_class = (uint16_t)size_class};
	return fd;
}

int tables_make_array(const struct maps *maps, struct new_tables *tables, uint32_t lines,
		      struct table_ref *table, struct error *err)
{
	return make(maps, tables, CLASS_SMALL, lines, table, err);
}

uint32_t tables_sets_for(uint32_t keys)
{
	return keys ? MAX(TABLE_SETS_FOR(keys), TABLE_MIN_SETS) : 1;
}

int tables_keep_or_make(const struct maps *maps, struct new_tables *tables, enum size_class usual,
			const struct table_ref *old, uint32_t keys, struct table_ref *table,
			struct error *err)
{
	uint32_t sets = tables_sets_for(keys);
	int fd;

	if (old && old->sets == sets) {
		*table = *old;
		return 0;
	}
	fd = make(maps, tables, usual, TABLE_LINES(sets), table, err);
	table->sets = sets;
	return MIN(fd, 0);
}

int tables_make_extensions(const struct maps *maps, struct new_tables *tables,
			   struct rule_tables *of, struct error *err)
{
	uint32_t pages = howmany(TABLE_LINES(of->table.sets) * SET_WAYS,
				 extensions_a_page(of->extension_words));
	int fd = make(maps, tables, CLASS_EXTENSIONS, pages, &of->extensions, err);

	of->extensions.sets =
		pages * (uint32_t)(sizeof(struct extension_page) / sizeof(struct table_set));
	return MIN(fd, 0);
}

int tables_install(struct maps *maps, struct new_tables *tables, struct error *err)
{
	int code = 0;

	for (unsigned int size_class = 0; size_class < CLASS_COUNT && !code; size_class++) {
		code = outer_put(maps, size_class, tables->ids[size_class].items,
				 tables->fds[size_class].items,
				 (uint32_t)tables->fds[size_class].count, err);
		tables->fds[size_class].count = 0;
	}
	tables_discard(tables);
	return code;
}

void tables_discard(struct new_tables *tables)
{
	for (unsigned int size_class = 0; size_class < CLASS_COUNT; size_class++) {
		for (size_t i = 0; i < tables->fds[size_class].count; i++)
			cleanup_descriptor(&tables->fds[size_class].items[i]);
		free(tables->ids[size_class].items);
		free(tables->fds[size_class].items);
	}
	*tables = (struct new_tables){0};
}

bool tables_release_unused(struct maps *maps, const struct config *config)
{
	bool used[CLASS_COUNT][TABLE_IDS] = {0};
	uint64_t deadline_ns = boot_ns() + RELEASE_BUDGET_NS;

	for (size_t i = 0; i < MAX_RULES; i++) {
		const struct rule_config *rule = &config->rules[i];
		const struct table_ref tables[] = {rule->tables.table,
						   rule->tables.override_ids,
						   rule->former.table,
						   rule->former.override_ids,
						   rule->limits,
						   rule->ban.strikes,
						   rule->share.usage_counts,
						   rule->tables.extensions,
						   rule->former.extensions,
						   rule->connections};

		for (size_t j = 0; j < ARRAY_SIZE(tables); j++)
			used[tables[j].size_class][tables[j].id] |= tables[j].sets > 0;
	}
	used[config->flows.size_class][config->flows.id] = true;
	used[config->syns.size_class][config->syns.id] = true;
	used[config->known.size_class][config->known.id] = true;
	used[config->senders.size_class][config->senders.id] = true;
	used[config->fragments.size_class][config->fragments.id] = true;

	for (unsigned int size_class = 0; size_class < CLASS_COUNT; size_class++) {
		for (uint32_t id = 0; id < TABLE_IDS; id++) {
			if (used[size_class][id] || maps->outers[size_class].inner_fds[id] < 0)
				continue;
			if (boot_ns() > deadline_ns)
				return false;
			outer_clear(maps, size_class, id);
		}
	}
	return true;
}

int rule_view_open(const struct maps *maps, const struct rule_config *rule, struct rule_view *view,
		   struct error *err)
{
	const struct rule_tables *tables = &rule->tables;
	int code;

	*view = (struct rule_view){.rule = rule};
	code = view_table(maps, &tables->table, TABLE_LINES(tables->table.sets), &view->sets, err);
	if (!code && tables->override_ids.sets)
		code = view_table(maps, &tables->override_ids, tables->override_ids.sets,
				  &view->override_ids, err);
	if (!code && tables->override_ids.sets)
		code = view_table(maps, &rule->limits, rule->limits.sets, &view->limits, err);
	if (!code && tables->extensions.sets)
		code = view_table(maps, &tables->extensions, tables->extensions.sets,
				  &view->extensions, err);
	return code;
}

void rule_view_close(struct rule_view *view)
{
	view_close(&view->sets);
	view_close(&view->override_ids);
	view_close(&view->limits);
	view_close(&view->extensions);
}

const struct limit *rule_view_override(const struct rule_view *view, uint32_t id)
{
	return id && view->limits.data && id < view->rule->limit_count
		       ? (const struct limit *)view->limits.data + id
		       : &view->rule->limit;
}

const struct limit *rule_view_limit(const struct rule_view *view, size_t slot)
{
	const uint16_t *ids = view->override_ids.data;

	return rule_view_override(view, ids ? ids[slot] : 0);
}

struct extension rule_view_extension(const struct rule_view *view, size_t slot)
{
	struct extension extension = {.words = view->rule->tables.extension_words};
	uint32_t per_page = extension.words ? extensions_a_page(extension.words) : 0;

	if (per_page) {
		extension.page = (struct extension_page *)view->extensions.data + slot / per_page;
		extension.first = (uint32_t)(slot % per_page) * extension.words;
	}
	return extension;
}

__u64 *table_value(const struct view *view, size_t slot)
{
	return &((struct table_set *)view->data)[slot / SET_WAYS].values[slot % SET_WAYS];
}

ssize_t table_search(const struct view *view, const struct table_ref *table, uint64_t hash)
{
	uint32_t primary = hash_set(hash, table->sets),
		 lines[] = {primary, overflow_line(primary, table->sets)};
	const struct table_set *sets = view->data;

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
		for (ssize_t way = 0; way < SET_WAYS; way++)
			if (sets[lines[i]].tags[way] == hash_tag(hash))
				return (ssize_t)lines[i] * SET_WAYS + way;
	return -1;
}

struct table_usage table_usage(const struct maps *maps, const struct rule_config *rule,
			       size_t tables, uint64_t now_ns)
{
	CLEANUP(rule_view_close) struct rule_view view = {0};
	uint32_t most = MIN(USAGE_SAMPLE_SETS, USAGE_BUDGET_SETS / (uint32_t)tables & ~1u);
	uint32_t sets = rule->tables.table.sets, sample = MIN(sets, most);
	uint64_t now_tokens = token_clock(&rule->limit, now_ns), used = 0;
	struct error ignored;

	if (!rule->key_parts || !sample || rule_view_open(maps, rule, &view, &ignored))
		return (struct table_usage){0};
	for (size_t i = 0; i < (size_t)TABLE_LINES(sample) * SET_WAYS; i++) {
		size_t slot =
			i < (size_t)sample * SET_WAYS ? i : i + (size_t)(sets - sample) * SET_WAYS;
		uint64_t tat = *table_value(&view.sets, slot);
		const struct limit *limit;

		if (!tat)
			continue;
		limit = rule_view_limit(&view, slot);
		used += tat_debt(limit, tat,
				 limit == &rule->limit ? now_tokens : token_clock(limit, now_ns)) >
			0;
	}
	return (struct table_usage){(uint64_t)TABLE_LINES(sets) * SET_WAYS, used * sets / sample};
}
