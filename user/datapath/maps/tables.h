/* Makes, measures and frees the state tables. */
#pragma once

#include <sys/types.h>

#include "algo/request.h"
#include "base/memory.h"
#include "datapath/datapath.h"
#include "datapath/maps/maps.h"

/* Tables that have been made, and are not yet in their outer maps. */
struct new_tables {
	VECTOR(uint32_t) ids[CLASS_COUNT];
	VECTOR(int) fds[CLASS_COUNT];
	uint32_t last_ids[CLASS_COUNT];
};

/* The primary sets of a table for so many keys, or with 0 for a total. */
uint32_t tables_sets_for(uint32_t keys);

/*
 * A table for `keys` keys. It is `old`, if there is one of that size. `usual` must be the class
 * that the packet path tries first for it; see table_line() in bpf/lib/table.h.
 */
int tables_keep_or_make(const struct maps *maps, struct new_tables *tables, enum size_class usual,
			const struct table_ref *old, uint32_t keys, struct table_ref *table,
			struct error *err);

/* A plain array of lines. Its descriptor, which `tables` owns, or -errno. */
int tables_make_array(const struct maps *maps, struct new_tables *tables, uint32_t lines,
		      struct table_ref *table, struct error *err);

/* Makes the slot extensions for `of`, whose table and extension_words are already set. */
int tables_make_extensions(const struct maps *maps, struct new_tables *tables,
			   struct rule_tables *of, struct error *err);

/* Puts the new tables in their outer maps, or closes them. Either call empties `tables`. */
int tables_install(struct maps *maps, struct new_tables *tables, struct error *err);
void tables_discard(struct new_tables *tables);

/* Frees tables that `config` does not use. That is slow, so it stops early; true if it finished. */
bool tables_release_unused(struct maps *maps, const struct config *config);

/* A rule's tables in this process's memory. A slot is numbered line * SET_WAYS + way. */
struct rule_view {
	const struct rule_config *rule;
	struct view sets;
	struct view override_ids;
	struct view limits;
	struct view extensions;
};

/* rule_view_close() follows, even after an error. */
int rule_view_open(const struct maps *maps, const struct rule_config *rule, struct rule_view *view,
		   struct error *err);
void rule_view_close(struct rule_view *view);

/* The limit of an override, or with id 0 the rule's own. */
const struct limit *rule_view_override(const struct rule_view *view, uint32_t id);

/* The limit that the slot's TAT belongs to. */
const struct limit *rule_view_limit(const struct rule_view *view, size_t slot);

struct extension rule_view_extension(const struct rule_view *view, size_t slot);

/* The slot of a key in the view of a whole table, or -1. */
ssize_t table_search(const struct view *view, const struct table_ref *table, uint64_t hash);
__u64 *table_value(const struct view *view, size_t slot);

/*
 * How full a rule's table is. A large table is sampled; the more `tables`, the smaller the sample.
 */
struct table_usage table_usage(const struct maps *maps, const struct rule_config *rule,
			       size_t tables, uint64_t now_ns);
