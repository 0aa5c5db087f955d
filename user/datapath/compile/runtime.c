/* The part of a compilation that struct runtime_entries gives: lists, allows and pauses. */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "datapath/compile/compile.h"
#include "datapath/maps/range_maps.h"

uint64_t compile_pause_ns(const struct compilation *work, const char *rule)
{
	uint64_t until_ns = 0;

	for (size_t i = 0; i < work->runtime->pauses.count; i++) {
		const struct pause *pause = &work->runtime->pauses.items[i];

		if (!*pause->rule || !strcmp(pause->rule, rule))
			until_ns = MAX(until_ns, pause->until_ns);
	}
	return until_ns > work->now_ns ? until_ns : 0;
}

static void compile_timed(struct compilation *work, const timed_prefix_list *timed,
			  struct range_map *range_map, struct range_tree *trees)
{
	valued_prefix_list prefixes = {0};

	for (size_t i = 0; i < timed->count; i++) {
		uint64_t ticks = (timed->items[i].until_ns - work->now_ns) / RUNTIME_TICK_NS + 1;

		if (timed->items[i].until_ns <= work->now_ns)
			continue;
		*vector_add(&prefixes) = (struct valued_prefix){
			timed->items[i].prefix, (uint32_t)MIN(ticks, RUNTIME_FOREVER)};
		work->config->has_allows = true;
	}
	trees_of_prefixes(range_map, &prefixes, GREATEST_WINS, trees);
}

static bool is_unchanged(const timed_prefix_list *before, const timed_prefix_list *after)
{
	return before->count == after->count &&
	       (!after->count ||
		!memcmp(before->items, after->items, after->count * sizeof(*after->items)));
}

static int compile_allows(struct compilation *work, struct error *err)
{
	const timed_prefix_list *allows = &work->runtime->allows;
	bool are_many = allows->count >= OWN_MAP_PREFIXES;
	struct range_map *range_map = &work->range_map;
	struct config *config = work->config;

	if (are_many && is_unchanged(&work->previous_runtime->allows, allows)) {
		config->runtime_since_ns = work->previous->runtime_since_ns;
		config->has_allows = work->previous->has_allows;
		memcpy(config->allows, work->previous->allows, sizeof(config->allows));
		return 0;
	}
	if (are_many && !(range_map = range_maps_add(work->maps, &work->own_range_maps, err)))
		return -ENOSPC;
	config->runtime_since_ns = work->now_ns;
	compile_timed(work, allows, range_map, config->allows);
	return 0;
}

static int compile_files(struct compilation *work, const string_list *paths,
			 struct file_list *target, struct error *err)
{
	const struct list *list = lists_find(&work->runtime->lists, paths);
	const struct file_list *known = NULL;

	if (!paths->count)
		return 0;
	if (list && !(known = range_maps_find(work->previous, list->digest)))
		known = range_maps_find(work->config, list->digest);
	if (known) {
		*target = *known;
		return 0;
	}
	if (!list || !list->loaded)
		return error_set(err, -ENOENT, "%s has not been read", paths->items[0]);
	return range_maps_add_list(work->maps, list, target, err);
}

int compile_runtime(struct compilation *work, struct error *err)
{
	const struct policy *policy = work->policy;
	struct config *config = work->config;
	int code;

	config->paused_until_ns = compile_pause_ns(work, "");
	code = compile_files(work, &policy->allow_files, &config->files[FILES_ALLOW], err);
	if (!code)
		code = compile_files(work, &policy->deny_files, &config->files[FILES_DENY], err);
	for (size_t i = 0; i < policy->interface_deny_files.count && !code; i++)
		code = compile_files(work, &policy->interface_deny_files.items[i].paths,
				     &config->files[FILES_OF_INTERFACES + i], err);
	for (size_t i = 0; i < policy->rules.count && !code; i++) {
		const struct rule *rule = &policy->rules.items[i];
		struct file_list *files = &config->files[config->labels[i].index];

		if (!(code = compile_files(work, &rule->from_files, files + FILES_FROM, err)))
			code = compile_files(work, &rule->except_files, files + FILES_EXCEPT, err);
	}
	/* Last, since a list takes the first free id of a range map, even one that is planned. */
	return code ? code : compile_allows(work, err);
}
