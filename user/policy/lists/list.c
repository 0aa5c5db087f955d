#include "policy/lists/list.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "policy/lists/list_file.h"
#include "policy/text.h"
#include "policy/values/pattern.h"
#include "policy/values/values.h"

_Static_assert(POLICY_MAX_FILES <= UINT8_MAX + 1, "a span's tag is the index of its path");

static void add_list(list_set *lists, const string_list *paths)
{
	if (paths->count && !lists_find(lists, paths))
		vector_add(lists)->paths = strings_copy(paths);
}

/* Every key of the table that takes paths names a list. */
static void add_lists(list_set *lists, const struct key_table *table, const void *owner)
{
	for (const struct key *key = table->keys; key < table->keys + table->count; key++)
		if (key->type->is_path)
			add_list(lists, field_of(key, owner));
}

list_set lists_of_policy(const struct policy *policy)
{
	list_set lists = {0};

	add_lists(&lists, &policy_keys, policy);
	for (size_t i = 0; i < policy->interface_deny_files.count; i++)
		add_list(&lists, &policy->interface_deny_files.items[i].paths);
	for (size_t i = 0; i < policy->rules.count; i++)
		add_lists(&lists, &rule_keys, &policy->rules.items[i]);
	return lists;
}

static uint64_t absorb(uint64_t digest, uint64_t word)
{
	digest ^= word;
	for (int round = 0; round < 2; round++)
		digest = (digest ^ digest >> 32) * 0xd6e8feb86659fd93ULL;
	return (digest ^ digest >> 32) + 1;
}

static uint64_t digest_of(const struct list *list)
{
	uint64_t digest = 0;

	for (int family = 0; family < FAMILY_COUNT; family++) {
		const step_list *steps = &list->steps[family];

		digest = absorb(digest, steps->count);
		for (size_t i = 0; i < steps->count; i++) {
			digest = absorb(digest, steps->items[i].start.high);
			digest = absorb(digest, steps->items[i].start.low);
			digest = absorb(digest, steps->items[i].value);
		}
	}
	return digest ? digest : 1;
}

static void reading_free(struct list_reading *reading)
{
	for (int family = 0; family < FAMILY_COUNT; family++)
		spans_free(&reading->spans[family]);
}

/* Reads the files of all paths. Those that one pattern matches share its tag. */
static int read_files(struct list_reading *reading, const string_list *paths, struct error *err)
{
	CLEANUP(strings_free) string_list files = {0};
	size_t ends[POLICY_MAX_FILES] = {0}; /* in `files`, of each path's matches */
	int result = 0;

	for (size_t i = 0; i < paths->count; i++) {
		size_t before = files.count;

		if ((result = pattern_expand(paths->items[i], &files, err)))
			return result;
		if (files.count == before)
			return error_set(err, -ENOENT,
					 "%s: no file matches; for an empty list, add one with a # "
					 "comment in it",
					 text_show(paths->items[i]).text);
		ends[i] = files.count;
	}
	for (size_t i = 0; !result && i < files.count; i++)
		result = list_file_measure(reading, files.items[i], err);
	for (size_t i = 0, tag = 0; !result && i < files.count; i++) {
		tag += i == ends[tag];
		result = list_file_read(reading, files.items[i], (uint8_t)tag, err);
	}
	return result;
}

int list_load(struct list *list, list_progress *progress, void *context, struct error *err)
{
	CLEANUP(strings_free) string_list headers = {0};
	CLEANUP(reading_free)
	struct list_reading reading = {
		.spans = {{.family = FAMILY_IPV4}, {.family = FAMILY_IPV6}},
		.headers = &headers,
		.progress = progress,
		.context = context,
	};
	int result = read_files(&reading, &list->paths, err);

	if (result)
		return result;
	list_unload(list);
	for (int family = 0; family < FAMILY_COUNT; family++) {
		list->steps[family] = spans_to_steps(&reading.spans[family]);
		spans_free(&reading.spans[family]);
	}
	list->headers = headers;
	headers = (string_list){0};
	list->entries = reading.entries;
	list->digest = digest_of(list);
	list->loaded = true;
	if (progress)
		progress(context, list->entries, 1);
	return 0;
}

int lists_load(const struct policy *policy, list_set *lists, list_progress *progress, void *context,
	       struct error *err)
{
	int result = 0;

	*lists = lists_of_policy(policy);
	for (size_t i = 0; !result && i < lists->count; i++)
		result = list_load(&lists->items[i], progress, context, err);
	if (result)
		lists_free(lists);
	return result;
}

void lists_log_headers(const list_set *lists)
{
	for (size_t i = 0; i < lists->count; i++)
		for (size_t row = 0; row < lists->items[i].headers.count; row++)
			log_line("%s is taken as a header row", lists->items[i].headers.items[row]);
}

void list_unload(struct list *list)
{
	for (int family = 0; family < FAMILY_COUNT; family++) {
		free(list->steps[family].items);
		list->steps[family] = (step_list){0};
	}
	strings_free(&list->headers);
	list->loaded = false;
}

static bool same_paths(const string_list *a, const string_list *b)
{
	for (size_t i = 0; i < a->count && i < b->count; i++)
		if (strcmp(a->items[i], b->items[i]) != 0)
			return false;
	return a->count == b->count;
}

struct list *lists_find(const list_set *lists, const string_list *paths)
{
	for (size_t i = 0; i < lists->count; i++)
		if (same_paths(&lists->items[i].paths, paths))
			return &lists->items[i];
	return NULL;
}

/* How many steps start at or before `address`. */
static size_t steps_up_to(const step_list *steps, const struct address *address)
{
	size_t low = 0, high = steps->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (address_compare(&steps->items[middle].start, address) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

bool list_covers(const struct list *list, const struct prefix *prefix, const char **path)
{
	const step_list *steps = &list->steps[prefix->family];
	struct address last = prefix_last(prefix);
	size_t first = steps_up_to(steps, &prefix->address), end = steps_up_to(steps, &last);

	if (!first--)
		return false;
	for (size_t i = first; i < end; i++)
		if (!steps->items[i].value)
			return false;
	if (path)
		*path = list->paths.items[steps->items[first].value - 1];
	return true;
}

list_set lists_copy(const list_set *lists)
{
	list_set copy = {0};

	for (size_t i = 0; i < lists->count; i++) {
		const struct list *list = &lists->items[i];

		*vector_add(&copy) = (struct list){.paths = strings_copy(&list->paths),
						   .digest = list->digest,
						   .entries = list->entries};
	}
	return copy;
}

void lists_free(list_set *lists)
{
	for (size_t i = 0; i < lists->count; i++) {
		list_unload(&lists->items[i]);
		strings_free(&lists->items[i].paths);
	}
	free(lists->items);
	*lists = (list_set){0};
}
