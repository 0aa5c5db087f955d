/* The state folder's binary files: copies of lists, earned bans, known sources and shares. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "store/store.h"

#define SHARES_NAME "fleet-shares"
#define BANS_NAME   "earned-bans"
#define KNOWN_NAME  "known-sources"

static void add_text(bytes *out, const char *text)
{
	bytes_add_number(out, strlen(text));
	bytes_add(out, text, strlen(text));
}

static void take_text(struct reader *reader, char *text, size_t room)
{
	uint64_t length = reader_number(reader);

	memset(text, 0, room);
	if (length < room)
		reader_take(reader, text, length);
	else
		reader->failed = true;
}

static uint64_t take_below(struct reader *reader, uint64_t limit)
{
	uint64_t number = reader_number(reader);

	reader->failed |= number >= limit;
	return number < limit ? number : 0;
}

static void add_anchor(bytes *out, const struct clock_anchor *anchor)
{
	add_text(out, anchor->boot_id);
	bytes_add_number(out, anchor->boot_ns);
	bytes_add_number(out, anchor->utc_ns);
}

static struct clock_anchor take_anchor(struct reader *reader)
{
	struct clock_anchor anchor;

	take_text(reader, anchor.boot_id, sizeof(anchor.boot_id));
	anchor.boot_ns = reader_number(reader);
	anchor.utc_ns = reader_number(reader);
	return anchor;
}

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

static bool has_more(const struct reader *reader)
{
	return !reader->failed && reader->at < reader->end;
}

char *store_list_name(const struct list *list)
{
	return memory_format("list-%016" PRIx64, list->digest);
}

int store_write_list(const char *folder, const struct list *list, struct error *err)
{
	CLEANUP(bytes_free) bytes out = store_begin();
	CLEANUP(bytes_free) bytes old = {0};
	AUTO_FREE char *name = store_list_name(list);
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
	AUTO_FREE char *name = store_list_name(list);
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
			step.value = (uint32_t)take_below(&reader, list->paths.count + 1);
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

/* No file is needed to say that there are none, so lifting the last ban works on a full disk. */
int store_write_bans(const char *folder, const earned_ban_list *bans,
		     const struct clock_anchor *now, struct error *err)
{
	CLEANUP(bytes_free) bytes out = store_begin();

	if (!bans->count)
		return store_remove(folder, BANS_NAME, err);
	add_anchor(&out, now);
	for (size_t i = 0; i < bans->count; i++) {
		const struct earned_ban *ban = &bans->items[i];

		bytes_add_number(&out, ban->prefix.family);
		add_address(&out, ban->prefix.family, ban->prefix.address, (struct address){0});
		bytes_add_number(&out, ban->prefix.length);
		add_text(&out, ban->rule);
		bytes_add_number(&out, ban->scope);
		bytes_add_number(&out, ban->until_ns);
	}
	return store_write(folder, BANS_NAME, &out, err);
}

int store_read_bans(const char *folder, const struct clock_anchor *now, earned_ban_list *bans,
		    struct error *err)
{
	CLEANUP(bytes_free) bytes contents = {0};
	struct reader reader;
	struct clock_anchor then;
	int code = store_read(folder, BANS_NAME, &contents, &reader, err);

	if (code)
		return code;
	then = take_anchor(&reader);
	while (has_more(&reader)) {
		struct earned_ban ban = {.prefix.family =
						 (enum family)take_below(&reader, FAMILY_COUNT)};

		ban.prefix.address = take_address(&reader, ban.prefix.family, (struct address){0});
		ban.prefix.length =
			(unsigned int)take_below(&reader, family_bits(ban.prefix.family) + 1);
		take_text(&reader, ban.rule, sizeof(ban.rule));
		ban.scope = (enum ban_scope)take_below(&reader, BAN_ALL + 1);
		ban.until_ns = anchor_translate(&then, now, reader_number(&reader));
		if (ban.until_ns > now->boot_ns)
			*vector_add(bans) = ban;
	}
	return reader.failed ? store_damaged(folder, BANS_NAME, err) : 0;
}

int store_write_known(const char *folder, const struct known_sources *known,
		      const struct clock_anchor *now, struct error *err)
{
	CLEANUP(bytes_free) bytes out = store_begin();

	add_anchor(&out, now);
	for (size_t i = 0; i < KNOWN_SECRET_WORDS; i++)
		bytes_add_number(&out, known->secret[i]);
	for (size_t i = 0; i < known->sources.count; i++) {
		bytes_add_number(&out, known->sources.items[i].hash);
		bytes_add_number(&out, known->sources.items[i].age_ns);
	}
	return store_write(folder, KNOWN_NAME, &out, err);
}

int store_read_known(const char *folder, const struct clock_anchor *now,
		     struct known_sources *known, struct error *err)
{
	CLEANUP(bytes_free) bytes contents = {0};
	struct reader reader;
	struct clock_anchor then;
	int code = store_read(folder, KNOWN_NAME, &contents, &reader, err);

	if (code)
		return code;
	then = take_anchor(&reader);
	for (size_t i = 0; i < KNOWN_SECRET_WORDS; i++)
		known->secret[i] = reader_number(&reader);
	while (has_more(&reader)) {
		struct known_source *source = vector_add(&known->sources);

		source->hash = reader_number(&reader);
		source->age_ns = reader_number(&reader) + anchor_passed_ns(&then, now);
	}
	return reader.failed ? store_damaged(folder, KNOWN_NAME, err) : 0;
}

int store_write_shares(const char *folder, const char *json, struct error *err)
{
	CLEANUP(bytes_free) bytes contents = store_begin();

	bytes_format(&contents, "%s", json);
	return store_write(folder, SHARES_NAME, &contents, err);
}

int store_read_shares(const char *folder, json_t **json, struct error *err)
{
	CLEANUP(bytes_free) bytes contents = {0};
	struct reader reader;
	int code = store_read(folder, SHARES_NAME, &contents, &reader, err);

	if (code)
		return code;
	*json = json_loadb(reader.at, (size_t)(reader.end - reader.at), 0, NULL);
	return *json ? 0 : store_damaged(folder, SHARES_NAME, err);
}
