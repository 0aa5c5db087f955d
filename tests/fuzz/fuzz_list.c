/* A list file. What loads has every entry of every line, and its stored copy is the same. */
#include "support/fuzz.h"

#include <string.h>

#include "policy/lists/list_file.h"
#include "policy/lists/list_json.h"
#include "policy/lists/list_line.h"

static uint32_t value_at(const step_list *steps, struct address address)
{
	uint32_t value = 0;

	for (size_t i = 0; i < steps->count; i++)
		if (address_compare(&steps->items[i].start, &address) <= 0)
			value = steps->items[i].value;
	return value;
}

static void check_entry(const struct list *list, struct list_layout *layout, const char *text)
{
	struct list_line line;
	struct error err;

	if (list_line_parse(layout, text, &line, &err))
		return;
	if (line.kind == LINE_WORDS) {
		require(!holds_address(text), "a row with an address was skipped");
		list_columns_read_header(&layout->columns, text);
	}
	if (line.kind != LINE_ENTRY && line.kind != LINE_RECORD)
		return;
	require(value_at(&list->steps[line.span.family], line.span.first), text);
	require(value_at(&list->steps[line.span.family], line.span.last), text);
}

static void check_copy(const step_list *steps, const step_list *copy)
{
	require(steps->count == copy->count, "the stored copy");
	for (size_t i = 0; i < steps->count; i++) {
		const struct step *step = &steps->items[i];

		require(!i || address_compare(&step[-1].start, &step->start) < 0, "the order");
		require(!address_compare(&step->start, &copy->items[i].start) &&
				step->value == copy->items[i].value,
			"the stored copy");
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE char *whole = memory_format("%.*s", (int)size, (const char *)data);
	AUTO_FREE char *start = memory_format("%.*s", LIST_MAX_LINE, whole);
	struct list_layout layout = {0};
	AUTO_FREE char *path = fuzz_write("list", data, size);
	CLEANUP(list_unload) struct list list = {.paths = {.items = &path, .count = 1}};
	CLEANUP(list_unload) struct list copy = list;
	struct error err = {""};

	if (fuzz_check_error(list_load(&list, NULL, NULL, &err), &err))
		return 0;
	if (!list_json_is_document(start))
		for (char *rest = whole; rest;)
			check_entry(&list, &layout, strsep(&rest, "\r\n"));
	copy.digest = list.digest;
	require(!store_write_list(fuzz_folder(), &list, &err) &&
			!store_read_list(fuzz_folder(), &copy, &err),
		err.text);
	store_tidy(fuzz_folder(), &(struct history){0});
	for (enum family family = 0; family < FAMILY_COUNT; family++)
		check_copy(&list.steps[family], &copy.steps[family]);
	return 0;
}
