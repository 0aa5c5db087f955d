#include "store/list_copies.h"

#include <inttypes.h>
#include <string.h>

#include "store/store.h"

/* As the distance from the one before, which in a large list takes a byte or two. */
static void add_address(bytes *out, enum family family, struct address address,
			struct address previous)
{
	bytes_add_number(out, (address.high - previous.high) >> (family == FAMILY_IPV4 ? 32 : 0));
	if (family == FAMILY_IPV6)
		bytes_add_number(out,
				 address.low - (address.high == previous.high ? previous.low : 0));
}

static struct address take_address(struct reader *reader, enum family family,
				   struct address previous)
{
	struct address address = {
		.high = previous.high + (reader_number(reader) << (family == FAMILY_IPV4 ? 32 : 0)),
	};

	if (family == FAMILY_IPV6)
		address.low =
			reader_number(reader) + (address.high == previous.high ? previous.low : 0);
	return address;
}

static char *name_of(const struct list *list)
{
	return memory_format("list-%016" PRIx64, list->digest);
}

int store_write_list(const char *folder, const struct list *list, struct error *err)
{
	CLEANUP(bytes_free) bytes out = store_begin();
	CLEANUP(bytes_free) bytes old = {0};
	AUTO_FREE char *name = name_of(list);
	struct reader reader;

	if (!store_read(folder, name, &old, &reader, err))
		return 0;
	bytes_add_number(&out, list->digest);
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		const step_list *steps = &list->steps[family];
		struct address previous = {0};

		bytes_add_number(&out, steps->count);
		for (size_t i = 0; i < steps->count; i++) {
			add_address(&out, family, steps->items[i].start, previous);
			bytes_add_number(&out, steps->items[i].value);
			previous = steps->items[i].start;
		}
	}
	return store_write(folder, name, &out, err);
}

int store_read_list(const char *folder, struct list *list, struct error *err)
{
	CLEANUP(bytes_free) bytes contents = {0};
	AUTO_FREE char *name = name_of(list);
	struct reader reader;
	int code = store_read(folder, name, &contents, &reader, err);

	if (code)
		return code;
	if (reader_number(&reader) != list->digest)
		return store_damaged(folder, name, err);
	for (enum family family = 0; family < FAMILY_COUNT; family++) {
		struct step step = {0};

		for (uint64_t left = reader_number(&reader); left && !reader.failed; left--) {
			step.start = take_address(&reader, family, step.start);
			step.value = (uint32_t)reader_number(&reader);
			reader.failed |= step.value > list->paths.count;
			*vector_add(&list->steps[family]) = step;
		}
	}
	if (reader.failed) {
		list_unload(list);
		return store_damaged(folder, name, err);
	}
	list->loaded = true;
	return 0;
}

static bool has_list(const struct snapshot *snapshot, const char *name)
{
	for (size_t i = 0; snapshot && i < snapshot->lists.count; i++) {
		AUTO_FREE char *needed = name_of(&snapshot->lists.items[i]);

		if (!strcmp(name, needed))
			return true;
	}
	return false;
}

static bool is_needed(const char *name, const void *context)
{
	const struct history *history = context;

	for (enum state_id id = 0; id < STATE_FILE; id++)
		if (has_list(history->states[id].snapshot, name))
			return true;
	for (size_t i = 0; i < history->rule_undos.count; i++)
		if (has_list(history->rule_undos.items[i].before, name) ||
		    has_list(history->rule_undos.items[i].fallback, name))
			return true;
	return false;
}

void store_tidy(const char *folder, const struct history *history)
{
	store_remove_unneeded(folder, "*" STAGED_SUFFIX, NULL, NULL);
	store_remove_unneeded(folder, "list-*", is_needed, history);
}
